"""What the node publishes."""

from __future__ import annotations

from collections.abc import Sequence

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, LabelInfo

from rgbd_detector_ros.drawing.pictures import PICTURES
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.inference.detections import Detections
from rgbd_detector_ros.ros.bridge import image_message
from rgbd_detector_ros.ros.messages import detections_message, label_info_message

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Outputs:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._detections = node.create_publisher(Detection2DArray, "~/detections", 10)
        self._labels = node.create_publisher(LabelInfo, "~/label_info", LATCHED)
        self._pictures = {name: node.create_publisher(Image, f"~/{name}", 1) for name in PICTURES}

    def close(self) -> None:
        for publisher in (self._detections, self._labels, *self._pictures.values()):
            self._node.destroy_publisher(publisher)

    def publish_labels(self, classes: Sequence[str], threshold: float) -> None:
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._labels.publish(label_info_message(classes, threshold, header))

    def publish_detections(self, found: Detections, header: Header) -> None:
        self._detections.publish(detections_message(found, header))

    def publish_pictures(self, frame: Frame, found: Detections, header: Header) -> None:
        """Draws only those that somebody subscribes to."""
        for name, publisher in self._pictures.items():
            if publisher.get_subscription_count():
                picture = PICTURES[name](frame, found)
                if picture is not None:
                    publisher.publish(image_message(picture, "rgb8", header))
