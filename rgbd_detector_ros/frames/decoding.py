"""Pixels from sensor_msgs/Image and CompressedImage, from a topic or a recording."""

from __future__ import annotations

import logging
from functools import cache
from typing import Any, Protocol, runtime_checkable

import cv2
import numpy as np

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.frames.camera import MILLIMETRES
from rgbd_detector_ros.frames.compressed import (
    CompressedMessage,
    decompress_colour,
    decompress_depth,
)
from rgbd_detector_ros.frames.frame import check_size, holds_millimetres

# Channels, and the conversion to RGB. OpenCV names a Bayer pattern by its second row.
_COLOUR_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "8UC3": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "8UC4": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "8UC1": (1, cv2.COLOR_GRAY2RGB),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
}
_DEPTH_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}


@runtime_checkable
class ImageMessage(Protocol):
    width: int
    height: int
    encoding: str
    is_bigendian: int
    step: int
    data: Any


def decode_colour(message: ImageMessage | CompressedMessage) -> np.ndarray:
    """uint8 HxWx3 RGB."""
    if isinstance(message, ImageMessage):
        encoding = message.encoding
        pixels = _pixels(message, "u1", _colour_layout(encoding)[0])
    else:
        pixels, encoding = decompress_colour(message)
    channels, conversion = _colour_layout(encoding)
    if channels == 2 and pixels.shape[1] % 2:
        raise InputError(f"{encoding} needs an even width, not {pixels.shape[1]}; use rgb8")
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def decode_depth(message: ImageMessage | CompressedMessage) -> np.ndarray:
    """float32 HxW metres."""
    if not isinstance(message, ImageMessage):
        return depth_in_metres(decompress_depth(message))
    if message.encoding not in _DEPTH_ENCODINGS:
        raise InputError(
            f"encoding {message.encoding!r} holds no distances; "
            f"publish {', '.join(_DEPTH_ENCODINGS)}, raw or as compressedDepth"
        )
    return depth_in_metres(_pixels(message, _DEPTH_ENCODINGS[message.encoding], 1)[..., 0])


def depth_in_metres(stored: np.ndarray, units_per_metre: float = MILLIMETRES) -> np.ndarray:
    """Convert 16-bit depth in the given units, or float depth in metres or millimetres."""
    if stored.ndim != 2 or stored.itemsize == 1:
        raise InputError("8-bit or coloured depth holds no distances; save it as a 16-bit PNG")
    if stored.dtype.kind != "f":
        depth = np.divide(stored, units_per_metre, dtype=np.float32)
        if stored.max() >= 0xFFFF:
            depth[stored == 0xFFFF] = 0
    elif holds_millimetres(depth := stored.astype(np.float32)):
        _report_millimetres_once()
        depth /= MILLIMETRES
    return depth


@cache
def _report_millimetres_once() -> None:
    logging.getLogger(__name__).warning("float depth is too far to be metres: read as millimetres")


def _colour_layout(encoding: str) -> tuple[int, int | None]:
    if encoding not in _COLOUR_ENCODINGS:
        raise InputError(
            f"encoding {encoding!r} cannot be read as colour; "
            f"publish one of {', '.join(_COLOUR_ENCODINGS)}"
        )
    return _COLOUR_ENCODINGS[encoding]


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
