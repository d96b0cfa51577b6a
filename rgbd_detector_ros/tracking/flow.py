"""Dense optical flow between small grey images, and the motion of boxes in it."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from rgbd_detector_ros.frames.frame import resize_colour
from rgbd_detector_ros.geometry.patches import read_at

_LONGER_SIDE = 160
# From a box's centre, in box sizes. Near the sides, flow mixes with the background's.
_GRID = np.dstack(np.meshgrid(*[np.linspace(-0.35, 0.35, 6)] * 2)).reshape(-1, 2)
_MIN_SHARE_IN_VIEW = 0.25
_MAX_SCALE_CHANGE = 0.1
_EDGE_SHARE = 0.01
_MAX_GREY_ERROR, _MAX_EXPOSURE_CHANGE = 20, 2.0


class FlowField(NamedTuple):
    """From one frame to the next."""

    shifts: np.ndarray
    """[rows, columns, 2]: where each pixel of the earlier frame went, in the small image."""
    before: np.ndarray
    """The earlier frame, small, grey and blurred."""
    after: np.ndarray


class FlowBoxes:
    """Boxes [N, 4] in images of `size`, moved from frame to frame. They may leave the image."""

    def __init__(self, boxes: np.ndarray, size: tuple[int, int]) -> None:
        self.boxes = self._first_boxes = boxes
        self.followed = np.ones(len(boxes), bool)
        """False once a box has mostly left the view, or no longer shows what it did at first."""
        self._size = size
        self._first_look: np.ndarray | None = None

    def move(self, field: FlowField) -> None:
        """Each box takes the median shift and scale of a grid of points (Kalal et al., 2010)."""
        size = self._size
        centres, offsets = _grid(self.boxes.clip(0, size * 2))
        points = centres + offsets
        if self._first_look is None:
            self._first_look = read_at(field.before, points, size)
        shifts = read_at(field.shifts, points, size) * np.divide(size, field.after.shape[::-1])

        # Opposite points of the grid move apart as the box grows.
        spread = ((shifts - shifts[:, ::-1]) * offsets).sum(2) / (2 * (offsets**2).sum(2) + 1e-6)
        growth = np.median(spread, 1).clip(-_MAX_SCALE_CHANGE, _MAX_SCALE_CHANGE)[:, None]
        shift = np.median(shifts - growth[..., None] * offsets, 1)
        scaling = growth * (self.boxes - np.tile(centres[:, 0], 2))
        self.boxes = (self.boxes + np.tile(shift, 2) + scaling).astype(np.float32)
        in_view = _areas(self.boxes.clip(0, size * 2)) > _MIN_SHARE_IN_VIEW * _areas(self.boxes)
        self.followed &= in_view & self._looks_the_same(field.after, self._first_look)

    def clipped(self) -> np.ndarray:
        """The boxes within the image."""
        first, limits = self._first_boxes, np.array((0, 0, *self._size), np.float32)
        # A side at the image's edge is where the view ends, not the object, and so stays there.
        at_edge = np.abs(first - limits) <= _EDGE_SHARE * max(self._size)
        return np.where(at_edge, first, self.boxes.clip(0, limits[[2, 3, 2, 3]]))

    def _looks_the_same(self, grey: np.ndarray, first_look: np.ndarray) -> np.ndarray:
        points = np.add(*_grid(self.boxes))
        visible = (points == points.clip(0, self._size)).all(2)
        first, now = first_look * visible, read_at(grey, points, self._size) * visible
        exposure = (first.sum(1) + 1) / (now.sum(1) + 1)
        exposure = exposure.clip(1 / _MAX_EXPOSURE_CHANGE, _MAX_EXPOSURE_CHANGE)[:, None]
        differs = np.abs(exposure * now - first) > _MAX_GREY_ERROR
        return 2 * differs.sum(1) < visible.sum(1)


class OpticalFlow:
    """OpenCV's dense inverse search (Kroeger et al., 2016) on a sequence of frames of one size."""

    def __init__(self, rgb: np.ndarray) -> None:
        scale = _LONGER_SIDE / max(rgb.shape[:2])
        # The search needs a few patches along each side.
        self._size = [max(32, round(side * scale)) for side in rgb.shape[1::-1]]
        self._grey, self._blurred = self._shrunk(rgb)
        self._search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        # At a coarser scale, a moving object's flow is pulled towards its background's.
        self._search.setFinestScale(0)
        self._search.setPatchStride(6)

    def to(self, rgb: np.ndarray) -> FlowField:
        """The flow from the previous frame to this one."""
        grey, blurred = self._grey, self._blurred
        self._grey, self._blurred = self._shrunk(rgb)
        shifts = self._search.calc(grey, self._grey, None)  # type: ignore[call-overload]
        return FlowField(shifts, blurred, self._blurred)

    def _shrunk(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In two steps, since averaging a large image directly takes several milliseconds."""
        width, height = self._size
        grey = cv2.cvtColor(resize_colour(rgb, 2 * width, 2 * height), cv2.COLOR_RGB2GRAY)
        grey = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)
        return grey, cv2.blur(grey, (3, 3))


def _grid(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each box's centre [N, 1, 2], and its grid's offsets [N, points, 2] from there."""
    first, last = boxes[:, None, :2], boxes[:, None, 2:]
    return (first + last) / 2, _GRID * (last - first)


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)
