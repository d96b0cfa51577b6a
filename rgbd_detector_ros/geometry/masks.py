"""From logits that span a box to pixels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rgbd_detector_ros.geometry.resampling import sample_grid

Window = tuple[slice, slice]
"""Rows and columns of an image."""

_MIN_AREA_RATIO = 2.0


def paste_mask(
    logits: np.ndarray, box: np.ndarray, size: tuple[int, int]
) -> tuple[Window, np.ndarray]:
    """The pixels of an image of `size` whose centres are in the box, and which are in the mask."""
    corners = np.nan_to_num(np.asarray(box, float).reshape(2, 2))
    start, stop = np.ceil(corners - 0.5).clip(0, size).astype(int)
    width, height = np.maximum(stop - start, 0).tolist()
    left, top = start.tolist()
    window = slice(top, top + height), slice(left, left + width)
    if not width or not height:
        return window, np.zeros((height, width), bool)
    scale = np.divide(logits.shape[::-1], corners[1] - corners[0])
    first = (start + 0.5 - corners[0]) * scale - 0.5
    resampled = sample_grid(np.ascontiguousarray(logits, np.float32), first, scale, (width, height))
    return window, resampled > 0


def instance_image(
    masks: Sequence[tuple[Window, np.ndarray]], scores: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """uint16 [H, W]: 0, or 1 + the index of a mask.

    A pixel in two masks goes to the higher score, unless the other mask is under half the size.
    """
    image = np.zeros(size[::-1], np.uint16)
    areas = np.array([np.inf, *(np.count_nonzero(mask) for _, mask in masks)], np.float32)
    for index in np.argsort(-scores, kind="stable"):
        window, mask = masks[index]
        yields = areas > _MIN_AREA_RATIO * areas[1 + index]
        np.copyto(image[window], np.uint16(1 + index), where=mask & yields[image[window]])
    return image
