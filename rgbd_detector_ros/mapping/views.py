"""What one frame tells the map."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.frame import scale_depth

if TYPE_CHECKING:
    from rgbd_detector_ros.inference.detections import Detections

_DEPTH_SIDE = 160
_MAX_TILT = math.radians(10)
_TOLERANCE_M, _TOLERANCE_IN_DEPTHS, _TOLERANCE_IN_SIZES = 0.01, 0.01, 0.15
_EDGE_SHARE = 0.01
_NO_READING = np.float32(1e3)


class Visibility(NamedTuple):
    """What depth says of points. One that is hidden, out of view or in a hole is neither."""

    on_surface: np.ndarray
    seen_through: np.ndarray


@dataclass(frozen=True, eq=False)
class View:
    found: Detections
    """In the optical frame."""
    depth: np.ndarray
    camera: Camera
    stamp: float
    frame_id: str
    """The map's frame."""
    pose: np.ndarray
    """From the optical frame to the map's."""
    odometry: tuple[str, np.ndarray] | None = None
    """The frame below the map's in which the camera moves smoothly, and its pose in the map's."""
    source: str = ""
    """The camera's name, where there are several."""
    decisive: bool = False
    """No other frame is about to follow, so this one alone adds and removes objects."""
    repeated: frozenset[str] = frozenset()
    """Classes whose boxes were carried here from an earlier view. They add no evidence."""

    @cached_property
    def up(self) -> np.ndarray:
        """In the map's frame. It is z, unless that frame is clearly not level."""
        if self.found.ground is not None:
            up = self.pose[:3, :3] @ self.found.ground.up
            if up[2] < math.cos(_MAX_TILT):
                return up / np.linalg.norm(up)
        return np.array([0.0, 0, 1])

    @cached_property
    def reach(self) -> float:
        """The depth of the farthest reading."""
        return float(self._small_depth.max())

    @cached_property
    def half_angles(self) -> np.ndarray:
        """The tangents of how far the camera sees sideways, and up or down."""
        camera = self.camera
        corners = np.array([[0.0, camera.width]] * 2), np.array([[0.0] * 2, [camera.height] * 2])
        return np.abs(camera.rays(*corners)).max((1, 2))

    def cut_off(self) -> np.ndarray:
        """Which detections reach the image's edge."""
        size, boxes = np.array(self.found.image_size), self.found.boxes
        margin = _EDGE_SHARE * size.max()
        return ((boxes[:, :2] < margin) | (boxes[:, 2:] > size - margin)).any(1)

    def to_optical(self, points: np.ndarray) -> np.ndarray:
        return (points - self.pose[:3, 3]) @ self.pose[:3, :3]

    def look_at(self, positions: np.ndarray, points: np.ndarray, sizes: np.ndarray) -> Visibility:
        """For N objects' points [N, M, 3], which are relative to their positions."""
        rotation = self.pose[:3, :3].T.astype(np.float32)
        centres = self.to_optical(positions).astype(np.float32)
        x, y, z = (rotation @ points.transpose(0, 2, 1) + centres[..., None]).transpose(1, 0, 2)
        # A lens model folds far rays back into the image, so those are left out first.
        wide, high = self.half_angles.tolist()
        in_view = (np.abs(x) < wide * z) & (np.abs(y) < high * z)
        scale = in_view / np.maximum(z, np.float32(1e-3))
        u, v = self.camera.project(x * scale, y * scale)
        u, v = (u + 0.5) / self.camera.width, (v + 0.5) / self.camera.height
        in_view &= (u >= 0) & (u < 1) & (v >= 0) & (v < 1)
        height, width = self._small_depth.shape
        cells = (v * height).astype(np.int32) * width + (u * width).astype(np.int32)
        depth = self._small_depth.take(cells, mode="clip")
        in_view &= depth > 0
        # Errors of the pose must not empty a large object's place, nor hide that a cup has gone.
        slack = _TOLERANCE_M + _TOLERANCE_IN_SIZES * np.sort(sizes, 1)[:, 1:2].astype(np.float32)
        tolerance = slack + _TOLERANCE_IN_DEPTHS * z
        seen_through = in_view & (self._nearest_depth.take(cells, mode="clip") > z + tolerance)
        return Visibility(in_view & (np.abs(depth - z) <= tolerance), seen_through)

    @cached_property
    def _small_depth(self) -> np.ndarray:
        return scale_depth(self.depth, min(_DEPTH_SIDE, max(self.depth.shape)))

    @cached_property
    def _nearest_depth(self) -> np.ndarray:
        """Around each pixel, so that a ray that just misses an edge does not see through it."""
        depth = self._small_depth
        return cv2.erode(np.where(depth > 0, depth, _NO_READING), np.ones((3, 3), np.uint8))
