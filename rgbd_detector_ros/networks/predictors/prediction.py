"""What every predictor returns, and the box voting that most of them share."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor

from rgbd_detector_ros.networks.boxes import pairwise_iou

SIDE_SCALE = 0.2
"""From a layer's outputs to shifts of a box's sides, in box sizes."""
_VOTING_IOU = 0.6


class Prediction(NamedTuple):
    logits: Tensor
    offsets: Tensor
    objectness: Tensor | None = None
    """[B, N, 1] logits. Only the embedding predictor gives this and the next."""
    embeddings: Tensor | None = None

    def split(self, counts: list[int]) -> list[Prediction]:
        """Into consecutive groups of regions."""
        fields = [field.split(counts, 1) for field in self if field is not None]
        return list(map(Prediction, *fields))


def box_voting(boxes: Tensor, scores: Tensor) -> Tensor:
    """Each box becomes the mean of the boxes that overlap it, weighted by their scores [B, N]."""
    overlap = pairwise_iou(boxes, boxes)
    weights = (overlap * (overlap > _VOTING_IOU).float() * scores[:, None]).square()
    # The small terms keep a box of zero area, which overlaps nothing, where it is.
    return (weights @ boxes + 1e-9 * boxes) / (weights.sum(2, keepdim=True) + 1e-9)
