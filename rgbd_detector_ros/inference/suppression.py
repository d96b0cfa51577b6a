"""From every proposal's class scores to one detection per object."""

from __future__ import annotations

import numpy as np
import torch

from rgbd_detector_ros.networks.boxes import pairwise_iou

MAX_DETECTIONS = 100
_SAME_CLASS_IOU = 0.5
_SAME_OBJECT_IOU = 0.7
_RUNNER_UP_FACTOR = 0.5


def suppress(
    boxes: np.ndarray, scores: np.ndarray, threshold: float, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Boxes [N, 4] and scores [N, classes] to the proposal, class and score of each detection.

    Within a class this is greedy non-maximum suppression. An object's second-best names keep a
    reduced score, so that a desk is not also reported as a table at an everyday threshold.
    """
    overlap = pairwise_iou(torch.from_numpy(boxes), torch.from_numpy(boxes)).numpy()
    same_class, same_object = overlap > _SAME_CLASS_IOU, overlap > _SAME_OBJECT_IOU
    # All classes take their next best box at once.
    classes = np.arange(scores.shape[1])
    waiting = np.where(scores >= threshold, scores, 0)
    kept = np.zeros_like(scores)
    while waiting.any():
        best = waiting.argmax(0)
        kept[best, classes] += waiting[best, classes]
        waiting[same_class[:, best]] = 0
        waiting[best, classes] = 0

    strongest_name = (same_object * kept.max(1)).max(1, keepdims=True)
    kept = np.where(kept < strongest_name, _RUNNER_UP_FACTOR * kept, kept)
    proposals, labels = np.nonzero((kept >= threshold) & (kept > 0) & wanted)
    order = np.argsort(-kept[proposals, labels], kind="stable")[:MAX_DETECTIONS]
    return proposals[order], labels[order], kept[proposals, labels][order]
