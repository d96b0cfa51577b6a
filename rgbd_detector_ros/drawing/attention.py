"""Where CMAC looked, in the manner of the paper's figures 1 and 4."""

from __future__ import annotations

import cv2
import numpy as np

from rgbd_detector_ros.drawing.overlay import caption
from rgbd_detector_ros.drawing.pen import Pen
from rgbd_detector_ros.inference.detections import Detections

_OBJECT, _PART, _CAPTION = (255, 40, 40), (40, 255, 40), (30, 30, 30)
_TEXT_ZOOM = 1.7  # panels are half size, and their text should not be


def draw_attention(rgb: np.ndarray, found: Detections) -> np.ndarray:
    """A picture of the input's size with a panel for each of the four strongest detections.

    A panel shows the object in red, its parts in green, and its context as a heat map.
    """
    height, width = rgb.shape[:2]
    panel_width, panel_height = (width + 1) // 2, (height + 1) // 2
    small = cv2.resize(rgb, (panel_width, panel_height), interpolation=cv2.INTER_AREA)
    scale = np.array([panel_width / width, panel_height / height])
    panels = [
        _panel(small, found, index, scale) if index < len(found) else small // 4
        for index in range(4)
    ]
    sheet = np.vstack([np.hstack(panels[:2]), np.hstack(panels[2:])])
    return np.ascontiguousarray(sheet[:height, :width])


def _panel(small: np.ndarray, found: Detections, index: int, scale: np.ndarray) -> np.ndarray:
    height, width = small.shape[:2]
    span = np.ceil(scale * found.context_size).astype(int).clip(min=(width, height))
    attention = cv2.resize(found.context[index], span.tolist(), interpolation=cv2.INTER_CUBIC)
    strength = (attention[:height, :width] / attention.max()).clip(0, 1)
    heat = cv2.applyColorMap((255 * strength).astype(np.uint8), cv2.COLORMAP_INFERNO)
    opacity = 0.4 + 0.35 * strength
    panel = cv2.blendLinear(small, cv2.cvtColor(heat, cv2.COLOR_BGR2RGB), 1 - opacity, opacity)

    pen = Pen(panel, _TEXT_ZOOM)
    for part in found.parts[index]:
        pen.box(part * np.tile(scale, 2), _PART)
    pen.box(found.boxes[index] * np.tile(scale, 2), _OBJECT)
    pen.label(caption(found, index), np.array([0, height]), _CAPTION)
    return panel
