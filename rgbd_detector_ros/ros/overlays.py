"""Makes the pictures and mask images that have a subscriber, on separate threads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from rclpy.node import Node
from std_msgs.msg import Header

from rgbd_detector_ros.drawing.pictures import PICTURES
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.inference.detections import Detections
from rgbd_detector_ros.messages.images import MASK_TOPICS, mask_images
from rgbd_detector_ros.messages.vision import jpeg_message
from rgbd_detector_ros.ros.bridge import image_message
from rgbd_detector_ros.ros.image_relay import ImageRelay
from rgbd_detector_ros.ros.message_types import MESSAGE_TYPES
from rgbd_detector_ros.stream.worker import NewestOnlyWorker

_MASK_TOPICS = [f"~/{name}" for name in MASK_TOPICS]


class OverlayWorker:
    def __init__(self, node: Node) -> None:
        self._node = node
        names = [*_topics(PICTURES), *_MASK_TOPICS]
        self._topics = {name: node.resolve_topic_name(name) for name in names}
        self._relay = ImageRelay(node, names)
        self._worker = NewestOnlyWorker("drawing")
        # Programs read the masks, so those must not be skipped because drawing is slow.
        self._mask_worker = NewestOnlyWorker("masks")

    def close(self) -> None:
        self._relay.close()
        self._worker.stop()
        self._mask_worker.stop()

    def subscribed(self, pictures: Iterable[str]) -> set[str]:
        """The topics of these pictures that have a subscriber."""
        return self._with_subscribers(_topics(pictures))

    def submit(
        self,
        frame: Frame,
        found: Detections,
        header: Header,
        on_error: Callable[[Exception], None],
        pictures: Iterable[str] = PICTURES,
        priority: int = 0,
    ) -> None:
        if wanted := self.subscribed(pictures):
            draw = partial(self._draw, wanted, frame, found, header)
            self._worker.submit(draw, on_error, priority)

    def submit_masks(
        self,
        found: Detections,
        classes: Sequence[str],
        header: Header,
        on_error: Callable[[Exception], None],
    ) -> None:
        if wanted := self._with_subscribers(_MASK_TOPICS):
            publish = partial(self._publish_masks, wanted, found, classes, header)
            self._mask_worker.submit(publish, on_error)

    def _with_subscribers(self, names: Iterable[str]) -> set[str]:
        return {name for name in names if self._node.count_subscribers(self._topics[name])}

    def _publish_masks(
        self, wanted: set[str], found: Detections, classes: Sequence[str], header: Header
    ) -> None:
        for name, (pixels, encoding) in mask_images(found, classes).items():
            if (topic := f"~/{name}") in wanted:
                self._relay.publish(topic, image_message(pixels, encoding, header))

    def _draw(self, wanted: set[str], frame: Frame, found: Detections, header: Header) -> None:
        for name, draw in PICTURES.items():
            raw, compressed = f"~/{name}", f"~/{name}/compressed"
            if wanted & {raw, compressed} and (picture := draw(frame, found)) is not None:
                if compressed in wanted:
                    self._relay.publish(compressed, jpeg_message(MESSAGE_TYPES, picture, header))
                if raw in wanted:
                    self._relay.publish(raw, image_message(picture, "rgb8", header))


def _topics(pictures: Iterable[str]) -> list[str]:
    return [f"~/{name}{transport}" for name in pictures for transport in ("", "/compressed")]
