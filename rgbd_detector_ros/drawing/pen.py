"""Boxes and labels, sized to the picture that they are drawn on."""

from __future__ import annotations

import cv2
import numpy as np

Colour = tuple[int, int, int]

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_MIN_FONT_SCALE = 0.36  # smaller strokes run together


class Pen:
    def __init__(self, picture: np.ndarray, text_zoom: float = 1) -> None:
        self._picture = picture
        size = max(picture.shape[:2]) / 640
        self._font_scale = max(_MIN_FONT_SCALE, 0.46 * text_zoom * size)
        self._stroke = max(1, round(text_zoom * size))
        self._line = max(1, round(2 * size))
        self._labels: list[tuple[int, int, int, int]] = []

    def box(self, box: np.ndarray, colour: Colour) -> None:
        left, top, right, bottom = (round(float(side)) for side in box)
        cv2.rectangle(self._picture, (left, top), (right - 1, bottom - 1), colour, self._line)

    def arrow(self, start: np.ndarray, end: np.ndarray, colour: Colour) -> None:
        tip = min(0.5, 7 * self._line / max(1.0, float(np.linalg.norm(end - start))))
        tail, head = (each.round().astype(int).tolist() for each in (start, end))
        cv2.arrowedLine(self._picture, tail, head, colour, self._line, cv2.LINE_AA, tipLength=tip)

    def label(self, text: str, corner: np.ndarray, colour: Colour) -> None:
        """Write above the corner, or as near as the picture's edges and earlier labels allow."""
        (width, ascent), descent = cv2.getTextSize(text, _FONT, self._font_scale, self._stroke)
        margin = 2 * self._stroke
        width, height = width + 2 * margin, ascent + descent + margin
        left = max(0, min(int(corner[0]), self._picture.shape[1] - width))
        top = self._free_row(left, max(0, int(corner[1]) - height), width, height)
        self._labels.append((left, top, left + width, top + height))
        cv2.rectangle(
            self._picture, (left, top), (left + width, top + height - 1), colour, cv2.FILLED
        )
        ink = (0, 0, 0) if np.dot(colour, (0.299, 0.587, 0.114)) > 128 else (255, 255, 255)
        origin = (left + margin, top + margin + ascent)
        cv2.putText(
            self._picture, text, origin, _FONT, self._font_scale, ink, self._stroke, cv2.LINE_AA
        )

    def _free_row(self, left: int, top: int, width: int, height: int) -> int:
        beside = [each for each in self._labels if each[0] < left + width and left < each[2]]
        rows = [top, *(each[3] for each in beside), *(each[1] - height for each in beside)]
        free = [
            row
            for row in rows
            if 0 <= row <= self._picture.shape[0] - height
            and not any(each[1] < row + height and row < each[3] for each in beside)
        ]
        return min(free, key=lambda row: abs(row - top), default=top)
