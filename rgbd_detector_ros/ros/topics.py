"""The topics on which a camera's images and CameraInfo may be published."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from rgbd_detector_ros.frames.topic_names import camera_info_beside, raw_topic
from rgbd_detector_ros.ros.subscription import Source

_IMAGE_TYPES = {"sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"}
_OTHER_IMAGE_TYPE = re.compile("RGBD|theora|ffmpeg|CompressedVideo")
_TRANSPORTS = {"rgb": ("compressed", "zstd"), "depth": ("compressedDepth", "zstd", "compressed")}


def private_name(camera: str, name: str) -> str:
    """`~/name`, or `~/camera/name` for one of several cameras."""
    return posixpath.join("~", camera, name)


class InputTopics:
    """Resolves names such as `rgb/image`, which for one of several cameras is `NAME/rgb/image`."""

    def __init__(
        self, node: Node, camera: str = "", named: Mapping[str, str] | None = None
    ) -> None:
        self._node, self._camera, self._named = node, camera, named or {}

    def resolve(self, name: str) -> str:
        return self._node.resolve_topic_name(
            self._named.get(name) or posixpath.join(self._camera, name)
        )

    def is_default(self, name: str) -> bool:
        """Whether the topic has been neither named nor remapped."""
        default = posixpath.join(self._camera, name)
        return self.resolve(name) == self._node.resolve_topic_name(default, only_expand=True)


def image_sources(topics: InputTopics, stream: str, transport: str) -> list[Source]:
    """The preferred transport first. A topic that names its transport is the only choice."""
    topic = topics.resolve(f"{stream}/image")
    if topic != raw_topic(topic):
        return [(topic, CompressedImage)]
    raw: list[Source] = [(topic, Image), (topic, CompressedImage)]
    compressed: list[Source] = [
        (f"{topic}/{name}", CompressedImage) for name in _TRANSPORTS[stream]
    ]
    if transport == "raw":
        return raw + compressed
    # Depth's plain `compressed` is JPEG unless the driver was set up otherwise.
    return compressed[:1] + raw + compressed[1:]


def info_sources(topics: InputTopics, stream: str) -> list[Source]:
    """The remapped CameraInfo topic, or else the one beside the image."""
    name = f"{stream}/camera_info"
    topic = topics.resolve(name)
    if topics.is_default(name):
        beside = camera_info_beside(topics.resolve(f"{stream}/image"))
        return [(beside, CameraInfo), (topic, CameraInfo)]
    return [(topic, CameraInfo)]


def camera_topics(node: Node) -> list[str]:
    """The image topics that have a publisher other than a detector."""
    return [
        topic
        for topic, type_names in node.get_topic_names_and_types()
        if _IMAGE_TYPES.intersection(type_names)
        and any(
            not publisher.node_name.startswith(("rgbd_detector", node.get_name()))
            for publisher in node.get_publishers_info_by_topic(topic)
        )
    ]


def describe_camera_topics(node: Node) -> str:
    """A sentence for when no images arrive."""
    text = f"Image topics: {', '.join(camera_topics(node)) or 'none'}"
    for topic, type_names in node.get_topic_names_and_types():
        for name in filter(_OTHER_IMAGE_TYPE.search, type_names):
            text += f". {topic} is a {name}, which cannot be read: use the driver's Image topics"
    return text
