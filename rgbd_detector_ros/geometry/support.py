"""Whether an object stands on a level surface, such as a floor or a table."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
import torch

from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.frame import scale_depth
from rgbd_detector_ros.geometry.cuboids import Cuboids
from rgbd_detector_ros.geometry.masks import paste_mask
from rgbd_detector_ros.geometry.normals import Surface

_SAMPLE_SIDE = 192
_SURFACE = Surface(radius=2)
_LEVEL_COSINE = np.cos(np.radians(25))
_MIN_READINGS, _MIN_SUPPORT_SHARE = 8, 0.15  # of the surface, against the object's own
_REACH_M, _REACH_IN_SIZES = 0.04, 0.25
_NOISE_M, _NOISE_IN_DEPTHS = 0.015, 0.015
_HIDDEN_IN_HEIGHTS = 0.75  # something nearer may hide an object's foot
_MIN_HEIGHT_M = 0.01
_MIN_FURNITURE_M, _FURNITURE_LEVEL_SHARE = 0.4, 0.5
_DEPTH_GROWTH, _WIDTH_GROWTH, _OPEN_ENDED, _MIN_GROWTH = 0.4, 1.0, 0.9, 0.25
_SQUARE = np.ones((3, 3), np.uint8)


class Scene(NamedTuple):
    """A small copy of a depth image, as points. Every array starts with [rows, columns]."""

    points: np.ndarray
    """In the optical frame; 0 without a reading."""
    heights: np.ndarray
    """Above the camera."""
    level: np.ndarray
    """Whether the surface faces up."""

    @classmethod
    def of(cls, depth: np.ndarray, camera: Camera, up: np.ndarray) -> Scene:
        small = scale_depth(depth, min(_SAMPLE_SIDE, max(depth.shape)))
        with torch.inference_mode():
            maps = _SURFACE.of(small, camera)
        points, normals = (image[0].permute(1, 2, 0).numpy() for image in maps)
        faces_up = (normals @ up > _LEVEL_COSINE) & (small > 0)
        # The normals along an object's top edge also point up, in a thin line.
        level = cv2.erode(faces_up.view(np.uint8), np.ones((2, 2), np.uint8)) > 0
        return cls(points, points @ up, level)

    def mask(self, logits: np.ndarray, box: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """[rows, columns], from logits that span a box in an image of `size`."""
        mask = np.zeros(self.level.shape, bool)
        own_size = mask.shape[1], mask.shape[0]
        window, inside = paste_mask(logits, box * np.tile(np.divide(own_size, size), 2), own_size)
        mask[window] = inside
        return mask

    def support(self, mask: np.ndarray, cuboid: Cuboids, standing: np.ndarray) -> float | None:
        """The height of the level surface from which one object rises; None if there is none.

        `standing` masks the things that are known to stand, and so may hide that surface.
        """
        centre, axes, size = cuboid
        has_reading = mask & (self.points[..., 2] > 0)
        is_flat = self.level[mask].sum() > _FURNITURE_LEVEL_SHARE * has_reading.sum()
        if is_flat and size[:2].max() > _MIN_FURNITURE_M:  # a table top, or a part of the floor
            return None

        reach = size[:2] / 2 + _REACH_M + _REACH_IN_SIZES * size.max()
        beside = (np.abs((self.points - centre) @ axes[:, :2]) < reach).all(2) & ~mask
        heights = self.heights[beside & self.level]
        foot, noise = centre @ axes[:, 2] - size[2] / 2, _noise(centre[2])
        lowest = foot - noise - _HIDDEN_IN_HEIGHTS * size[2]
        heights = heights[(heights > lowest) & (heights < foot + noise)]
        area = len(heights) + (beside & standing).sum()
        if len(heights) < _MIN_READINGS or area < _MIN_SUPPORT_SHARE * mask.sum():
            return None
        height = float(np.median(heights))
        return height if foot + size[2] - height > _MIN_HEIGHT_M else None

    def whole_box(
        self, mask: np.ndarray, cuboid: Cuboids, support: float, others: np.ndarray
    ) -> np.ndarray | None:
        """If much more than the mask rises from the support in one piece, the box around it all.

        It is in fractions of the image. `others` masks the other objects, which do not count.
        """
        centre, axes, size = cuboid
        reach = size / 2 + size.max() * np.array([_DEPTH_GROWTH, _WIDTH_GROWTH, _WIDTH_GROWTH])
        offsets = np.abs((self.points - centre) @ axes) / reach
        raised = (self.points[..., 2] > 0) & (self.heights > support + _noise(centre[2]) / 2)
        # Depth spills over an object's outline, so the others' surroundings do not count either.
        free = cv2.dilate(others.view(np.uint8), _SQUARE, iterations=2) == 0
        solid = raised & free & (offsets < 1).all(2)
        solid = cv2.morphologyEx(solid.view(np.uint8), cv2.MORPH_OPEN, _SQUARE)
        labels = cv2.connectedComponents(solid | mask)[1]
        whole = np.isin(labels, labels[mask])
        # What goes on to the limit of the search is a wall or a heap, and not one object.
        if offsets[whole & ~mask, 1:].max(initial=0) > _OPEN_ENDED:
            return None
        rows, columns = np.nonzero(whole)
        box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        beyond = whole.sum() - whole[top : top + height, left : left + width].sum()
        if beyond < _MIN_GROWTH * mask.sum():
            return None
        return box / np.tile(mask.shape[::-1], 2)


def _noise(depth: float) -> float:
    return _NOISE_M + _NOISE_IN_DEPTHS * depth
