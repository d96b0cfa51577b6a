"""Every picture that the node publishes and the command line saves, by name."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rgbd_detector_ros.drawing.attention import draw_attention
from rgbd_detector_ros.drawing.overlay import draw_overlay
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.geometry.hha import encode_hha
from rgbd_detector_ros.inference.detections import Detections


def _draw_hha(frame: Frame, found: Detections) -> np.ndarray | None:
    if frame.depth is None or frame.camera is None or found.ground is None:
        return None
    return encode_hha(frame.depth, frame.camera, found.ground.up, found.ground.camera_height)


PICTURES: dict[str, Callable[[Frame, Detections], np.ndarray | None]] = {
    "overlay": lambda frame, found: draw_overlay(frame.rgb, found),
    "attention": lambda frame, found: draw_attention(frame.rgb, found),
    "hha": _draw_hha,
}
