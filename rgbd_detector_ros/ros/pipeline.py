"""The way a frame takes while the node is active."""

from __future__ import annotations

from functools import partial

from rclpy.node import Node
from sensor_msgs.msg import Image

from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_ros.ros.inputs import CameraInputs
from rgbd_detector_ros.ros.outputs import Outputs
from rgbd_detector_ros.ros.settings import Settings
from rgbd_detector_ros.ros.worker import NewestOnlyWorker


class Pipeline:
    """The executor pairs images, one thread detects, and another draws; none waits for the next."""

    def __init__(
        self,
        node: Node,
        settings: Settings,
        detector: Detector,
        calibration: Camera | None,
        outputs: Outputs,
    ) -> None:
        self.settings = settings
        self._detector = detector
        self._outputs = outputs
        self._inputs = CameraInputs(
            node, settings.max_skew, calibration, self._on_images, detector.uses_depth
        )
        self._detecting = NewestOnlyWorker("detection")
        self._drawing = NewestOnlyWorker("drawing")

    def close(self) -> None:
        self._inputs.close()
        self._detecting.stop()
        self._drawing.stop()

    def _on_images(self, colour: Image, depth: Image | None) -> None:
        self._detecting.submit(partial(self._detect, colour, depth))

    def _detect(self, colour: Image, depth: Image | None) -> None:
        frame, settings = self._inputs.decode(colour, depth), self.settings
        found = self._detector.detect(
            frame.rgb,
            frame.depth,
            frame.camera,
            settings.score_threshold,
            classes=settings.classes,
            camera_height=settings.camera_height or None,
        )
        self._outputs.publish_detections(found, colour.header)
        self._drawing.submit(partial(self._outputs.publish_pictures, frame, found, colour.header))
