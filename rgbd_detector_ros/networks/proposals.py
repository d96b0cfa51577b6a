"""The learned proposal stage, in place of the paper's MCG: one scored box per feature cell."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.boxes import cell_centres, pairwise_iou, take
from rgbd_detector_ros.networks.layers import offset_layer, score_layer

_CANDIDATES_PER_PROPOSAL = 5
_DUPLICATE_IOU = 0.7


class ScoredBoxes(NamedTuple):
    boxes: Tensor
    """[B, N, 4]"""
    logits: Tensor
    """[B, N, classes], or with the embedding predictor one column for any object."""

    def take(self, indices: Tensor) -> ScoredBoxes:
        """The entries at indices [B, M]."""
        return ScoredBoxes(take(self.boxes, indices), take(self.logits, indices))


class DenseHead(nn.Module):
    """A box and logits for every cell of one map."""

    centres: Tensor
    cell: Tensor

    def __init__(self, rows: int, columns: int, channels: int, classes: int) -> None:
        super().__init__()
        self.classify = score_layer(channels, classes)
        self.regress = nn.Sequential(
            nn.Linear(channels, channels), nn.ReLU(), offset_layer(channels)
        )
        self.register_buffer("centres", cell_centres(rows, columns), persistent=False)
        self.register_buffer("cell", torch.tensor([1 / columns, 1 / rows]), persistent=False)

    def predict(self, features: Tensor) -> ScoredBoxes:
        """From a map [B, rows, columns, channels]."""
        cells = features.flatten(1, 2)
        # Distances in cells to the four sides. Negative ones serve objects off the cell's centre.
        sides = 3 * self.regress(cells).float().clamp(max=4).exp() - 0.5
        top_left = self.centres - sides[..., :2] * self.cell
        bottom_right = self.centres + sides[..., 2:] * self.cell
        return ScoredBoxes(torch.cat([top_left, bottom_right], 2), self.classify(cells).float())


class ProposalStage(DenseHead):
    """The dense head of the fused map, with that of the fine map if there is one."""

    def __init__(self, architecture: Architecture, classes: int) -> None:
        rows, columns, fine = architecture.rows, architecture.columns, architecture.fine_channels
        super().__init__(rows, columns, architecture.channels, classes)
        self.count = min(architecture.proposals, rows * columns)
        self.fine = DenseHead(2 * rows, 2 * columns, fine, classes) if fine else None

    def forward(self, fused: Tensor, fine: Tensor | None = None) -> ScoredBoxes:
        coarse = self.predict(fused)
        if self.fine is None or fine is None:
            return coarse
        both = zip(coarse, self.fine.predict(fine), strict=True)
        return ScoredBoxes(*(torch.cat(pair, 1) for pair in both))

    def cells(self) -> tuple[Tensor, Tensor]:
        """The centre and the size [N, 2] of the cell behind each of `forward`'s boxes."""
        heads: list[DenseHead] = [self, self.fine] if self.fine else [self]
        sizes = [head.cell.expand_as(head.centres) for head in heads]
        return torch.cat([head.centres for head in heads]), torch.cat(sizes)

    def select(self, dense: ScoredBoxes) -> ScoredBoxes:
        """NMS with static shapes: the best `count` boxes, with duplicates ranked last."""
        pool = min(_CANDIDATES_PER_PROPOSAL * self.count, dense.boxes.shape[1])
        strength, order = dense.logits.amax(2).topk(pool)
        candidates = dense.take(order)
        overlap = pairwise_iou(candidates.boxes, candidates.boxes).triu(1).amax(1)
        best = (strength - 100 * (overlap > _DUPLICATE_IOU).float()).topk(self.count).indices
        boxes, logits = candidates.take(best)
        return ScoredBoxes(boxes.clamp(0, 1), logits)
