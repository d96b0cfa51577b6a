"""Pixels from sensor_msgs/Image, whether it came from a topic or a recording."""

from __future__ import annotations

import logging
from collections.abc import Collection
from functools import cache
from typing import Any, Protocol

import cv2
import numpy as np

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.frames.camera import MILLIMETRES
from rgbd_detector_ros.frames.frame import check_size, holds_millimetres

# Channels, and the conversion to RGB. OpenCV names a Bayer pattern by its second row.
_COLOUR_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "8UC3": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
}
_DEPTH_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}


class ImageMessage(Protocol):
    width: int
    height: int
    encoding: str
    is_bigendian: int
    step: int
    data: Any


def decode_colour(message: ImageMessage) -> np.ndarray:
    """uint8 HxWx3 RGB."""
    _check_encoding(message, _COLOUR_ENCODINGS)
    channels, conversion = _COLOUR_ENCODINGS[message.encoding]
    if channels == 2 and message.width % 2:
        raise InputError(f"{message.encoding} needs an even width, not {message.width}; use rgb8")
    pixels = _pixels(message, "u1", channels)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def decode_depth(message: ImageMessage) -> np.ndarray:
    """float32 HxW metres."""
    _check_encoding(message, _DEPTH_ENCODINGS)
    return depth_in_metres(_pixels(message, _DEPTH_ENCODINGS[message.encoding], 1)[..., 0])


def depth_in_metres(stored: np.ndarray, units_per_metre: float = MILLIMETRES) -> np.ndarray:
    """Convert 16-bit depth in the given units, or float depth in metres or millimetres."""
    if stored.ndim != 2 or stored.itemsize == 1:
        raise InputError("8-bit or coloured depth holds no distances; save it as a 16-bit PNG")
    depth = stored.astype(np.float32)
    if stored.dtype.kind != "f":
        depth[stored == 0xFFFF] = 0
        depth /= units_per_metre
    elif holds_millimetres(depth):
        _report_millimetres_once()
        depth /= MILLIMETRES
    return depth


@cache
def _report_millimetres_once() -> None:
    logging.getLogger(__name__).warning("float depth is too far to be metres: read as millimetres")


def _check_encoding(message: ImageMessage, known: Collection[str]) -> None:
    if message.encoding not in known:
        raise InputError(
            f"encoding {message.encoding!r} cannot be read here; publish one of {', '.join(known)}"
        )


def _pixels(message: ImageMessage, element: str, channels: int) -> np.ndarray:
    """A view of the message's bytes, without the padding of its rows."""
    width, height, step = message.width, message.height, message.step
    check_size(width, height)
    dtype = np.dtype((">" if message.is_bigendian else "<") + element)
    pixel = channels * dtype.itemsize
    if step < width * pixel or len(message.data) < step * height:
        raise InputError(
            f"{len(message.data)} bytes with step {step} cannot hold {width}x{height} "
            f"{message.encoding}; the publisher must set step and send step * height bytes"
        )
    strides = (step, pixel, dtype.itemsize)
    return np.ndarray((height, width, channels), dtype, message.data, strides=strides)
