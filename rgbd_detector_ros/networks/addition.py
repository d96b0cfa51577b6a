"""The branch that fine-tuning adds for new classes.

It reads the network and changes nothing in it, so the old classes keep their scores on every image.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.boxes import crop, grown
from rgbd_detector_ros.networks.layers import Residual, convolution
from rgbd_detector_ros.networks.predictors import Prediction, QualityPredictor
from rgbd_detector_ros.networks.proposals import ProposalStage

CHANNELS = 64
_DILATIONS = (1, 2)
_PROPOSAL_SHARE = 4  # a quarter as many as the old classes have
_EMBEDDING, _POOLED_SIDE, _HIDDEN = 32, 5, 128
_DROPOUT = 0.3


class AddedMap(nn.Module):
    """The fused map has learned to ignore unlabelled things, so the backbone is read as well.

    Only its deepest layer is: with a few frames, more of it did no better.
    """

    def __init__(self, architecture: Architecture, colour_width: int) -> None:
        super().__init__()
        self.colour_width = colour_width
        self.from_colour = convolution(colour_width, CHANNELS, 1)
        self.from_fused = convolution(architecture.channels, CHANNELS, 1)
        self.neck = nn.Sequential(*(Residual(CHANNELS, CHANNELS, each) for each in _DILATIONS))

    def forward(self, colour: Tensor, fused: Tensor) -> Tensor:
        """All are [B, rows, columns, channels]."""
        colour, fused = (
            each.permute(0, 3, 1, 2) for each in (colour[..., -self.colour_width :], fused)
        )
        return self.neck(self.from_colour(colour) + self.from_fused(fused)).permute(0, 2, 3, 1)


class AddedHead(nn.Module):
    """Its proposals pass the old second stage too, whose answer it corrects."""

    def __init__(self, architecture: Architecture, old_classes: int, classes: int) -> None:
        super().__init__()
        count = max(1, architecture.proposals // _PROPOSAL_SHARE)
        own = architecture.model_copy(update={"channels": CHANNELS, "proposals": count})
        self.margin = architecture.margin
        self.proposals = ProposalStage(own, classes)
        self.embed = nn.Sequential(nn.Linear(CHANNELS, _EMBEDDING), nn.LayerNorm(_EMBEDDING))
        self.describe = nn.Linear(_POOLED_SIDE**2 * _EMBEDDING + old_classes, _HIDDEN)
        self.predictor = QualityPredictor(_HIDDEN, _HIDDEN, classes)

    def forward(self, features: Tensor, proposals: Tensor, old: Prediction) -> Prediction:
        pooled = crop(self.embed(features), grown(proposals, self.margin), _POOLED_SIDE)
        pooled = nn.functional.dropout(pooled.flatten(2), _DROPOUT, self.training)
        described = self.describe(torch.cat([pooled, old.logits.sigmoid()], 2)).relu()
        logits, offsets = self.predictor(described, described)
        return Prediction(logits, old.offsets + offsets)
