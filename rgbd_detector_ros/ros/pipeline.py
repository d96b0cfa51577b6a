"""Runs a camera's stream while the node is active."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from rgbd_detector_ros.drawing.pictures import PICTURES
from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.ros.inputs import CameraInputs
from rgbd_detector_ros.ros.outputs import Outputs, header_of
from rgbd_detector_ros.ros.tf import TransformListener
from rgbd_detector_ros.stream.camera_stream import CameraObservation, CameraStream
from rgbd_detector_ros.stream.follower import Follower
from rgbd_detector_ros.stream.receiver import ImagePair
from rgbd_detector_ros.stream.settings import Settings
from rgbd_detector_ros.stream.target_frame import Stamped
from rgbd_detector_ros.stream.worker import STUCK_S, NewestOnlyWorker

_CHECK_PERIOD_S, _DIAGNOSTICS_PERIOD_S = 0.1, 1.0


class Pipeline:
    """The executor pairs images. Flow, detection and drawing have a thread each, and never wait."""

    def __init__(
        self,
        node: Node,
        settings: Settings,
        detector: Detector,
        calibration: Camera | None,
        outputs: Outputs,
        follower: Follower,
        infos: dict[str, Any],
    ) -> None:
        self._node = node
        self._detector = detector
        self._outputs = outputs
        self._assembling, self._publishing_3d = threading.Lock(), threading.Lock()
        # The frames last shown. A late detection must not replace the tracks of a later frame.
        self._in_overlay = self._in_markers = 0
        self._tf = TransformListener(node, self._publish_3d)
        self._stream = CameraStream(
            settings,
            self._tf.buffer,
            calibration=calibration,
            depth_required=detector.reads_depth,
            follower=follower,
            infos=infos,
        )
        self._health = self._stream.health
        self._inputs = CameraInputs(node, self._stream, self._submit)
        self._worker = NewestOnlyWorker("detection")
        self._flow_worker = NewestOnlyWorker("flow")
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # simulated time may stand still
        diagnose = partial(outputs.publish_diagnostics, self._health, detector.engine.name)
        self._timers = [
            node.create_timer(_CHECK_PERIOD_S, self._check, clock=steady),
            node.create_timer(_DIAGNOSTICS_PERIOD_S, diagnose, clock=steady),
        ]

    @property
    def settings(self) -> Settings:
        return self._stream.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._stream.settings = settings

    def close(self) -> None:
        for timer in self._timers:
            self._node.destroy_timer(timer)
        self._inputs.close()
        self._flow_worker.stop()
        self._worker.stop()
        self._tf.close()
        self._outputs.delete_markers()

    def _check(self) -> None:
        self._inputs.check()
        self._publish_3d()
        if (busy := self._worker.busy_for()) > STUCK_S:
            self._health.fail(f"one frame has taken {busy:.0f} s; check the GPU and the CPU's load")

    def _submit(self, pair: ImagePair) -> None:
        if self._outputs.tracks_wanted():
            self._enqueue(self._flow_worker, self._carry, pair)
        else:  # only the frames that are detected in need decoding
            self._stream.stop_carrying()
            self._enqueue(self._worker, self._detect, pair)

    def _enqueue(
        self, worker: NewestOnlyWorker, step: Callable[[ImagePair], None], pair: ImagePair
    ) -> None:
        # Where depth is rare, a newer colour image must not push a pair out of the queue.
        priority = int(pair.depth is not None)
        worker.submit(partial(step, pair), self._stream.report_failure, priority)

    def _assemble(self, pair: ImagePair) -> CameraObservation | None:
        with self._assembling:  # both workers come here as a subscriber arrives or leaves
            observation = self._stream.assemble(pair)
            self._tf.broadcast(self._stream.optical_frames.added_links)
        return observation

    def _carry(self, pair: ImagePair) -> None:
        if (observation := self._assemble(pair)) is None:
            return
        try:
            if (result := self._stream.carry(observation)) is not None:
                self._outputs.publish_2d("~/tracks", result)
                self._publish_3d()
                self._health.measure("latency: tracks (ms)", 1000 * (time.monotonic() - pair.time))
                self._draw(observation.frame, result, ["overlay"])
        finally:
            self._enqueue(self._worker, partial(self._detect, observation=observation), pair)

    def _detect(self, pair: ImagePair, observation: CameraObservation | None = None) -> None:
        stream, stopwatch = self._stream, Stopwatch()
        self._health.measure("latency: waiting (ms)", 1000 * (time.monotonic() - pair.time))
        if (observation := observation or self._assemble(pair)) is None:
            return
        stopwatch.lap("decode, register")
        result = stream.track(observation, stream.detect(self._detector, observation, stopwatch))
        stopwatch.lap("track")
        self._outputs.publish_2d("~/detections", result)
        self._outputs.overlays.submit_masks(
            result.detections, self._detector.classes, header_of(result), self._on_drawing_error
        )
        self._publish_3d()
        stopwatch.lap("publish")
        for stage, milliseconds in stopwatch.milliseconds.items():
            self._health.measure(f"latency: {stage} (ms)", milliseconds)
        self._health.measure("latency: total (ms)", 1000 * (time.monotonic() - pair.time))
        # The priority keeps the overlays of the frames between from crowding these pictures out.
        self._draw(observation.frame, result, PICTURES, priority=1)

    def _draw(
        self, frame: Frame, result: Stamped, pictures: Iterable[str], priority: int = 0
    ) -> None:
        if result.number < self._in_overlay:
            pictures = [name for name in pictures if name != "overlay"]
        self._in_overlay = max(self._in_overlay, result.number)
        self._outputs.overlays.submit(
            frame, result.detections, header_of(result), self._on_drawing_error, pictures, priority
        )

    def _publish_3d(self) -> None:
        with self._publishing_3d:  # the executor and both workers come here
            for topic, results in (
                ("~/tracks_3d", self._stream.carried_3d()),
                ("~/detections_3d", self._stream.results_3d()),
            ):
                for result in results:
                    self._outputs.publish_3d(topic, result)
                    if result.number >= self._in_markers:
                        self._in_markers = result.number
                        self._outputs.publish_markers(result, self._stream.marker_lifetime)

    def _on_drawing_error(self, error: Exception) -> None:
        self._health.warn(f"drawing failed: {error!r}; detections go on", error)
