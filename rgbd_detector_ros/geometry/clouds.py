"""The points under objects' masks."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.frame import FARTHEST_M, NEAREST_M, Frame, clean_depth
from rgbd_detector_ros.geometry.masks import paste_mask

_EDGE_ANGLE = 0.006  # radians: how far into a mask a camera's flying pixels reach
_MAX_SLOPE = 6.0  # a surface 80 degrees from facing the camera
# Where the surface that an object stands on is looked for, in shares of the object's box.
_STEPS = np.linspace(-0.08, 1.08, 10)
_RING = np.array([(x, y) for x in _STEPS for y in _STEPS if not (0 < x < 1 and 0 < y < 1)])
_SUPPORT_BAND_M, _MIN_SUPPORT_SAMPLES = 0.025, 5
_NOISE_IN_DEPTHS = 0.004
_MAX_SUPPORT_SHARE = 0.6  # a flat object is all but level with its support, and is kept whole


class Samples(NamedTuple):
    """M depth readings on several objects, ordered by object."""

    owners: np.ndarray
    """[M]: the index of each reading's object."""
    rows: np.ndarray
    columns: np.ndarray
    """[M] in the depth image."""
    points: np.ndarray
    """[M, 3] in the optical frame."""


class Clouds(NamedTuple):
    """What is needed to compute N objects' points when they are asked for."""

    depth: np.ndarray
    """A copy, since cameras' drivers reuse their buffers."""
    camera: Camera
    """Of the depth image."""
    boxes: np.ndarray
    """[N, 4] in the depth image. They stay in place when a tracker moves the objects' boxes."""
    depth_ranges: np.ndarray
    """[N, 2]: the nearest and farthest depth of each object."""

    @classmethod
    def of(cls, frame: Frame, boxes: np.ndarray, depth_ranges: np.ndarray) -> Clouds:
        """Boxes are in the colour image's pixels."""
        assert frame.depth is not None
        assert frame.camera is not None
        size = frame.depth.shape[1], frame.depth.shape[0]
        scaled = boxes * np.tile(np.divide(size, frame.size), 2)
        return cls(frame.depth.copy(), frame.camera.resized(*size), scaled, depth_ranges)

    def select(self, rows: np.ndarray) -> Clouds:
        return self._replace(boxes=self.boxes[rows], depth_ranges=self.depth_ranges[rows])

    def points(self, index: int, logits: np.ndarray) -> np.ndarray:
        """[M, 3] in the optical frame, one for each depth reading on the object."""
        camera = self.camera
        window, mask = paste_mask(logits, self.boxes[index], (camera.width, camera.height))
        if not mask.any():
            return np.zeros((0, 3), np.float32)
        depth, (near, far) = clean_depth(self.depth[window]), self.depth_ranges[index]
        mask &= (depth > 0) & (depth >= near) & (depth <= far)
        solid = mask & ~_flying(depth, mask, camera.fx)
        rows, columns = np.nonzero(solid if solid.any() else mask)
        x, y = camera.rays(columns + window[1].start, rows + window[0].start)
        z = depth[rows, columns]
        return np.stack([x * z, y * z, z], 1).astype(np.float32)

    def sample(self, logits: np.ndarray, side: int, up: np.ndarray) -> Samples:
        """All objects' points at once, on a grid of at most `side` x `side` pixels in each box.

        Flying pixels and the surface that an object stands on are left out.
        """
        height, width = self.depth.shape
        boxes = np.nan_to_num(self.boxes)
        rows, down = _grid(boxes[:, 1], boxes[:, 3], side, logits.shape[1], height)
        columns, across = _grid(boxes[:, 0], boxes[:, 2], side, logits.shape[2], width)
        masks = down @ np.ascontiguousarray(logits, np.float32) @ across.transpose(0, 2, 1) > 0
        pixels = (rows * width)[:, :, None] + columns[:, None]
        depth = self.depth.ravel().astype(np.float32, copy=False)
        z = depth.take(pixels)
        near, far = self.depth_ranges.T[..., None, None]
        masks &= (z >= np.maximum(near, NEAREST_M)) & (z <= far)
        pixels, z = pixels[masks], z[masks]
        counts = masks.sum((1, 2))
        owners = np.repeat(np.arange(len(boxes), dtype=np.int32), counts)

        around = depth.take(pixels + np.array([[-width], [-1], [1], [width]]), mode="clip")
        around = np.where((around > NEAREST_M) & (around < FARTHEST_M), around, z)
        kept = ~_lies_between(z, around.min(0), around.max(0), self.camera.fx)
        rows = pixels // width
        columns = pixels - rows * width
        points = self._points_at(rows, columns, z)
        kept &= ~self._on_support(boxes, points @ np.asarray(up, np.float32), counts, up)
        chosen = np.flatnonzero(kept)
        return Samples(*(column.take(chosen, 0) for column in (owners, rows, columns, points)))

    def _points_at(self, rows: np.ndarray, columns: np.ndarray, z: np.ndarray) -> np.ndarray:
        x, y = self.camera.rays(columns.astype(np.float32), rows.astype(np.float32))
        return np.stack([x * z, y * z, z], -1).astype(np.float32, copy=False)

    def _on_support(
        self, boxes: np.ndarray, heights: np.ndarray, counts: np.ndarray, up: np.ndarray
    ) -> np.ndarray:
        """Which points are on a level surface that goes on around their object's lowest point."""
        boxes, counts = boxes[counts > 0], counts[counts > 0]
        if not len(boxes):
            return np.zeros(0, bool)
        starts = counts.cumsum() - counts
        ring = boxes[:, None, :2] + _RING * (boxes[:, None, 2:] - boxes[:, None, :2])
        last = np.subtract(self.depth.shape[::-1], 1)
        columns, rows = ring.clip(0, last).astype(int).transpose(2, 0, 1)
        z = clean_depth(self.depth[rows, columns])
        lowest = np.minimum.reduceat(heights, starts)
        above = self._points_at(rows, columns, z) @ up - lowest[:, None]
        level = (z > 0) & (np.abs(above) < _SUPPORT_BAND_M + _NOISE_IN_DEPTHS * z)
        found = level.sum(1)
        top = lowest + ((above + _NOISE_IN_DEPTHS * z) * level).sum(1) / found.clip(min=1)
        below = heights <= np.repeat(top.astype(np.float32), counts)
        shares = np.add.reduceat(below, starts, dtype=np.int32) / counts
        stands = (found >= _MIN_SUPPORT_SAMPLES) & (shares < _MAX_SUPPORT_SHARE)
        return below & np.repeat(stands, counts)


