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
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.inference.workspace import Workspace
from rgbd_detector_ros.ros.inputs import CameraInputs
from rgbd_detector_ros.ros.map_server import MapServer
from rgbd_detector_ros.ros.outputs import Outputs, header_of
from rgbd_detector_ros.ros.tf import TransformListener
from rgbd_detector_ros.ros.topics import InputTopics
from rgbd_detector_ros.stream.camera_stream import CameraObservation, CameraStream
from rgbd_detector_ros.stream.follower import Follower
from rgbd_detector_ros.stream.owlvit_carrier import CarriedBoxes, OwlVitCarrier, find_with_owlvit
from rgbd_detector_ros.stream.receiver import ImagePair
from rgbd_detector_ros.stream.requests import Requests
from rgbd_detector_ros.stream.settings import Settings
from rgbd_detector_ros.stream.target_frame import Stamped
from rgbd_detector_ros.stream.worker import STUCK_S, NewestOnlyWorker

_MAX_RATE_TO_WAIT_HZ = 1.0  # frames this far apart can wait for OWL-ViT, and are too far for flow


class Search(NamedTuple):
    """What a camera looks for. It is replaced whole, so that no frame sees half of a change."""

    detector: Detector
    settings: Settings
    workspace: Workspace | None
    labels: tuple[str, ...]
    """As in `~/label_info`."""

    @property
    def needs_owlvit(self) -> bool:
        return self.detector.needs_owlvit(self.settings.classes)

    @property
    def waits_for_owlvit(self) -> bool:
        """Whether both ways run on each frame, on OWL-ViT's thread."""
        seldom = self.settings.on_request or 0 < self.settings.max_rate <= _MAX_RATE_TO_WAIT_HZ
        return seldom and self.needs_owlvit


