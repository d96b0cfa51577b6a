"""Reads an image on a regular grid."""

from __future__ import annotations

import cv2
import numpy as np


def sample_grid(
    image: np.ndarray, first: np.ndarray, step: np.ndarray, size: tuple[int, ...]
) -> np.ndarray:
    """An image of `size` whose pixel (x, y) is `image` at `first + step * (x, y)`.

    Whole coordinates are pixel centres. Sampling is bilinear, and repeats the image's edge.
    """
    return cv2.warpAffine(
        image,
        np.column_stack([np.diag(step), first]),
        size,
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
