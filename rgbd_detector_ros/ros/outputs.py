"""What the node publishes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, Detection3DArray, LabelInfo
from visualization_msgs.msg import MarkerArray

from rgbd_detector_ros.messages import vision
from rgbd_detector_ros.messages.diagnostics import diagnostics_message
from rgbd_detector_ros.messages.markers import markers_message, no_markers
from rgbd_detector_ros.ros.message_types import MESSAGE_TYPES
from rgbd_detector_ros.ros.overlays import OverlayWorker
from rgbd_detector_ros.ros.topics import private_name
from rgbd_detector_ros.stream.target_frame import Stamped

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_Topics = dict[str, tuple[type, QoSProfile | int]]
_CAMERA_TOPICS: _Topics = {
    "detections": (Detection2DArray, 10),
    "detections_3d": (Detection3DArray, 10),
    "tracks": (Detection2DArray, 10),
    "tracks_3d": (Detection3DArray, 10),
    "markers": (MarkerArray, 1),
}
_NODE_TOPICS: _Topics = {
    "~/label_info": (LabelInfo, LATCHED),
    "/diagnostics": (DiagnosticArray, 20),
}
MAP_TOPICS: _Topics = {
    "~/objects": (Detection3DArray, LATCHED),
    "~/objects/markers": (MarkerArray, LATCHED),
}


def topics(cameras: Sequence[str]) -> _Topics:
    """The type and QoS of each topic, but for the map's and those that the relay publishes."""
    return _NODE_TOPICS | {
        private_name(camera, name): details
        for camera in cameras
        for name, details in _CAMERA_TOPICS.items()
    }


def header_of(result: Stamped) -> Header:
    return Header(stamp=result.stamp, frame_id=result.frame_id)


class Outputs:
    """3D output, masks and pictures are made only while somebody subscribes to them."""

    def __init__(self, node: Node, cameras: Sequence[str]) -> None:
        self._node = node
        self.overlays = OverlayWorker(node, cameras)
        self._publishers = {
            topic: node.create_publisher(message_type, topic, qos)
            for topic, (message_type, qos) in topics(cameras).items()
        }

    def close(self) -> None:
        self.overlays.close()
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def publish_labels(self, classes: Sequence[str], threshold: float) -> None:
        header = Header(stamp=self._node.get_clock().now().to_msg())
        message = vision.label_info_message(MESSAGE_TYPES, classes, threshold, header)
        self._publishers["~/label_info"].publish(message)

    def publish_diagnostics(
        self, camera: str, status: tuple[int, str, Mapping[str, str]], hardware: str
    ) -> None:
        name = f"{self._node.get_fully_qualified_name()}/{camera}".rstrip("/")
        now = self._node.get_clock().now().to_msg()
        message = diagnostics_message(MESSAGE_TYPES, name, hardware, status, now)
        self._publishers["/diagnostics"].publish(message)

    def tracks_wanted(self, camera: str) -> bool:
        """Whether anything that follows the tracks through every frame has a subscriber."""
        return any(
            self._if_subscribed(camera, name) for name in ("tracks", "tracks_3d", "markers")
        ) or bool(self.overlays.subscribed(["overlay"], camera))

    def publish_2d(self, camera: str, name: str, result: Stamped) -> None:
        self._publishers[private_name(camera, name)].publish(
            vision.detections_message(MESSAGE_TYPES, result.detections, header_of(result))
        )

    def publish_3d(self, camera: str, name: str, result: Stamped) -> None:
        if publisher := self._if_subscribed(camera, name):
            publisher.publish(
                vision.detections_3d_message(MESSAGE_TYPES, result.detections, header_of(result))
            )

    def publish_markers(self, camera: str, result: Stamped, lifetime: float) -> None:
        if publisher := self._if_subscribed(camera, "markers"):
            publisher.publish(
                markers_message(MESSAGE_TYPES, result.detections, header_of(result), lifetime)
            )

    def delete_markers(self, camera: str) -> None:
        self._publishers[private_name(camera, "markers")].publish(no_markers(MESSAGE_TYPES))

    def _if_subscribed(self, camera: str, name: str) -> Publisher | None:
        publisher = self._publishers[private_name(camera, name)]
        return publisher if publisher.get_subscription_count() else None
