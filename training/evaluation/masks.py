"""The IoU of detected and true masks. Only the numbers are kept, so memory stays small."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from rgbd_detector_ros.inference.detections import Detections
from rgbd_detector_ros.rle import Rle, encode_rle

_HIT_IOU = 0.5


def mask_ious(
    found: Detections,
    rows: np.ndarray,
    boxes: np.ndarray,
    masks: Sequence[Rle | None],
    crowd: np.ndarray,
) -> np.ndarray:
    """[rows of `found`, true objects], given the objects' boxes and masks.

    An object without a mask has an IoU of 1 with each detection whose box hits it. That detection
    then matches it at every threshold, and is ignored with it.
    """
    ious = np.zeros((len(rows), len(masks)))
    if not ious.size:
        return ious
    detected, flags = _xywh(found.boxes[rows]), crowd.astype(int).tolist()
    ious[:] = mask.iou(detected, _xywh(boxes), flags) >= _HIT_IOU
    if not (masked := [index for index, rle in enumerate(masks) if rle]):
        return ious
    rles, flags = [masks[index] for index in masked], [flags[index] for index in masked]
    ious[:, masked] = 0
    # At a low threshold most detections touch no object of their class, and need no pasting.
    touching = np.flatnonzero(mask.iou(detected, mask.toBbox(rles), flags).any(1))
    if len(touching):
        pasted = [encode_rle(*found.mask_in_box(row), found.image_size) for row in rows[touching]]
        ious[np.ix_(touching, masked)] = mask.iou(pasted, rles, flags)
    return ious


class MaskMatcher(COCOeval):
    """pycocotools' matching, by IoUs that have been computed already."""

    def __init__(self, truth: COCO, found: COCO, ious: dict[tuple[int, int], np.ndarray]) -> None:
        """`ious` are by image and class, with the highest score in the first row."""
        super().__init__(truth, found, "bbox")
        self._known_ious = ious
        for entry in truth.anns.values():
            if not entry["has_mask"]:
                entry["area"] = -1  # ignored like a crowd, but matched only once

    def computeIoU(self, image: int, label: int) -> np.ndarray | list:
        return self._known_ious.get((image, label), [])


def _xywh(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(float)
