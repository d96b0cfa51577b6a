"""Subscribes through message_filters and publishes through cv_bridge, where they are installed.

Decoding and pairing never use them; docs/node.md gives the reason.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from rgbd_detector_ros.messages.images import raw_image_message
from rgbd_detector_ros.ros.message_types import MESSAGE_TYPES

try:
    import message_filters
except ImportError:
    message_filters = None
try:
    import cv_bridge
except ImportError:
    cv_bridge = None


def subscribe(
    node: Node, message_type: type, topic: str, callback: Callable[[Any], None], qos: QoSProfile
) -> Subscription:
    if message_filters is None:
        return node.create_subscription(message_type, topic, callback, qos)
    subscriber = message_filters.Subscriber(node, message_type, topic, qos_profile=qos)
    subscriber.registerCallback(callback)
    return subscriber.sub


def image_message(pixels: np.ndarray, encoding: str, header: Header) -> Image:
    if cv_bridge is not None:
        return cv_bridge.CvBridge().cv2_to_imgmsg(pixels, encoding, header)
    return raw_image_message(MESSAGE_TYPES, pixels, encoding, header)