def _grid(
    starts: np.ndarray, stops: np.ndarray, side: int, cells: int, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis of N boxes: pixels [N, side], and their bilinear weights [N, side, cells].

    A small box has every pixel once. What is left of its grid has the weight 0.
    """
    starts, lengths = starts[:, None], np.maximum(stops - starts, 1e-3)[:, None]
    pixels = np.floor(starts + (np.arange(side) + 0.5) * np.maximum(lengths / side, 1))
    shares = (pixels + 0.5 - starts) / lengths
    inside = (shares < 1) & (pixels >= 0) & (pixels < limit)
    places = np.where(inside, (shares * cells - 0.5).clip(0, cells - 1), -1).astype(np.float32)
    weights = np.maximum(1 - np.abs(places[..., None] - np.arange(cells, dtype=np.float32)), 0)
    return pixels.clip(0, limit - 1).astype(np.int32), weights


def _flying(depth: np.ndarray, mask: np.ndarray, focal_length: float) -> np.ndarray:
    """The readings near the mask's edge that lie between a nearer and a farther neighbour."""
    reach = 1 + 2 * max(1, round(_EDGE_ANGLE * focal_length))
    square = np.ones((reach, reach), np.uint8)
    inner = cv2.erode(mask.view(np.uint8), square, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    around = np.ones((3, 3), np.uint8)
    nearest = cv2.erode(np.where(depth > 0, depth, np.float32(1e3)), around)
    return (inner == 0) & _lies_between(depth, nearest, cv2.dilate(depth, around), focal_length)


def _lies_between(
    depth: np.ndarray, nearest: np.ndarray, farthest: np.ndarray, focal_length: float
) -> np.ndarray:
    return np.minimum(depth - nearest, farthest - depth) > _MAX_SLOPE / focal_length * depth
