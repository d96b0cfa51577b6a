"""The camera's picture with each object's box, name, score and distance."""

from __future__ import annotations

import colorsys
import zlib

import numpy as np

from rgbd_detector_ros.drawing.pen import Colour, Pen
from rgbd_detector_ros.inference.detections import Detections


def draw_overlay(rgb: np.ndarray, found: Detections) -> np.ndarray:
    picture = rgb.copy()
    pen = Pen(picture)
    colours = [class_colour(name) for name in found.class_names]
    for box, colour in zip(found.boxes[::-1], colours[::-1], strict=True):
        pen.box(box, colour)
    for index, colour in enumerate(colours):
        pen.label(caption(found, index), found.boxes[index, :2], colour)
    return picture


def caption(found: Detections, index: int) -> str:
    track = f" #{found.ids[index]}" if found.ids else ""
    text = f"{found.class_names[index]}{track} {found.scores[index]:.0%}"
    distance = np.linalg.norm(found.positions[index])
    return f"{text} {distance:.1f} m" if np.isfinite(distance) else text


def class_colour(name: str) -> Colour:
    """A light colour that depends on the name alone, so it is the same for every model."""
    red, green, blue = colorsys.hsv_to_rgb(zlib.crc32(name.encode()) % 360 / 360, 0.6, 255)
    return round(red), round(green), round(blue)
