"""Hands a camera's results to the object map, once TF has the camera's pose at their stamp."""

from __future__ import annotations

import math
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from rgbd_detector_ros.errors import InputError, kind_of
from rgbd_detector_ros.frames.pose import level_frames
from rgbd_detector_ros.frames.transforms import TransformBuffer, frame_name
from rgbd_detector_ros.mapping.object_map import ObjectMap
from rgbd_detector_ros.mapping.views import View
from rgbd_detector_ros.stream.follower import Observation
from rgbd_detector_ros.stream.health import Health
from rgbd_detector_ros.stream.settings import Settings

if TYPE_CHECKING:
    from rgbd_detector_ros.inference.detections import Detections

_MAP_FRAMES = ("map", "world", "odom")  # a robot's base is level too, but moves
_LAST_RESORT_S = 0.05


class _Waiting(NamedTuple):
    observation: Observation
    found: Detections
    settings: Settings
    deadline: float
    repeated: frozenset[str]


class MapFeed:
    """One thread may add while one flushes."""

    def __init__(
        self, object_map: ObjectMap, transforms: TransformBuffer, health: Health, camera: str
    ) -> None:
        self._map = object_map
        self._transforms = transforms
        self._health = health
        self._camera = camera
        self._queue: deque[_Waiting] = deque()

    def add(
        self,
        observation: Observation,
        found: Detections,
        settings: Settings,
        deadline: float,
        repeated: frozenset[str] = frozenset(),
    ) -> None:
        """The observation must have depth. `repeated` is as in `View`."""
        self._queue.append(_Waiting(observation, found, settings, deadline, repeated))

    def flush(self, now: float) -> list[View]:
        """Map and return the results that TF can place, in order. Overdue ones are dropped."""
        views = []
        while self._queue:
            waiting = self._queue[0]
            target = self._map_frame(waiting)
            try:
                view = self._view(waiting, target, overdue=now >= waiting.deadline)
            except InputError as error:
                if target and now < waiting.deadline:
                    break
                self._queue.popleft()
                self._report_idle(str(error), waiting.settings)
                continue
            self._queue.popleft()
            try:
                self._map.update(view)
            except InputError as error:
                self._health.set_state("object map", str(error))
                self._health.warn(str(error))
            else:
                self._health.set_state("object map", f"in {target}")
                views.append(view)
        return views

    def _map_frame(self, waiting: _Waiting) -> str:
        if named := frame_name(waiting.settings.fixed_frame):
            return "" if named.lower() == "none" else named
        level = level_frames(self._transforms, waiting.observation.frame.frame_id)
        return next((level[name] for name in _MAP_FRAMES if name in level), "")

    def _view(self, waiting: _Waiting, target: str, overdue: bool) -> View:
        frame, transforms = waiting.observation.frame, self._transforms
        assert frame.depth is not None
        assert frame.camera is not None
        if not target:
            raise InputError(
                "there is no fixed frame; publish map or odom above the camera in TF, or set "
                "fixed_frame to a frame that stands still"
            )
        stamp, tolerance = frame.stamp or 0, _LAST_RESORT_S if overdue else 0
        odom, odometry = level_frames(transforms, frame.frame_id).get("odom", target), None
        if target in transforms.ancestors(odom)[1:]:
            # Localisation may publish seldom, and its last word holds until the next.
            odometry = odom, transforms.lookup(target, odom, stamp, math.inf)
        try:
            pose = transforms.lookup(odom if odometry else target, frame.frame_id, stamp, tolerance)
        except InputError as error:
            raise InputError(f"{error}; publish that transform, or change fixed_frame") from error
        return View(
            waiting.found,
            frame.depth,
            frame.camera,
            waiting.observation.stamp,
            target,
            odometry[1] @ pose if odometry else pose,
            odometry,
            self._camera,
            decisive=waiting.settings.on_request,
            repeated=waiting.repeated,
        )

    def _report_idle(self, cause: str, settings: Settings) -> None:
        """Many cameras have no TF and need no map, so it is a warning only if one was asked for."""
        text = f"nothing is mapped: {cause}"
        self._health.set_state("object map", text)
        if settings.map_file or settings.publish_tf:
            self._health.warn(text)
        else:
            self._health.note(text, kind_of(text))
