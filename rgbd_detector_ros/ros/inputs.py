"""The subscriptions that feed a camera's stream."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node

from rgbd_detector_ros.frames import assembly
from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.ros.subscription import MatchedSubscription
from rgbd_detector_ros.ros.topics import (
    InputTopics,
    describe_camera_topics,
    image_sources,
    info_sources,
)
from rgbd_detector_ros.stream.camera_stream import CameraStream
from rgbd_detector_ros.stream.receiver import ImagePair
from rgbd_detector_ros.stream.settings import Settings


def load_calibration(topics: InputTopics, settings: Settings) -> Camera | None:
    if not settings.camera_file:
        return None
    return assembly.load_calibration(settings.camera_file, topics.resolve("rgb/image"))


class CameraInputs:
    """Calls `on_pair` on the executor's thread, which should hand the pair to a worker."""

    def __init__(
        self,
        node: Node,
        stream: CameraStream,
        on_pair: Callable[[ImagePair], None],
        topics: InputTopics | None = None,
    ) -> None:
        topics = topics or InputTopics(node)
        self._node = node
        self._stream = stream
        self._on_pair = on_pair
        self._subscriptions: dict[str, MatchedSubscription] = {}
        # The executor serves subscriptions in this order, so colour finds its partners there.
        for name in ("depth", "rgb") if stream.settings.use_depth else ("rgb",):
            info = f"{name}_info"
            self._subscriptions[info] = MatchedSubscription(
                node, info_sources(topics, name), partial(self._receive, info), latched=True
            )
            sources = image_sources(topics, name, stream.settings.image_transport)
            self._subscriptions[name] = MatchedSubscription(
                node, sources, partial(self._receive, name)
            )
        self._update_topics()

    def close(self) -> None:
        for subscription in self._subscriptions.values():
            subscription.close()

    def check(self) -> None:
        """Call this several times a second."""
        for subscription in self._subscriptions.values():
            subscription.rematch()
        self._update_topics()
        receiver = self._stream.receiver
        for pair in receiver.poll():
            self._on_pair(pair)
        if cause := receiver.why_silent():
            self._stream.health.fail(f"{cause}. {describe_camera_topics(self._node)}")

    def _update_topics(self) -> None:
        monitor, subscriptions = self._stream.receiver.monitor, self._subscriptions.items()
        monitor.topics.update({name: subscription.topic for name, subscription in subscriptions})
        monitor.advertised = {
            name for name, subscription in subscriptions if subscription.has_publisher
        }

    def _receive(self, name: str, message: Any) -> None:
        for pair in self._stream.receiver.receive(name, message):
            self._on_pair(pair)
