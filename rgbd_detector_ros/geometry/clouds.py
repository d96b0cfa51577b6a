"""The points under objects' masks."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.frame import Frame, clean_depth
from rgbd_detector_ros.geometry.masks import paste_mask

_EDGE_ANGLE = 0.006  # radians: how far into a mask a camera's flying pixels reach
_MAX_SLOPE = 6.0  # a surface 80 degrees from facing the camera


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


def _flying(depth: np.ndarray, mask: np.ndarray, focal_length: float) -> np.ndarray:
    """The readings near the mask's edge that lie between a nearer and a farther neighbour."""
    reach = 1 + 2 * max(1, round(_EDGE_ANGLE * focal_length))
    square = np.ones((reach, reach), np.uint8)
    inner = cv2.erode(mask.view(np.uint8), square, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    around = np.ones((3, 3), np.uint8)
    nearest = cv2.erode(np.where(depth > 0, depth, np.float32(1e3)), around)
    gap = np.minimum(depth - nearest, cv2.dilate(depth, around) - depth)
    return (inner == 0) & (gap > _MAX_SLOPE / focal_length * depth)