class Shared(NamedTuple):
    """What all cameras use."""

    detection_worker: NewestOnlyWorker
    owlvit_worker: NewestOnlyWorker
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
    """The executor pairs images. Flow, the model, OWL-ViT and drawing have a thread each."""

    def __init__(
        self,
        node: Node,
        name: str,
        topics: dict[str, str],
        search: Search,
        calibration: Camera | None,
        memory: CameraMemory,
        shared: Shared,
    ) -> None:
        self._name = name
        self._shared = shared
        self._outputs = shared.outputs
        self._assembling, self._publishing_3d = threading.Lock(), threading.Lock()
        self._detecting, self._mapping = threading.Lock(), threading.Lock()
        self._search = search
        self._carrier = OwlVitCarrier()
        # The frames last shown. A late detection must not replace the tracks of a later frame.
        self._in_overlay = self._in_markers = 0
        self.stream = CameraStream(
            search.settings,
            shared.tf.buffer,
            calibration=calibration,
            workspace=search.workspace,
            depth_required=search.detector.reads_depth,
            follower=memory.follower,
            infos=memory.infos,
            object_map=shared.map_server.object_map,
            name=name,
        )
        self._health = self.stream.health
        inputs = InputTopics(node, name, topics)
        self._inputs = CameraInputs(node, self.stream, self._submit, inputs)
        self._flow_worker = NewestOnlyWorker("flow")

    def update(self, search: Search) -> None:
        """For changes that need no new subscription and no other model."""
        self._search = search
        self.stream.settings, self.stream.workspace = search.settings, search.workspace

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
        if self._search.needs_owlvit and (busy := self._shared.owlvit_worker.busy_for()) > STUCK_S:
            self._health.warn(f"OWL-ViT has taken {busy:.0f} s for a frame; check the CPU's load")
        if problem := self._shared.map_server.problem:
            self._health.warn(problem)

    def flush_3d(self) -> None:
        """Publish and map the results that have waited for TF."""
        self._publish_3d()
        if not self._mapping.locked():  # the executor must not wait for the detection thread
            self._update_map()

    def publish_diagnostics(self) -> None:
        idle = "waiting for a request" if self.stream.settings.on_request else "waiting for frames"
        hardware = self._search.detector.engine.name
        self._outputs.publish_diagnostics(self._name, self._health.status(idle), hardware)

    def _submit(self, pair: ImagePair) -> None:
        if not self.stream.settings.on_request and self._outputs.tracks_wanted(self._name):
            self._enqueue(self._flow_worker, self._carry, pair)
            return
        self.stream.stop_carrying()  # only the frames that are detected in need decoding
        if self._is_wanted(pair):
            self._enqueue(self._detection_worker(), self._detect, pair)
        else:
            self.stream.skip(pair)

    def _detection_worker(self) -> NewestOnlyWorker:
        shared = self._shared
        return shared.owlvit_worker if self._search.waits_for_owlvit else shared.detection_worker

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
            self._enqueue(self._detection_worker(), detect, pair)

    def _detect(self, pair: ImagePair, observation: CameraObservation | None = None) -> None:
        with self._detecting:  # both workers come here as the settings change
            if self._is_wanted(pair):  # the previous frame may have answered its request
                self._detect_and_publish(pair, observation)

    def _detect_and_publish(self, pair: ImagePair, observation: CameraObservation | None) -> None:
        stream, search, stopwatch = self.stream, self._search, Stopwatch()
        self._health.measure("latency: waiting (ms)", 1000 * (time.monotonic() - pair.time))
        if (observation := observation or self._assemble(pair)) is None:
            return
        stopwatch.lap("decode, register")
        if (carried := self._carry_owlvit(search, observation, pair)) is not None:
            stopwatch.lap("carry OWL-ViT's boxes")
        try:
            found = stream.detect(
                search.detector,
                observation,
                stopwatch,
                settings=search.settings,
                owlvit=carried.found if carried else True,
            )
        except InputError as error:  # such as an ignore mask that fits none of the frames
            self._health.count("frames refused")
            self._health.fail(f"frame refused: {error}")
            return
        if search.labels != self._search.labels:  # `~/label_info` no longer lists its classes
            return
        result = stream.track(observation, found, carried.repeated if carried else frozenset())
        stopwatch.lap("track")
        self._publish_detections(observation.frame, result, search.labels)
        stopwatch.lap("publish")
        self._health.measure("latency: total (ms)", 1000 * (time.monotonic() - pair.time))
        self._update_map()
        stopwatch.lap("map")
        for stage, milliseconds in stopwatch.milliseconds.items():
            self._health.measure(f"latency: {stage} (ms)", milliseconds)
        # The priority keeps the overlays of the frames between from crowding these pictures out.
        self._draw(observation.frame, result, PICTURES, priority=1)
        # OWL-ViT's part of an answer must also come from a frame that arrived after the call.
        requests, oldest = self._shared.requests, carried.source if carried else pair
        if oldest and requests.want(self._name, oldest) and requests.want(self._name, pair):
            self._shared.map_server.publish()  # the caller may read the map next
            requests.answer(self._name, oldest, result)

    def _carry_owlvit(
        self, search: Search, observation: CameraObservation, pair: ImagePair
    ) -> CarriedBoxes | None:
        """OWL-ViT's latest boxes in this frame, if it runs beside the model."""
        if not search.needs_owlvit or search.waits_for_owlvit:
            self._carrier.reset()
            return None
        find = partial(find_with_owlvit, search.detector, search.settings)
        carried = self._carrier.advance(observation, pair, find)
        self._shared.owlvit_worker.submit(
            self._carrier.refresh, self._on_owlvit_error, key=self._name
        )
        if carried.source is not None:
            self._health.measure("latency: OWL-ViT (ms)", 1000 * (pair.time - carried.source.time))
        return carried

    def _publish_detections(self, frame: Frame, result: Stamped, labels: tuple[str, ...]) -> None:
        self._outputs.publish_2d(self._name, "detections", result)
        if self.stream.settings.on_request:  # no flow runs, so the tracks are the detections
            self._outputs.publish_2d(self._name, "tracks", result)
        self._outputs.overlays.submit_masks(
            frame, result.detections, labels, header_of(result), self._on_drawing_error, self._name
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

    def _on_owlvit_error(self, error: Exception) -> None:
        self._health.warn(f"OWL-ViT failed: {error!r}; the model's prompts go on", error)

    def _on_drawing_error(self, error: Exception) -> None:
        self._health.warn(f"drawing failed: {error!r}; detections go on", error)
