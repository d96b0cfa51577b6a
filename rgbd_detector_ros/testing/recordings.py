"""Writes bags from frames, for benchmarks and tests."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from rgbd_detector_ros.bags.types import RecordedTypes, typestore
from rgbd_detector_ros.frames.camera import MILLIMETRES, Camera
from rgbd_detector_ros.messages.images import raw_image_message

MESSAGE_TYPES = RecordedTypes()

Message = tuple[str, Any]
"""A topic and a message."""


def recorded_frame(
    rgb: np.ndarray, depth: np.ndarray, camera: Camera, stamp: float, name: str = "/camera"
) -> Iterator[Message]:
    """The CameraInfo, colour image and registered depth image of one frame."""
    sec, nanosec = divmod(round(stamp * 1e9), 10**9)
    header = MESSAGE_TYPES.Header(
        stamp=MESSAGE_TYPES.Time(sec=sec, nanosec=nanosec), frame_id="optical"
    )
    fx, fy, cx, cy = camera.intrinsics
    k = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1], float)
    info = MESSAGE_TYPES.CameraInfo(header=header, width=camera.width, height=camera.height, k=k)
    yield f"{name}/color/camera_info", info
    millimetres = np.round(MILLIMETRES * depth).astype(np.uint16)
    for stream, encoding, pixels in (("color", "rgb8", rgb), ("depth", "16UC1", millimetres)):
        yield (
            f"{name}/{stream}/image_raw",
            raw_image_message(MESSAGE_TYPES, pixels, encoding, header),
        )


def write_bag(
    folder: Path, messages: Iterable[Message], storage: str = "mcap", compression: str = ""
) -> None:
    """Messages are recorded at their stamps. `compression` is file, message or storage."""
    writer = Writer(folder, version=8, storage_plugin=StoragePlugin[storage.upper()])
    if compression:
        writer.set_compression(CompressionMode[compression.upper()], CompressionFormat.ZSTD)
    connections, time = {}, 0
    with writer:
        for topic, message in messages:
            message_type = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(
                    topic, message_type, typestore=typestore()
                )
            stamp = getattr(message, "header", MESSAGE_TYPES.Header()).stamp
            time = max(time + 1, stamp.sec * 10**9 + stamp.nanosec)
            writer.write(connections[topic], time, typestore().serialize_cdr(message, message_type))
