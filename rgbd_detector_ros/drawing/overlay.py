"""The camera's picture with each object's mask, box, name, score and distance."""

from __future__ import annotations

import numpy as np

from rgbd_detector_ros.drawing.colours import box_colours, class_colour
from rgbd_detector_ros.drawing.masks import draw_masks
from rgbd_detector_ros.drawing.pen import Pen
from rgbd_detector_ros.inference.detections import Detections

__all__ = ["caption", "class_colour", "draw_overlay"]


def draw_overlay(rgb: np.ndarray, found: Detections) -> np.ndarray:
    picture = rgb.copy()
    captions = [caption(found, index) for index in range(len(found))]
    colours = box_colours(found.class_names, found.boxes)
    has_masks = found.box_masks.shape[1] > 1  # a mask of one cell only repeats its box
    if has_masks:
        masks = [found.mask_in_box(index) for index in range(len(found))]
        draw_masks(picture, masks, found.scores, colours)
    # Thick boxes would hide the outlines.
    Pen(picture, line_zoom=0.5 if has_masks else 1).labelled_boxes(found.boxes, captions, colours)
    return picture


def caption(found: Detections, index: int) -> str:
    track = f" #{found.ids[index]}" if found.ids else ""
    text = f"{found.class_names[index]}{track} {found.scores[index]:.0%}"
    distance = np.linalg.norm(found.positions[index])
    return f"{text} {distance:.1f} m" if np.isfinite(distance) else text
