"""Boxes, arrows and labels, sized to the picture that they are drawn on."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from rgbd_detector_ros.drawing.colours import Colour
from rgbd_detector_ros.drawing.placement import place_label
from rgbd_detector_ros.drawing.text import text_mask

_FONT_SIZE, _MIN_FONT_SIZE = 13, 10  # pixels; the first for a picture 640 wide
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)


class Pen:
    """Draws on `picture` in place. Labels avoid the boxes and labels drawn before them."""

    def __init__(self, picture: np.ndarray, text_zoom: float = 1, line_zoom: float = 1) -> None:
        self._picture = picture
        scale = max(picture.shape[:2]) / 640
        self._font_size = max(_MIN_FONT_SIZE, round(_FONT_SIZE * text_zoom * scale))
        self._line = max(1, round(2 * line_zoom * scale))
        self._boxes = np.zeros((0, 4))
        self._labels = np.zeros((0, 4))

    def labelled_boxes(
        self, boxes: np.ndarray, texts: Sequence[str], colours: Sequence[Colour]
    ) -> None:
        """Small boxes are drawn on top, and their labels get the first choice of place."""
        small_first = np.argsort((boxes[:, 2:] - boxes[:, :2]).prod(1), kind="stable")
        for index in small_first[::-1]:
            self.box(boxes[index], colours[index])
        for index in small_first:
            self.label(texts[index], boxes[index], colours[index])

    def box(self, box: np.ndarray, colour: Colour) -> None:
        left, top, right, bottom = (round(float(side)) for side in box)
        cv2.rectangle(self._picture, (left, top), (right - 1, bottom - 1), colour, self._line)
        self._boxes = np.vstack([self._boxes, box])

    def arrow(self, start: np.ndarray, end: np.ndarray, colour: Colour) -> None:
        tip = min(0.5, 7 * self._line / max(1.0, float(np.linalg.norm(end - start))))
        tail, head = (point.round().astype(int).tolist() for point in (start, end))
        cv2.arrowedLine(self._picture, tail, head, colour, self._line, cv2.LINE_AA, tipLength=tip)

    def label(self, text: str, anchor: np.ndarray, colour: Colour) -> None:
        """Write on a coloured background, next to a box or a point."""
        margin = self._font_size // 5
        mask = cv2.copyMakeBorder(
            text_mask(text, self._font_size), 0, 0, margin, margin, cv2.BORDER_CONSTANT, value=0
        )
        rows, columns = self._picture.shape[:2]
        mask = mask[:rows, :columns]
        box = np.resize(anchor, 4)
        place = place_label(mask.shape[::-1], box, self._boxes, self._labels, (columns, rows))
        self._labels = np.vstack([self._labels, place])

        ink = _BLACK if np.dot(colour, (0.299, 0.587, 0.114)) > 128 else _WHITE
        shades = np.linspace(colour, ink, 256).round().astype(np.uint8)
        left, top, right, bottom = place
        self._picture[top:bottom, left:right] = np.take(shades, np.asarray(mask, np.uint8), axis=0)
        if len(anchor) == 4:
            self._leader_line(place, box, colour)

    def _leader_line(self, label: np.ndarray, box: np.ndarray, colour: Colour) -> None:
        """Join a label to its box by their nearest points, where the two do not touch."""
        on_box = ((label[:2] + label[2:]) / 2).clip(box[:2], box[2:])
        on_label = on_box.clip(label[:2], label[2:])
        if np.abs(on_box - on_label).max() > self._line:
            start, end = (point.round().astype(int).tolist() for point in (on_label, on_box))
            cv2.line(self._picture, start, end, colour, max(1, self._line // 2), cv2.LINE_AA)
