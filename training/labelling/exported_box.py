"""One box in an editor's export, and how it relates to a box that the editor was given."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask

from rgbd_detector_ros.rle import Rle
from rgbd_detector_training.data.coco import UNMOVED_PIXELS, Annotation
from rgbd_detector_training.data.segmentation import usable_rle

_BOUND_PIXELS = 1.01  # tools differ on whether a mask's box includes its last pixel
_ROUNDING_PIXELS = 0.011  # CVAT rounds a polygon's points to two decimals


class ExportedBox(NamedTuple):
    name: str
    corners: np.ndarray
    crowd: bool
    segmentation: Any
    rle: Rle | None
    image_size: tuple[int, int]

    @classmethod
    def of(cls, name: str, box: Annotation, size: tuple[int, int], file_name: str) -> ExportedBox:
        rle = usable_rle(box.segmentation, size, file_name)
        return cls(name, box.corners(size), box.crowd, box.segmentation, rle, size)

    def has_shape_of(self, given: Annotation) -> bool:
        """An editor of boxes exports no mask, and an editor of masks fits the box to the mask."""
        shift = abs(given.corners(self.image_size) - self.corners).max()
        if self.rle is None:
            return shift < UNMOVED_PIXELS
        return (shift < UNMOVED_PIXELS or self._bounds(self.rle)) and self._has_mask_of(given)

    def add_mask(self, box: Annotation, replaced: Iterable[Annotation]) -> Annotation:
        """`box` is this edited box as an annotation, and `replaced` those that the export lacks."""
        for given in replaced:
            if self.has_shape_of(given):  # it was only renamed
                unseen = given.has_proposed_mask and self.rle is None
                return box.with_mask(given.segmentation, proposed=unseen)
            if self._has_mask_of(given):  # the box has left its mask behind
                return box
        if self.rle is None:
            return box
        return box.with_mask(self.rle if isinstance(self.segmentation, dict) else self.segmentation)

    def _bounds(self, rle: Rle) -> bool:
        left, top, width, height = mask.toBbox(rle)
        return abs(self.corners - (left, top, left + width, top + height)).max() < _BOUND_PIXELS

    def _has_mask_of(self, given: Annotation) -> bool:
        rle = usable_rle(given.segmentation, self.image_size, "the data set")
        if rle is None or self.rle is None:
            return False
        if isinstance(given.segmentation, list) and isinstance(self.segmentation, list):
            before, after = (np.hstack(box.segmentation).astype(float) for box in (given, self))
            if before.shape == after.shape and abs(before - after).max() < _ROUNDING_PIXELS:
                return True
        return rle == self.rle
