"""Instance masks as a light tint with an outline."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from rgbd_detector_ros.drawing.colours import Colour
from rgbd_detector_ros.geometry.masks import Window, instance_image

_OPACITY = 0.25
_LINE = 2  # pixels, for a picture 640 wide


def draw_masks(
    picture: np.ndarray,
    masks: Sequence[tuple[Window, np.ndarray]],
    scores: np.ndarray,
    colours: Sequence[Colour],
) -> None:
    """Draw in place. Each pixel shows one object, so that overlapping tints do not add up."""
    instances = instance_image(masks, scores, (picture.shape[1], picture.shape[0]))
    line = max(1, round(_LINE * max(picture.shape[:2]) / 640))
    kernel = np.ones((2 * line + 1,) * 2, np.uint8)
    for number, ((window, mask), colour) in enumerate(zip(masks, colours, strict=True), 1):
        if not mask.size:
            continue
        visible = (instances[window] == number).view(np.uint8)
        inside = cv2.erode(visible, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=0)
        blend = np.column_stack([(1 - _OPACITY) * np.eye(3), np.multiply(_OPACITY, colour)])
        drawn = cv2.copyTo(cv2.transform(picture[window], blend), inside, picture[window].copy())
        drawn[visible > inside] = colour
        picture[window] = drawn
