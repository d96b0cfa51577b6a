"""Carries a slow detector's results through every camera frame, by optical flow."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.frames.pose import CameraPose
from rgbd_detector_ros.geometry.cuboids import Cuboids
from rgbd_detector_ros.geometry.resampling import sample_grid
from rgbd_detector_ros.tracking.displacement import SurfaceSamples
from rgbd_detector_ros.tracking.flow import FlowBoxes, FlowField, OpticalFlow

if TYPE_CHECKING:
    from rgbd_detector_ros.inference.detections import Detections

MAX_CARRY_S = 3.0
"""Boxes are carried for at most this long after the frame in which they were detected."""
_MAX_STORED_FRAMES = 100


@dataclass(eq=False)
class _Carried:
    """One frame's detections, and where they have got to."""

    found: Detections
    surfaces: SurfaceSamples
    stamp: float
    camera_pose: CameraPose
    detected_in: int
    number: int
    """The frame that the boxes have reached."""
    moving: FlowBoxes


class FlowTracker:
    """For one sequence of frames, which the caller numbers in rising order.

    One thread may call `advance` while another calls `correct`.
    """

    def __init__(self, number: int, frame: Frame) -> None:
        self._flow = OpticalFlow(frame.rgb)
        self._number = number
        self._fields: deque[tuple[int, int, FlowField]] = deque(maxlen=_MAX_STORED_FRAMES)
        self._carried: _Carried | None = None

    def correct(self, number: int, frame: Frame, stamp: float, found: Detections) -> None:
        """Follow these detections from now on. Their frame may be some way back."""
        self._carried = _Carried(
            found,
            SurfaceSamples.of(found, frame),
            stamp,
            frame.pose or CameraPose(),
            number,
            number,
            FlowBoxes(found.boxes, frame.size),
        )

    def advance(self, number: int, frame: Frame, stamp: float) -> Detections | None:
        """The objects in this frame, without those that flow has lost.

        None means that there is no recent detection to carry.
        """
        self._fields.append((self._number, number, self._flow.to(frame.rgb)))
        self._number = number
        if (carried := self._carried) is None or stamp - carried.stamp > MAX_CARRY_S:
            return None
        while self._fields and self._fields[0][1] <= carried.detected_in:
            self._fields.popleft()
        for start, end, field in self._fields:
            if start == carried.number:
                carried.moving.move(field)
                carried.number = end
        return _located(carried, frame, stamp) if carried.number == number else None


def _located(carried: _Carried, frame: Frame, stamp: float) -> Detections:
    found, boxes = carried.found, carried.moving.clipped()
    moves = carried.surfaces.displacements(carried.moving.boxes, frame, stamp - carried.stamp)
    positions = found.positions + moves
    rotation = _camera_rotation(carried.camera_pose, frame.pose or CameraPose())
    centres, axes, sizes = found.cuboids
    cuboids = Cuboids(positions + (centres - found.positions) @ rotation.T, rotation @ axes, sizes)
    in_view = (boxes[:, 2:] - boxes[:, :2] >= 1).all(1)
    covariances = rotation @ found.covariances @ rotation.T
    covariances[np.isnan(positions).any(1)] = np.nan
    kept = carried.moving.followed & in_view
    box_masks = found.box_masks.copy()
    for index in np.flatnonzero(kept & (boxes != carried.moving.boxes).any(1)):
        box_masks[index] = _cropped(box_masks[index], carried.moving.boxes[index], boxes[index])
    return replace(
        found,
        boxes=boxes,
        positions=positions,
        cuboids=cuboids,
        covariances=covariances,
        box_masks=box_masks,
    )[kept]


def _cropped(logits: np.ndarray, box: np.ndarray, crop: np.ndarray) -> np.ndarray:
    """Logits that span `box`, resampled to span `crop`. The image's edge cuts a mask off."""
    sides, cells = box[2:] - box[:2], logits.shape[::-1]
    scale = (crop[2:] - crop[:2]) / sides
    shift = (crop[:2] - box[:2]) / sides * cells + (scale - 1) / 2
    return sample_grid(logits, shift, scale, cells)


def _camera_rotation(before: CameraPose, after: CameraPose) -> np.ndarray:
    """From the earlier optical frame to the later one, where TF gives both."""
    if before.pose is None or after.pose is None or before.fixed_frame != after.fixed_frame:
        return np.eye(3, dtype=np.float32)
    return (after.pose[:3, :3].T @ before.pose[:3, :3]).astype(np.float32)
