"""Pixels as sensor_msgs/Image, and the images that label each pixel with its object or class."""

from __future__ import annotations

import array
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from rgbd_detector_ros.inference.detections import Detections

MASK_TOPICS = ("instances", "segmentation")


def raw_image_message(types: Any, pixels: np.ndarray, encoding: str, header: Any) -> Any:
    height, width = pixels.shape[:2]
    # rclpy checks any other sequence type byte by byte, which takes a tenth of a second.
    data = array.array("B", pixels.tobytes())
    layout = {"height": height, "width": width, "step": len(data) // height}
    return types.Image(header=header, encoding=encoding, data=data, **layout)


def mask_images(found: Detections, classes: Sequence[str]) -> dict[str, tuple[np.ndarray, str]]:
    """The pixels and the encoding for each of `MASK_TOPICS`.

    A class's id is its index in `classes`. Since 0 is a class, background is the largest value.
    """
    dtype, encoding = (np.uint8, "mono8") if len(classes) <= 255 else (np.uint16, "mono16")
    class_ids = np.array([np.iinfo(dtype).max, *map(classes.index, found.class_names)], dtype)
    instances = found.instances()
    return {"instances": (instances, "16UC1"), "segmentation": (class_ids[instances], encoding)}
