"""A proposal's size, height and shape in metres. This is an addition to the paper.

Convolutions over HHA do not know the focal length, so they cannot tell a dresser from a night
stand by its size.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.boxes import cell_centres, crop
from rgbd_detector_ros.networks.layers import perceptron, zero_layer

_BINS = 5
_HIDDEN = 128
_TYPICAL_FOCAL_LENGTH = 200  # in the depth stream's pixels; it only centres the logarithm


def metric_map(depth: Tensor, view: Tensor, hha: Tensor) -> Tensor:
    """[B, H/2, W/2, 4]: log metres per pixel, height and slope, each times the fourth, validity."""
    valid = (depth > 0).float()
    scale = (depth.clamp(min=0.1) * _TYPICAL_FOCAL_LENGTH / view[:, 0, None, None]).log()
    height = hha[:, 1] / 50 - 2
    slope = 2 * ((hha[:, 2] - 38) * (math.pi / 180)).cos()
    channels = torch.stack([scale * valid, height * valid, slope * valid, valid], 1)
    return nn.functional.avg_pool2d(channels, 2).permute(0, 2, 3, 1)


class MetricShape(nn.Module):
    """Corrections to a proposal's class logits and box, which vanish where it has no depth."""

    centrality: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        inputs = 4 * _BINS**2 + 3
        self.describe = nn.Sequential(perceptron(inputs, _HIDDEN, _HIDDEN), nn.ReLU())
        self.classify = zero_layer(_HIDDEN, classes)
        self.regress = zero_layer(_HIDDEN, 4)
        centrality = (math.pi * cell_centres(_BINS, _BINS)).sin().square().prod(1)
        self.register_buffer("centrality", centrality, persistent=False)

    def forward(self, metric: Tensor, proposals: Tensor) -> tuple[Tensor, Tensor]:
        """A `metric_map` and proposals [B, N, 4] to logits [B, N, classes] and offsets."""
        scale, height, slope, valid = crop(metric, proposals, _BINS).flatten(2, 3).unbind(3)
        scale = scale / valid.clamp(min=0.05)
        weights = valid * self.centrality
        middle = (scale * weights).sum(2, True) / weights.sum(2, True).clamp(min=1e-3)
        relief = (4 * (scale - middle)).tanh() * valid
        log_size = (proposals[..., 2:] - proposals[..., :2]).clamp(min=0.005).log() + middle
        features = torch.cat([relief, height, slope, valid - 1, 4 * (log_size + 0.7), middle], 2)
        description, share = self.describe(features), valid.mean(2, True)
        return share * self.classify(description), 0.5 * share * self.regress(description)
