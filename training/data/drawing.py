"""A data set's masks, drawn on a picture of their image."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import cv2
import numpy as np

from rgbd_detector_ros.drawing.colours import Colour
from rgbd_detector_ros.drawing.masks import draw_masks
from rgbd_detector_ros.rle import Rle
from rgbd_detector_training.data.segmentation import decode_mask


def draw_rles(picture: np.ndarray, rles: Sequence[Rle | None], colours: Sequence[Colour]) -> None:
    """Draw in place. The picture may show the image at any scale."""
    size, whole = picture.shape[1::-1], (slice(None), slice(None))
    images = (255 * decode_mask(rle).view(np.uint8) for rle in rles if rle)
    masks = [(whole, cv2.resize(image, size) > 127) for image in images]
    draw_masks(picture, masks, np.ones(len(masks)), [*compress(colours, rles)])
