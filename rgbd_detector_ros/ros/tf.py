"""/tf and /tf_static."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable

from geometry_msgs.msg import Quaternion, TransformStamped
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from rgbd_detector_ros.frames.transforms import TransformBuffer, frame_name

_STATIC = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_MOVING = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)  # hears any publisher
_DISCOVERY_S = 1.0

_log = logging.getLogger(__name__)


class TransformListener:
    def __init__(self, node: Node, on_transforms: Callable[[], None] = lambda: None) -> None:
        self.buffer = TransformBuffer()
        self._node = node
        self._started = time.monotonic()
        self._broadcaster: Publisher | None = None

        def receive(message: TFMessage, static: bool) -> None:
            self.buffer.add(message.transforms, static)
            on_transforms()

        self._subscriptions = [
            node.create_subscription(TFMessage, "/tf", lambda m: receive(m, False), _MOVING),
            node.create_subscription(TFMessage, "/tf_static", lambda m: receive(m, True), _STATIC),
        ]

    def close(self) -> None:
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)
        if self._broadcaster is not None:
            self._node.destroy_publisher(self._broadcaster)

    def optical_frame(self, image_frame: str, name: str) -> str:
        """The frame with z along the line of sight. One that TF lacks is published, in its place.

        The first call may wait for TF, so it must not come from the executor's thread.
        """
        name = frame_name(name) or image_frame
        if image_frame and name != image_frame and name not in self.buffer.frames():
            time.sleep(max(0, self._started + _DISCOVERY_S - time.monotonic()))
            if name not in self.buffer.frames():
                self._attach(name, image_frame)
        return name

    def _attach(self, optical_frame: str, image_frame: str) -> None:
        link = TransformStamped(header=Header(frame_id=image_frame), child_frame_id=optical_frame)
        if "optical" not in image_frame:
            link.transform.rotation = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)  # REP 103
        self.buffer.add([link], static=True)
        _log.info("TF lacks %s, so it is published under %s", optical_frame, image_frame)
        if self._broadcaster is None:
            self._broadcaster = self._node.create_publisher(TFMessage, "/tf_static", _STATIC)
        self._broadcaster.publish(TFMessage(transforms=[link]))
