"""The object map, seen from above."""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import numpy as np

from rgbd_detector_ros.drawing.colours import class_colour
from rgbd_detector_ros.drawing.pen import Pen
from rgbd_detector_ros.mapping.object_map import Snapshot
from rgbd_detector_ros.mapping.objects import cuboids_of, level_axes

_SIDE, _MIN_SIDE, _MARGIN_M = 1280, 480, 0.5
_BACKGROUND, _GRID, _PATH = (32, 32, 32), (64, 64, 64), (220, 220, 220)
_CORNERS = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) / 2
_MAX_LABELS = 300  # more would hide each other


def draw_top_down(snapshot: Snapshot, path: Sequence[np.ndarray] = ()) -> np.ndarray:
    """RGB, with x to the right and y to the top. `path` holds the camera's positions."""
    objects = sorted(snapshot.objects, key=lambda mapped: -mapped.size[:2].prod())
    centres, axes, sizes = cuboids_of(objects)
    plane = level_axes(axes[0, :, 2] if objects else np.array([0, 0, 1]))[:, :2]
    outlines = (centres[:, None] + _CORNERS * sizes[:, None] @ axes.transpose(0, 2, 1)) @ plane
    track = np.reshape(path, (-1, 3)) @ plane
    shown = np.vstack([outlines.reshape(-1, 2), track]) if objects or len(path) else np.eye(2)
    low, high = shown.min(0) - _MARGIN_M, shown.max(0) + _MARGIN_M
    scale = _SIDE / (high - low).max()
    width, height = np.maximum(scale * (high - low), _MIN_SIDE).round().astype(int).tolist()

    def pixels(points: np.ndarray) -> np.ndarray:
        offsets = (points - (low + high) / 2) * (scale, -scale)
        return np.round(offsets + np.divide((width, height), 2)).astype(np.int32)

    picture = np.full((height, width, 3), _BACKGROUND, np.uint8)
    spacing = 10 ** max(0, math.ceil(math.log10(20 / scale)))
    first = np.floor((low + high) / 2 / spacing)
    for step in range(-math.ceil(_SIDE / scale / spacing), math.ceil(_SIDE / scale / spacing) + 1):
        column, row = pixels((first + step) * spacing).tolist()
        cv2.line(picture, (column, 0), (column, height), _GRID)
        cv2.line(picture, (0, row), (width, row), _GRID)
    if len(track):
        cv2.polylines(picture, [pixels(track)], False, _PATH, 1, cv2.LINE_AA)
        cv2.circle(picture, pixels(track[-1]).tolist(), 5, _PATH, -1, cv2.LINE_AA)
    colours, corners = [class_colour(mapped.class_name) for mapped in objects], pixels(outlines)
    for outline, colour in zip(corners, colours, strict=True):
        cv2.polylines(picture, [outline], True, colour, 2, cv2.LINE_AA)
    pen = Pen(picture, text_zoom=0.6, line_zoom=0.5)
    legend = f"{snapshot.frame_id}: {len(objects)} objects, {spacing} m grid"
    pen.label(legend, np.zeros(2), _GRID)
    for mapped, outline, colour in [*zip(objects, corners, colours, strict=True)][:_MAX_LABELS]:
        middle = np.tile(outline.mean(0), 2)
        pen.label(f"{mapped.class_name} {mapped.id}", middle, colour)
    return picture
