"""Runs one camera's stream while the node is active."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from rclpy.node import Node

from rgbd_detector_ros.drawing.pictures import PICTURES
from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.ros.inputs import CameraInputs
from rgbd_detector_ros.ros.map_server import MapServer
from rgbd_detector_ros.ros.outputs import Outputs, header_of
from rgbd_detector_ros.ros.tf import TransformListener
from rgbd_detector_ros.ros.topics import InputTopics
from rgbd_detector_ros.stream.camera_stream import CameraObservation, CameraStream
from rgbd_detector_ros.stream.follower import Follower
from rgbd_detector_ros.stream.node_settings import NodeSettings
from rgbd_detector_ros.stream.receiver import ImagePair
from rgbd_detector_ros.stream.requests import Requests
from rgbd_detector_ros.stream.target_frame import Stamped
from rgbd_detector_ros.stream.worker import STUCK_S, NewestOnlyWorker


class Shared(NamedTuple):
    """What all cameras use."""

    detector: Detector
    detection_worker: NewestOnlyWorker
    tf: TransformListener
    outputs: Outputs
    map_server: MapServer
    requests: Requests


@dataclass(frozen=True)
class CameraMemory:
    """Kept when the pipeline restarts, so that no track id repeats and no CameraInfo is lost."""

    follower: Follower = field(default_factory=Follower)
    infos: dict[str, Any] = field(default_factory=dict)


class CameraPipeline:
    """The executor pairs images. Flow, detection and drawing have a thread each, and never wait."""

    def __init__(
        self,
        node: Node,
        name: str,
        settings: NodeSettings,
        calibration: Camera | None,
        memory: CameraMemory,
        shared: Shared,
    ) -> None:
        self._name = name
        self._shared = shared
        self._outputs = shared.outputs
        self._assembling, self._publishing_3d = threading.Lock(), threading.Lock()
        self._mapping = threading.Lock()
        # The frames last shown. A late detection must not replace the tracks of a later frame.
        self._in_overlay = self._in_markers = 0
        self.stream = CameraStream(
            settings.of(name),
            shared.tf.buffer,
            calibration=calibration,
            depth_required=shared.detector.reads_depth,
            follower=memory.follower,
            infos=memory.infos,
            object_map=shared.map_server.object_map,
            name=name,
        )
        self._health = self.stream.health
        topics = InputTopics(node, name, settings.topics(name))
        self._inputs = CameraInputs(node, self.stream, self._submit, topics)
        self._flow_worker = NewestOnlyWorker("flow")

    def stop(self) -> None:
        """Take no more frames. One may still be with the detection worker."""
        self._inputs.close()
        self._flow_worker.stop()

    def delete_markers(self) -> None:
        self._outputs.delete_markers(self._name)

    def check(self) -> None:
        """Call this several times a second."""
        self._inputs.check()
        self.flush_3d()
        if (busy := self._shared.detection_worker.busy_for()) > STUCK_S:
            self._health.fail(f"one frame has taken {busy:.0f} s; check the GPU and the CPU's load")
        if problem := self._shared.map_server.problem:
            self._health.warn(problem)

    def flush_3d(self) -> None:
        """Publish and map the results that have waited for TF."""
        self._publish_3d()
        if not self._mapping.locked():  # the executor must not wait for the detection thread
            self._update_map()

    def publish_diagnostics(self) -> None:
        idle = "waiting for a request" if self.stream.settings.on_request else "waiting for frames"
        hardware = self._shared.detector.engine.name
        self._outputs.publish_diagnostics(self._name, self._health.status(idle), hardware)

    def _submit(self, pair: ImagePair) -> None:
        if not self.stream.settings.on_request and self._outputs.tracks_wanted(self._name):
            self._enqueue(self._flow_worker, self._carry, pair)
            return
        self.stream.stop_carrying()  # only the frames that are detected in need decoding
        if self._is_wanted(pair):
            self._enqueue(self._shared.detection_worker, self._detect, pair)
        else:
            self.stream.skip(pair)

    def _is_wanted(self, pair: ImagePair) -> bool:
        return not self.stream.settings.on_request or self._shared.requests.want(self._name, pair)

    def _enqueue(
        self, worker: NewestOnlyWorker, step: Callable[[ImagePair], None], pair: ImagePair
    ) -> None:
        # Where depth is rare, a newer colour image must not push a pair out of the queue.
        priority = int(pair.depth is not None)
        worker.submit(partial(step, pair), self.stream.report_failure, priority, self._name)

    def _assemble(self, pair: ImagePair) -> CameraObservation | None:
        with self._assembling:  # both workers come here as a subscriber arrives or leaves
            observation = self.stream.assemble(pair)
            self._shared.tf.broadcast(self.stream.optical_frames.added_links)
        return observation

    def _carry(self, pair: ImagePair) -> None:
        if (observation := self._assemble(pair)) is None:
            return
        try:
            if (result := self.stream.carry(observation)) is not None:
                self._outputs.publish_2d(self._name, "tracks", result)
                self._publish_3d()
                self._health.measure("latency: tracks (ms)", 1000 * (time.monotonic() - pair.time))
                self._draw(observation.frame, result, ["overlay"])
        finally:
            detect = partial(self._detect, observation=observation)
            self._enqueue(self._shared.detection_worker, detect, pair)

    def _detect(self, pair: ImagePair, observation: CameraObservation | None = None) -> None:
        if not self._is_wanted(pair):  # the previous frame has answered its request
            return
        stream, detector, stopwatch = self.stream, self._shared.detector, Stopwatch()
        self._health.measure("latency: waiting (ms)", 1000 * (time.monotonic() - pair.time))
        if (observation := observation or self._assemble(pair)) is None:
            return
        stopwatch.lap("decode, register")
        result = stream.track(observation, stream.detect(detector, observation, stopwatch))
        stopwatch.lap("track")
        self._publish_detections(observation.frame, result)
        stopwatch.lap("publish")
        self._health.measure("latency: total (ms)", 1000 * (time.monotonic() - pair.time))
        self._update_map()
        stopwatch.lap("map")
        for stage, milliseconds in stopwatch.milliseconds.items():
            self._health.measure(f"latency: {stage} (ms)", milliseconds)
        # The priority keeps the overlays of the frames between from crowding these pictures out.
        self._draw(observation.frame, result, PICTURES, priority=1)
        if self._shared.requests.want(self._name, pair):
            self._shared.map_server.publish()  # the caller may read the map next
            self._shared.requests.answer(self._name, pair, result)

    def _publish_detections(self, frame: Frame, result: Stamped) -> None:
        self._outputs.publish_2d(self._name, "detections", result)
        if self.stream.settings.on_request:  # no flow runs, so the tracks are the detections
            self._outputs.publish_2d(self._name, "tracks", result)
        found, classes = result.detections, self._shared.detector.classes
        self._outputs.overlays.submit_masks(
            frame, found, classes, header_of(result), self._on_drawing_error, self._name
        )
        self._publish_3d()

    def _draw(
        self, frame: Frame, result: Stamped, pictures: Iterable[str], priority: int = 0
    ) -> None:
        if result.number < self._in_overlay:
            pictures = [name for name in pictures if name != "overlay"]
        self._in_overlay = max(self._in_overlay, result.number)
        found, header = result.detections, header_of(result)
        self._outputs.overlays.submit(
            frame, found, header, self._on_drawing_error, pictures, priority, self._name
        )

    def _publish_3d(self) -> None:
        detected = ["detections_3d", *(["tracks_3d"] if self.stream.settings.on_request else [])]
        with self._publishing_3d:  # the executor and both workers come here
            for names, results in (
                (["tracks_3d"], self.stream.carried_3d()),
                (detected, self.stream.results_3d()),
            ):
                for result in results:
                    for name in names:
                        self._outputs.publish_3d(self._name, name, result)
                    if result.number >= self._in_markers:
                        self._in_markers = result.number
                        lifetime = self.stream.marker_lifetime
                        self._outputs.publish_markers(self._name, result, lifetime)

    def _update_map(self) -> None:
        with self._mapping:
            try:
                self.stream.update_map()
            except Exception as error:  # on the executor's thread it would end the process
                self._health.warn(f"mapping failed: {error!r}; detections go on", error)

    def _on_drawing_error(self, error: Exception) -> None:
        self._health.warn(f"drawing failed: {error!r}; detections go on", error)
