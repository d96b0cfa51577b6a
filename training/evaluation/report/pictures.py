"""A mistake drawn on its frame, small enough to go inside the page."""

from __future__ import annotations

from base64 import b64encode

import cv2
import numpy as np

from rgbd_detector_ros.drawing.pen import Pen
from rgbd_detector_training.data.dataset import Sample
from rgbd_detector_training.data.drawing import draw_rles
from rgbd_detector_training.data.segmentation import usable_rle
from rgbd_detector_training.evaluation.report.mistakes import Box

LABELLED, DETECTED = (0, 200, 255), (255, 150, 0)
_SIDE, _JPEG_QUALITY = 440, 75


def picture_uri(sample: Sample, label: Box | None, detection: Box | None) -> str:
    """A JPEG as a data URI. The class names are in the caption."""
    rgb = sample.frame().rgb
    zoom = _SIDE / max(rgb.shape[:2])
    height, width = (max(1, round(zoom * side)) for side in rgb.shape[:2])
    picture = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)
    if label and sample.segmentations:
        given = sample.segmentations[np.abs(sample.boxes - label.corners).sum(1).argmin()]
        draw_rles(
            picture, [usable_rle(given, (rgb.shape[1], rgb.shape[0]), sample.rgb)], [LABELLED]
        )
    pen = Pen(picture, text_zoom=1.8)
    for box, colour in ((label, LABELLED), (detection, DETECTED)):
        if box:
            corners = np.clip(zoom * box.corners, 2, [width - 2, height - 2] * 2)
            # A single line is too thin to see in a JPEG of this size.
            for outset in np.outer(range(3), (-1, -1, 1, 1)):
                pen.box(corners + outset, colour)
    if detection:
        pen.label(f"{detection.score:.2f}", zoom * detection.corners[:2] - 2, DETECTED)
    elif label:
        pen.label("missed", zoom * label.corners[:2] - 2, LABELLED)
    bgr = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
    return f"data:image/jpeg;base64,{b64encode(jpeg.tobytes()).decode()}"
