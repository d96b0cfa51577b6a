"""Which of a recording's topics are the camera's."""

from __future__ import annotations

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from rgbd_detector_ros.bags.recording import Recording
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.frames.topic_names import (
    camera_info_beside,
    depth_for,
    is_infrared,
    raw_topic,
)

_IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_DEPTH = re.compile("16UC1|mono16|32FC1|compressedDepth")
VIEWER_STREAM = re.compile(r"(/device_\d+/sensor_\d+/\w+)/image/data")
"""The RealSense Viewer's name for an image topic."""


class Streams(NamedTuple):
    rgb: str
    depth: str | None


def find_streams(recording: Recording, rgb: str | None = None, depth: str | None = None) -> Streams:
    """The named topics, and for those that are not named the only camera's."""
    images = [t for t, kind in recording.kinds.items() if kind in _IMAGES and recording.counts[t]]
    listed = ", ".join(sorted(images)) or "none"
    rgb, depth = (_named(each, images, listed) for each in (rgb, depth))
    seen = [each for each in images if "/rgbd_detector/" not in each and not is_infrared(each)]
    depths = [each for each in seen if _holds_depth(recording, each)]
    if rgb is None:
        # A camera's raw, rectified and compressed topics share a folder.
        cameras: dict[PurePosixPath, str] = {}
        for topic in sorted(
            set(seen) - set(depths),
            key=lambda each: (each != raw_topic(each), "mono" in each, each),
        ):
            cameras.setdefault(PurePosixPath(raw_topic(topic)).parent, topic)
        if not cameras:
            raise InputError(f"no colour topic; name one with --rgb-topic. Image topics: {listed}")
        if len(cameras) > 1:
            raise InputError(
                f"several cameras; choose with --rgb-topic: {', '.join(cameras.values())}"
            )
        (rgb,) = cameras.values()
    return Streams(rgb, depth or depth_for(rgb, depths))


def info_topic(image_topic: str) -> str:
    viewer = VIEWER_STREAM.fullmatch(image_topic)
    return f"{viewer[1]}/info/camera_info" if viewer else camera_info_beside(image_topic)


def _named(topic: str | None, images: list[str], listed: str) -> str | None:
    if topic is None:
        return None
    for each in images:
        if each.strip("/") == topic.strip("/ "):
            return each
    raise InputError(f"no images on {topic}; choose from {listed}")


def _holds_depth(recording: Recording, topic: str) -> bool:
    first = recording.first(topic)
    encoding = getattr(first, "encoding", None) or getattr(first, "format", "")
    return bool(_DEPTH.search(encoding)) or "depth" in raw_topic(topic).lower().split("/")[-2:]
