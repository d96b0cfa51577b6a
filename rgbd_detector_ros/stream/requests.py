"""Requests for one detection in a fresh frame, and their answers."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rgbd_detector_ros.stream.receiver import ImagePair
from rgbd_detector_ros.stream.target_frame import Stamped

_WAIT_FOR_DEPTH_S = 1.0


@dataclass(eq=False)
class Request:
    cameras: Sequence[str]
    time: float
    timeout: float
    answers: dict[str, dict[str, Any]] = field(default_factory=dict)

    def accepts(self, camera: str, pair: ImagePair) -> bool:
        """Where depth is expected, a frame that has it is worth a short wait."""
        wait = min(_WAIT_FOR_DEPTH_S, self.timeout / 2) if pair.why_no_depth else 0
        is_open = camera in self.cameras and camera not in self.answers
        return is_open and pair.time > self.time + wait

    def response(self, explain: Callable[[str], str]) -> tuple[bool, str]:
        """Success if any camera has answered. `explain` tells why one has not."""
        errors = {camera: explain(camera) for camera in self.cameras if camera not in self.answers}
        if not self.answers:
            lines = (f"{camera}: {text}" if camera else text for camera, text in errors.items())
            return False, " | ".join(lines)
        by_camera = {
            name: self.answers.get(name) or {"error": errors[name]} for name in self.cameras
        }
        summary = {"cameras": by_camera} if len(by_camera) > 1 else by_camera[self.cameras[0]]
        return True, json.dumps(summary, ensure_ascii=False)


class Requests:
    """Thread-safe. Requests that wait at the same time share a frame."""

    def __init__(
        self, on_answer: Callable[[], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._on_answer = on_answer
        self._clock = clock
        self._lock = threading.Lock()
        self._waiting: list[Request] = []

    def open(self, cameras: Sequence[str], timeout: float) -> Request:
        with self._lock:
            self._waiting.append(request := Request(cameras, self._clock(), timeout))
        return request

    def want(self, camera: str, pair: ImagePair) -> bool:
        with self._lock:
            return any(request.accepts(camera, pair) for request in self._waiting)

    def answer(self, camera: str, pair: ImagePair, result: Stamped) -> None:
        with self._lock:
            for request in self._waiting:
                if request.accepts(camera, pair):
                    request.answers[camera] = _summary(result)
        self._on_answer()

    def pop_finished(self, give_up: bool = False) -> list[Request]:
        """Those that all their cameras have answered, and those whose time is up."""
        with self._lock:
            finished = [
                request
                for request in self._waiting
                if give_up
                or len(request.answers) == len(request.cameras)
                or self._clock() >= request.time + request.timeout
            ]
            self._waiting = [request for request in self._waiting if request not in finished]
        return finished


def _summary(result: Stamped) -> dict[str, Any]:
    found = result.detections
    objects = [
        {
            "id": found.ids[index] if found.ids else None,
            "class": found.class_names[index],
            "score": round(float(found.scores[index]), 4),
            "position": position.round(3).tolist() if np.isfinite(position).all() else None,
        }
        for index, position in enumerate(found.positions.astype(float))
    ]
    stamp = {"sec": result.stamp.sec, "nanosec": result.stamp.nanosec}
    return {"stamp": stamp, "frame": result.frame_id, "objects": objects}
