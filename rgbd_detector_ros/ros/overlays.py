"""Makes the pictures, mask images and clouds that have a subscriber, on separate threads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from rclpy.node import Node
from std_msgs.msg import Header

from rgbd_detector_ros.drawing.pictures import PICTURES
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.inference.detections import Detections
from rgbd_detector_ros.messages.images import MASK_TOPICS, mask_images
from rgbd_detector_ros.messages.points import labelled_points, points_message
from rgbd_detector_ros.messages.vision import jpeg_message
from rgbd_detector_ros.ros.bridge import image_message
from rgbd_detector_ros.ros.image_relay import ImageRelay
from rgbd_detector_ros.ros.message_types import MESSAGE_TYPES
from rgbd_detector_ros.ros.topics import private_name
from rgbd_detector_ros.stream.worker import NewestOnlyWorker

_DATA_TOPICS = (*MASK_TOPICS, "points")


class OverlayWorker:
    """All cameras share its threads and its process."""

    def __init__(self, node: Node, cameras: Sequence[str] = ("",)) -> None:
        self._node = node
        names = [
            private_name(camera, name)
            for camera in cameras
            for name in (*_topics(PICTURES), *_DATA_TOPICS)
        ]
        self._topics = {name: node.resolve_topic_name(name) for name in names}
        self._relay = ImageRelay(node, names)
        self._worker = NewestOnlyWorker("drawing")
        # Programs read the masks, so those must not be skipped because drawing is slow.
        self._mask_worker = NewestOnlyWorker("masks")

    def close(self) -> None:
        self._relay.close()
        self._worker.stop()
        self._mask_worker.stop()

    def subscribed(self, pictures: Iterable[str], camera: str = "") -> set[str]:
        """The topics of these pictures that have a subscriber."""
        return self._with_subscribers(camera, _topics(pictures))

    def submit(
        self,
        frame: Frame,
        found: Detections,
        header: Header,
        on_error: Callable[[Exception], None],
        pictures: Iterable[str] = PICTURES,
        priority: int = 0,
        camera: str = "",
    ) -> None:
        if wanted := self.subscribed(pictures, camera):
            draw = partial(self._draw, camera, wanted, frame, found, header)
            self._worker.submit(draw, on_error, priority, camera)

    def submit_masks(
        self,
        frame: Frame,
        found: Detections,
        classes: Sequence[str],
        header: Header,
        on_error: Callable[[Exception], None],
        camera: str = "",
    ) -> None:
        """The mask images, and the points under the masks."""
        if wanted := self._with_subscribers(camera, _DATA_TOPICS):
            publish = partial(self._publish_masks, camera, wanted, frame, found, classes, header)
            self._mask_worker.submit(publish, on_error, key=camera)

    def _with_subscribers(self, camera: str, names: Iterable[str]) -> set[str]:
        count = self._node.count_subscribers
        return {name for name in names if count(self._topics[private_name(camera, name)])}

    def _publish(self, camera: str, name: str, message: object) -> None:
        self._relay.publish(private_name(camera, name), message)

    def _publish_masks(
        self,
        camera: str,
        wanted: set[str],
        frame: Frame,
        found: Detections,
        classes: Sequence[str],
        header: Header,
    ) -> None:
        if "points" in wanted and found.ground is not None:
            points = labelled_points(found, frame.rgb, classes)
            if len(points) or not len(found):  # an empty cloud must mean that nothing is there
                self._publish(camera, "points", points_message(MESSAGE_TYPES, points, header))
        if wanted.isdisjoint(MASK_TOPICS):
            return
        for name, (pixels, encoding) in mask_images(found, classes).items():
            if name in wanted:
                self._publish(camera, name, image_message(pixels, encoding, header))

    def _draw(
        self, camera: str, wanted: set[str], frame: Frame, found: Detections, header: Header
    ) -> None:
        for name, draw in PICTURES.items():
            compressed = f"{name}/compressed"
            if wanted & {name, compressed} and (picture := draw(frame, found)) is not None:
                if compressed in wanted:
                    self._publish(camera, compressed, jpeg_message(MESSAGE_TYPES, picture, header))
                if name in wanted:
                    self._publish(camera, name, image_message(picture, "rgb8", header))


def _topics(pictures: Iterable[str]) -> list[str]:
    return [f"{name}{transport}" for name in pictures for transport in ("", "/compressed")]
