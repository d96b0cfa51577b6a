"""Feeds a transform buffer from `tf` and `tf_static`, global or in the node's namespace."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Sequence
from functools import partial

from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from tf2_msgs.msg import TFMessage

from rgbd_detector_ros.frames.transforms import TransformBuffer
from rgbd_detector_ros.messages.transforms import static_links_message
from rgbd_detector_ros.ros.message_types import MESSAGE_TYPES
from rgbd_detector_ros.stream.optical_frame import StaticLink

_STATIC = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_MOVING = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)  # matches any publisher


def object_frame_prefix(node: Node) -> str:
    """The start of the map's objects' TF frames. All namespaces share one set of frames."""
    return f"{node.get_namespace()}/object_".lstrip("/")


class TransformListener:
    def __init__(self, node: Node, on_transforms: Callable[[], None] = lambda: None) -> None:
        self.buffer = TransformBuffer()
        self._node = node
        self.topic = "/tf"
        """Where the robot's TF is."""
        self.skips_objects = False
        """Set once the map's frames are published: they come back, and would be kept for good."""
        self._links: dict[str, StaticLink] = {}
        self._broadcasting = threading.Lock()
        self._broadcasters: dict[str, Publisher] = {}
        self._last_broadcast: tuple[str, Sequence[StaticLink]] = ("", [])
        own_frame = re.compile(rf"{object_frame_prefix(node)}\d+")

        def receive(prefix: str, static: bool, message: TFMessage) -> None:
            if not prefix:
                self.topic = "tf"
            links = message.transforms
            if self.skips_objects:
                links = [link for link in links if not own_frame.fullmatch(link.child_frame_id)]
            self.buffer.add(links, static)
            on_transforms()

        # Robots that share a network often publish TF in their own namespace.
        is_namespaced = node.resolve_topic_name("tf") != node.resolve_topic_name("/tf")
        self._subscriptions = [
            node.create_subscription(
                TFMessage, prefix + name, partial(receive, prefix, static), qos
            )
            for prefix in (("/", "") if is_namespaced else ("/",))
            for name, static, qos in (("tf", False, _MOVING), ("tf_static", True, _STATIC))
        ]

    def close(self) -> None:
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)
        for publisher in self._broadcasters.values():
            self._node.destroy_publisher(publisher)

    def broadcast(self, links: Sequence[StaticLink]) -> None:
        """Publish these links, with all earlier ones, where the robot's TF is, if one is new."""
        with self._broadcasting:
            self._links.update({link.child: link for link in links})
            topic, links = f"{self.topic}_static", [*self._links.values()]
            if not links or (topic, links) == self._last_broadcast:
                return
            self._last_broadcast = topic, links
            if topic not in self._broadcasters:
                self._broadcasters[topic] = self._node.create_publisher(TFMessage, topic, _STATIC)
            self._broadcasters[topic].publish(static_links_message(MESSAGE_TYPES, links))
