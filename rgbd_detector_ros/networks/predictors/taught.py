"""The classes that `teach` added: each proposal is scored by its similarity to the examples.

It only reads the base branch's results, so no other class's score changes.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rgbd_detector_ros.geometry.normals import GRID_SIDE
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.boxes import area, grown, intersection, pool

_BOX_MARGIN, _CENTRE_MARGIN = -0.25, -0.35  # `pool` then covers the box, and its middle 60%
_MIN_DEPTH_SHARE = 0.2
_DEPTH_STEP = 4
_MAX_DEVIATION, _USUAL_DEVIATION = 4.0, 0.4
_RIVAL_OVERLAP = 0.5
_TINY = 1e-6


class Evidence(NamedTuple):
    """The terms of a taught class's logit, or the weight of each."""

    appearance: Tensor | float
    """The similarity of the backbone's features to the examples', on which it averages 1."""
    profile: Tensor | float
    """The same for the base classes' log scores, which say what the region resembles."""
    objectness: Tensor | float
    """Its logarithm."""
    larger: Tensor | float
    """By how many deviations the metric size exceeds the examples'."""
    smaller: Tensor | float
    aspect: Tensor | float
    """The aspect ratio's distance from the examples', in deviations."""
    other_class: Tensor | float
    """The most by which a base class scores higher than it did on any example."""
    bias: Tensor | float


class Descriptors(NamedTuple):
    """What is compared of N regions. Each is [..., N, width]."""

    appearance: Tensor
    profile: Tensor
    scores: Tensor
    """Of the base classes."""
    objectness: Tensor
    shape: Tensor
    """The logarithms of the box's diagonal in metres, and of its aspect ratio."""
    has_size: Tensor
    """1 where there is depth to measure the diagonal."""


class MetricScale(nn.Module):
    """Turns depth into a map from which any box's size in metres can be pooled."""

    def forward(self, depth: Tensor, view: Tensor) -> Tensor:
        """[B, h, w, 2]: the log of the input's width in metres at each reading, and a 1 there."""
        rays = view[:, 4:].reshape(-1, 2, GRID_SIDE, GRID_SIDE)
        node = GRID_SIDE // 4  # the middle of the input may be padding
        step = rays[:, :, node, node + 1] - rays[:, :, node, node]
        angle = (GRID_SIDE - 1) * step.square().sum(1).sqrt()
        depth = depth[:, ::_DEPTH_STEP, ::_DEPTH_STEP]
        valid = (depth > 0).float()
        return torch.stack([(depth * angle[:, None, None] + _TINY).log() * valid, valid], 3)


class CosineClassifier(nn.Module):
    """For each class, the cosine between a direction and the input less the background's mean."""

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(classes, width))
        self.direction = nn.Buffer(torch.zeros(classes, width))

    def forward(self, x: Tensor) -> Tensor:
        """[..., width] to [..., classes], without a centred copy of the input for each class."""
        along = x @ self.direction.T - (self.mean * self.direction).sum(1)
        squares = x.square().sum(-1, keepdim=True) + self.mean.square().sum(1)
        return along / (squares - 2 * x @ self.mean.T).clamp(min=_TINY).sqrt()


class TaughtPredictor(nn.Module):
    """Every tensor has one row for each taught class."""

    def __init__(self, architecture: Architecture, base_classes: int, colour_width: int) -> None:
        super().__init__()
        classes = len(architecture.taught)
        self.height_over_width = architecture.rows / architecture.columns
        self.appearance = CosineClassifier(classes, colour_width)
        self.profile = CosineClassifier(classes, base_classes)
        self.example_scores = nn.Buffer(torch.zeros(classes, base_classes))
        self.shape = nn.Buffer(torch.zeros(classes, 2))
        self.shape_deviation = nn.Buffer(torch.ones(classes, 2))
        self.has_size = nn.Buffer(torch.zeros(classes))
        self.weights = nn.Buffer(torch.zeros(classes, len(Evidence._fields)))
        self.exclusive = nn.Buffer(torch.zeros(classes))
        """1 where a frame's best box counts against the rest, which are then likely lookalikes."""

    def forward(
        self,
        boxes: Tensor,
        objectness: Tensor,
        scores: Tensor,
        deepest: Tensor,
        scale: Tensor | None,
    ) -> Tensor:
        """Scores [B, N, classes], from the base branch's results and `MetricScale`'s map."""
        logits = self.logits(self.describe(boxes, objectness, scores, deepest, scale))
        behind = logits.amax(1, keepdim=True) - logits
        return _without_duplicates(boxes, logits - self.exclusive * behind)

    def describe(
        self,
        boxes: Tensor,
        objectness: Tensor,
        scores: Tensor,
        deepest: Tensor,
        scale: Tensor | None,
    ) -> Descriptors:
        boxes = boxes.clamp(0, 1)
        width, height = (boxes[..., 2:] - boxes[..., :2]).clamp(min=1e-3).split(1, 2)
        height = height * self.height_over_width
        size, has_size = (width.square() + height.square()).log() / 2, 0 * width
        if scale is not None:
            total, share = pool(scale, grown(boxes, _CENTRE_MARGIN)).split(1, 2)
            size = size + total / share.clamp(min=_TINY)
            has_size = (share > _MIN_DEPTH_SHARE).float()
        profile = scores.clamp(min=_TINY).log()
        return Descriptors(
            pool(deepest, grown(boxes, _BOX_MARGIN)),
            profile - profile.mean(2, keepdim=True),
            scores,
            objectness[..., None],
            torch.cat([size, (width / height).log()], 2),
            has_size,
        )

    def logits(self, regions: Descriptors) -> Tensor:
        deviations = (regions.shape[..., None, :] - self.shape) / self.shape_deviation
        size, aspect = deviations.clamp(-_MAX_DEVIATION, _MAX_DEVIATION).unbind(-1)
        # An unknown size must not score better than a measured one usually does.
        measured = regions.has_size * self.has_size
        unknown = (1 - measured) * _USUAL_DEVIATION
        evidence = Evidence(
            appearance=self.appearance(regions.appearance),
            profile=self.profile(regions.profile),
            objectness=regions.objectness.clamp(min=_TINY).log().expand_as(size),
            larger=measured * size.relu() + unknown,
            smaller=measured * (-size).relu() + unknown,
            aspect=aspect.abs(),
            other_class=(regions.scores[..., None, :] - self.example_scores).amax(-1).relu(),
            bias=torch.ones_like(size),
        )
        return (torch.stack([*map(torch.as_tensor, evidence)], -1) * self.weights).sum(-1)


def _without_duplicates(boxes: Tensor, logits: Tensor) -> Tensor:
    """Scores, lowered where an overlapping box is better.

    A part of an object looks much like the whole, and soft NMS would leave it above the threshold.
    """
    areas = area(boxes)
    smaller = torch.minimum(areas[:, :, None], areas[:, None])
    shared = intersection(boxes[:, :, None], boxes[:, None])
    apart = 1 - (shared > _RIVAL_OVERLAP * smaller).float()
    best = (logits[:, None] - 1e3 * apart[..., None]).amax(2)
    return logits.sigmoid() * (-(best - logits).relu()).exp()
