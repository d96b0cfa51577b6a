"""Jumps of the map's frame, as loop closure and relocalisation make them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from rgbd_detector_ros.frames.transforms import transformed
from rgbd_detector_ros.mapping.objects import MapObject
from rgbd_detector_ros.mapping.views import View

_MIN_JUMP_M, _MIN_JUMP_ANGLE = 0.1, math.radians(3)  # smaller steps are within the gates
_EXACT_ODOMETRY_M = 3.0
_MAX_GAP_S = 5.0


class JumpDetector:
    """Watches the pose of the odometry's frame in the map's."""

    def __init__(self) -> None:
        self.odometer = 0.0
        """The metres that the robot has travelled."""
        self.gap_s = 0.0
        """The time between the last two views."""
        self._stamp: float | None = None
        self._corrections: dict[tuple[str, str], np.ndarray] = {}
        self._paths: dict[str, tuple[np.ndarray, float]] = {}  # each camera's place and odometer

    def update(self, view: View) -> np.ndarray | None:
        """If there was a jump since the last view, the motion that it gave the robot."""
        self.gap_s = 0.0 if self._stamp is None else abs(view.stamp - self._stamp)
        self._stamp = view.stamp
        if self.gap_s > _MAX_GAP_S:  # the robot may have been anywhere
            self.odometer += 2 * _EXACT_ODOMETRY_M
            self._paths.clear()
        odometry_frame, correction = view.odometry or (view.frame_id, np.eye(4))
        inverse, origin = np.linalg.inv(correction), view.pose[:3, 3]
        place = transformed(origin, inverse)
        last_place, travelled = self._paths.get(view.source, (place, self.odometer))
        self._paths[view.source] = place, travelled + math.dist(place, last_place)
        self.odometer = max(self.odometer, self._paths[view.source][1])

        link = view.frame_id, odometry_frame
        previous, self._corrections[link] = self._corrections.get(link, correction), correction
        cosine = (np.trace(previous[:3, :3] @ inverse[:3, :3]) - 1) / 2
        step = math.dist(origin, transformed(place, previous))
        if step < _MIN_JUMP_M and cosine > math.cos(_MIN_JUMP_ANGLE):
            return None
        return correction @ np.linalg.inv(previous)


def after_jump(mapped: MapObject, jump: np.ndarray, odometer: float) -> MapObject:
    """The object at its likelier place, with the other as its alternative.

    One that was seen a short way back shared the robot's error, and so moves with it. An older one
    was mapped before that error built up, and stays.
    """
    if mapped.odometer == -math.inf:
        return mapped
    alternative = np.eye(4) if mapped.alternative is None else mapped.alternative
    if odometer - mapped.odometer < _EXACT_ODOMETRY_M:
        back = alternative @ np.linalg.inv(jump)
        return mapped.moved(jump, alternative=back, moved_by_jump=True, empty_since=None)
    if mapped.moved_by_jump:
        return mapped
    return replace(mapped, alternative=jump @ alternative, empty_since=None)
