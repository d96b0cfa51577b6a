"""Non-maximum suppression (NMS): from every proposal's class scores to one detection per object."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch

from rgbd_detector_ros.networks.boxes import area, intersection, pairwise_iou

MAX_DETECTIONS = 100
_DUPLICATE_IOU = 0.4
_SAME_OBJECT_IOU, _RUNNER_UP_FACTOR = 0.6, 0.5
_NESTED_SHARE, _NESTED_FACTOR = 0.8, 0.75


class Selection(NamedTuple):
    """Detections, highest score first."""

    proposals: np.ndarray
    labels: np.ndarray
    scores: np.ndarray


class SoftNms:
    """Soft NMS (Bodla et al., 2017) within each class, which keeps people in a crowd.

    A box inside a better one, often a part of the same object, also loses some of its score.
    """

    def __init__(self, boxes: np.ndarray, scores: np.ndarray, threshold: float) -> None:
        """Boxes [N, 4] and scores [N, classes]. Scores that fall below the threshold become 0."""
        corners = torch.from_numpy(boxes)
        overlap = pairwise_iou(corners, corners).numpy()
        nested = intersection(corners[:, None], corners) > _NESTED_SHARE * area(corners)[:, None]
        # decay[i, j] multiplies box i's score once box j is kept.
        decay = np.where(overlap > _DUPLICATE_IOU, 1 - overlap, 1)
        decay = decay * np.where(nested, _NESTED_FACTOR, 1)
        np.fill_diagonal(decay, 0)
        # Each round keeps the best remaining box of every class.
        classes = np.flatnonzero(scores.max(0) >= threshold)
        remaining, self._scores = scores[:, classes], np.zeros_like(scores)
        while (remaining := remaining * (remaining >= threshold)).any():
            best = remaining.argmax(0)
            self._scores[best, classes] += remaining.max(0)
            remaining *= decay[:, best]
        self._same_object = overlap > _SAME_OBJECT_IOU

    def select(
        self, threshold: float, wanted: np.ndarray | bool = True, exempt: np.ndarray | bool = False
    ) -> Selection:
        """The detections of the classes in the `wanted` mask. Other classes affect nothing.

        Where classes compete for one object, all but the best get a lower score, so that a desk is
        not also reported as a table at an everyday threshold. `exempt` classes do not compete.
        """
        scores = self._scores * wanted
        best = (self._same_object * np.where(exempt, 0, scores).max(1)).max(1, keepdims=True)
        scores = np.where((scores >= best) | exempt, scores, _RUNNER_UP_FACTOR * scores)
        proposals, labels = np.nonzero((scores >= threshold) & (scores > 0))
        order = np.argsort(-scores[proposals, labels], kind="stable")
        return Selection(proposals[order], labels[order], scores[proposals, labels][order])


def suppress(boxes: np.ndarray, scores: np.ndarray, threshold: float) -> Selection:
    """NMS over all classes at one threshold."""
    return SoftNms(boxes, scores, threshold).select(threshold)
