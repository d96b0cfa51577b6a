"""What the names of image topics say."""

from __future__ import annotations

import re
from collections.abc import Iterable
from posixpath import commonpath


def raw_topic(topic: str) -> str:
    return re.sub("/compressed(Depth)?$", "", topic)


def camera_info_beside(topic: str) -> str:
    return re.sub("[^/]*$", "camera_info", raw_topic(topic), count=1)


def is_rectified(topic: str) -> bool:
    return "rect" in re.split("[/_]", topic)


def is_infrared(topic: str) -> bool:
    return bool(re.search(r"[/_](ir(\b|_)|infra)", topic.lower()))


def depth_for(rgb: str, depths: Iterable[str]) -> str | None:
    """That of the same camera; of its variants, the registered and then the uncompressed one."""

    def suitability(depth: str) -> tuple[int, bool, bool, bool]:
        shared = len(commonpath([f"/{depth}", f"/{rgb}"]))
        registered = bool(re.search("aligned_depth_to_color|registered|to_rgb", depth))
        return shared, registered, depth == raw_topic(depth), depth.endswith("Depth")

    return max(sorted(depths), key=suitability, default=None)
