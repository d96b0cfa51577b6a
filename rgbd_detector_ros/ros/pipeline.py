"""Runs all cameras, on one detector and one map, while the node is active."""

from __future__ import annotations

from collections.abc import Mapping

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.ros.camera_pipeline import CameraMemory, CameraPipeline, Search, Shared
from rgbd_detector_ros.ros.detect_service import DetectService
from rgbd_detector_ros.ros.map_server import MapServer
from rgbd_detector_ros.ros.outputs import Outputs
from rgbd_detector_ros.ros.tf import TransformListener
from rgbd_detector_ros.stream.node_settings import NodeSettings
from rgbd_detector_ros.stream.worker import NewestOnlyWorker

_CHECK_PERIOD_S, _DIAGNOSTICS_PERIOD_S = 0.1, 1.0


class Pipeline:
    def __init__(
        self,
        node: Node,
        settings: NodeSettings,
        searches: Mapping[str, Search],
        calibrations: Mapping[str, Camera | None],
        outputs: Outputs,
        map_server: MapServer,
        service: DetectService,
        memories: Mapping[str, CameraMemory],
    ) -> None:
        self._node = node
        self._settings = settings
        self._map_server = map_server
        self._service = service
        self._tf = TransformListener(node, self._on_transforms)
        self._worker = NewestOnlyWorker("detection")
        self._owlvit_worker = NewestOnlyWorker("owlvit")
        shared = Shared(
            self._worker, self._owlvit_worker, self._tf, outputs, map_server, service.requests
        )
        self._cameras = {
            name: CameraPipeline(
                node,
                name,
                settings.topics(name),
                search,
                calibrations[name],
                memories[name],
                shared,
            )
            for name, search in searches.items()
        }
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # simulated time may stand still
        self._timers = [
            node.create_timer(_CHECK_PERIOD_S, self._check, clock=steady),
            node.create_timer(_DIAGNOSTICS_PERIOD_S, self._diagnose, clock=steady),
        ]
        service.activate(lambda name, since: self._cameras[name].stream.why_no_result(since))

    def update(self, settings: NodeSettings, searches: Mapping[str, Search]) -> None:
        """For changes that need no new subscription and no other model."""
        self._settings = settings
        for name, camera in self._cameras.items():
            camera.update(searches[name])

    def close(self) -> None:
        for timer in self._timers:
            self._node.destroy_timer(timer)
        for camera in self._cameras.values():
            camera.stop()
        self._worker.stop()
        self._owlvit_worker.stop()
        self._tf.close()
        for camera in self._cameras.values():
            camera.delete_markers()

    def _on_transforms(self) -> None:
        for camera in self._cameras.values():
            camera.flush_3d()

    def _check(self) -> None:
        for camera in self._cameras.values():
            camera.check()
        self._service.respond()
        self._tf.skips_objects |= self._settings.shared.publish_tf
        self._map_server.poll(self._tf.topic if self._settings.shared.publish_tf else None)

    def _diagnose(self) -> None:
        for camera in self._cameras.values():
            camera.publish_diagnostics()
