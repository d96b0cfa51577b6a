"""The branch that fine-tuning adds for new classes.

It reads the base network's features and changes none of its weights, so the base classes keep their
scores on every image.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.boxes import crop, grown
from rgbd_detector_ros.networks.layers import Residual, convolution
from rgbd_detector_ros.networks.predictors import Prediction, QualityPredictor
from rgbd_detector_ros.networks.proposals import ProposalStage

ADDED_CHANNELS = 64
_DILATIONS = (1, 2)
_PROPOSAL_SHARE = 4  # a quarter as many proposals as the base classes have
_EMBEDDING, _POOLED_SIDE, _HIDDEN = 32, 5, 128
_DROPOUT = 0.3


class AddedNeck(nn.Module):
    """Reads the backbone as well as the fused map, which has learned to ignore unlabelled things.

    It takes only the backbone's deepest layer: with few frames, more layers were no more accurate.
    """

    def __init__(self, architecture: Architecture, colour_width: int) -> None:
        super().__init__()
        self.from_colour = convolution(colour_width, ADDED_CHANNELS, 1)
        self.from_fused = convolution(architecture.channels, ADDED_CHANNELS, 1)
        self.neck = nn.Sequential(
            *(Residual(ADDED_CHANNELS, ADDED_CHANNELS, dilation) for dilation in _DILATIONS)
        )

    def forward(self, colour: Tensor, fused: Tensor) -> Tensor:
        """All are [B, rows, columns, channels]."""
        colour, fused = colour.permute(0, 3, 1, 2), fused.permute(0, 3, 1, 2)
        return self.neck(self.from_colour(colour) + self.from_fused(fused)).permute(0, 2, 3, 1)


class AddedHead(nn.Module):
    """Its proposals go through the base RoI head first, and it refines that prediction."""

    def __init__(self, architecture: Architecture, base_classes: int, classes: int) -> None:
        super().__init__()
        count = max(1, architecture.proposals // _PROPOSAL_SHARE)
        sizes = {"channels": ADDED_CHANNELS, "fine_channels": 0, "proposals": count}
        self.margin = architecture.margin
        self.proposals = ProposalStage(architecture.model_copy(update=sizes), classes)
        self.embed = nn.Sequential(nn.Linear(ADDED_CHANNELS, _EMBEDDING), nn.LayerNorm(_EMBEDDING))
        self.describe = nn.Linear(_POOLED_SIDE**2 * _EMBEDDING + base_classes, _HIDDEN)
        self.predictor = QualityPredictor(_HIDDEN, _HIDDEN, classes)

    def forward(self, features: Tensor, proposals: Tensor, base: Prediction) -> Prediction:
        pooled = crop(self.embed(features), grown(proposals, self.margin), _POOLED_SIDE)
        pooled = nn.functional.dropout(pooled.flatten(2), _DROPOUT, self.training)
        hidden = self.describe(torch.cat([pooled, base.logits.sigmoid()], 2)).relu()
        own = self.predictor(hidden, hidden)
        return Prediction(own.logits, base.offsets + own.offsets)
