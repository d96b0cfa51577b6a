"""A small U-Net that outlines the object in each box, from colour, depth and backbone features."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from rgbd_detector_ros.geometry.patches import INSIDE, MARGIN, MASK_SIDE, SIDE
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.backbones.dinov2 import WIDTH
from rgbd_detector_ros.networks.boxes import crop, grown
from rgbd_detector_ros.networks.segmenter.cues import (
    COLOUR_CUES,
    DEPTH_CUES,
    NEIGHBOUR_CUES,
    Cues,
    centrality,
)

FEATURES = 32
"""The channels of the backbone's projected features."""
NEIGHBOURS = 32
_FINE, _MIDDLE, _COARSE, _TOP = 16, 32, 64, 96
_LAYER, _BOX_CUES = 12, 5
_MIN_PEAK_LOGIT = 1.5


class Prompts(NamedTuple):
    """The segmenter's arguments, as arrays or tensors, for N boxes in each of B frames.

    Boxes are in fractions of the upright, padded image that the backbone saw.
    """

    colours: Any
    """uint8 [B, N, SIDE, SIDE, 3]; 0 in the dark."""
    points: Any
    """[B, N, 3, SIDE, SIDE]; 0 without a reading."""
    boxes: Any
    """[B, N, 4]"""
    labels: Any
    """int64 [B, N]: 1 + an index into `Segmenter.classes`, or 0 for any other class."""
    neighbours: Any
    """[B, NEIGHBOURS, 4]: the boxes of the objects in view, padded with zeros."""
    features: Any
    """[B, rows, columns, FEATURES] from `Projection`; 0 if there are none."""
    view: Any
    """[B, 6]: up, the camera's height, and the padded image's sides over the focal length."""


class Projection(nn.Module):
    """Narrows DINOv2's deepest layer, once for each frame."""

    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, FEATURES)

    def forward(self, colour: Tensor) -> Tensor:
        return self.linear(colour[..., -WIDTH:].float()) / 2


class Segmenter(nn.Module):
    """It drafts a coarse mask, then compares every sample with what lies under the draft.

    The class decides between objects that fill much the same box, like a counter and its cabinet.
    """

    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__()
        self.classes = tuple(classes)
        self.embedding = nn.Embedding(1 + len(classes), _MIDDLE + _TOP + FEATURES)
        nn.init.zeros_(self.embedding.weight)
        self.projection = Projection()
        self.cues = Cues()
        self.centre = nn.Buffer(centrality(self.cues.coarse_steps), persistent=False)
        self.places = nn.Parameter(torch.zeros(1, _MIDDLE, SIDE // 2, SIDE // 2))
        self.to_fine = nn.Conv2d(COLOUR_CUES + DEPTH_CUES, _FINE, 3, 1, 1)
        self.to_middle = nn.Conv2d(_FINE, _MIDDLE, 3, 2, 1)
        self.context = nn.Linear(FEATURES + 2 + NEIGHBOUR_CUES, _MIDDLE)
        self.to_coarse = nn.Conv2d(_MIDDLE, _COARSE, 3, 2, 1)
        self.to_top = nn.Conv2d(_COARSE, _TOP, 3, 2, 1)
        self.whole = nn.Linear(_TOP + _BOX_CUES + FEATURES, _TOP)
        self.top = nn.Conv2d(_TOP, _TOP, 3, 1, 1)
        self.from_top = nn.Conv2d(_TOP, _COARSE, 1)
        self.coarse = nn.Conv2d(_COARSE, _COARSE, 3, 1, 1)
        self.from_coarse = nn.Conv2d(_COARSE, _MIDDLE, 1)
        self.draft = nn.Linear(_MIDDLE, 1)
        self.compare = nn.Linear(_MIDDLE + 2, _MIDDLE)
        self.middle = nn.Conv2d(_MIDDLE, _MIDDLE, 3, 1, 1)
        self.from_middle = nn.Conv2d(_MIDDLE, _FINE, 1)
        self.fine = nn.Linear(_FINE, _FINE)
        self.decide = nn.Linear(_FINE, 1)
        self.to(memory_format=torch.channels_last)

    @classmethod
    def load(cls, path: Path) -> Segmenter:
        with torch.random.fork_rng([]):  # loading must not change a seeded training run
            network = cls(read_classes(path))
        network.load_state_dict(load_file(path))
        return network.eval()

    def save(self, path: Path) -> None:
        tensors = {name: tensor.half().contiguous() for name, tensor in self.state_dict().items()}
        save_file(tensors, path, {"classes": json.dumps(self.classes)})

    def stages(self, architecture: Architecture) -> dict[str, nn.Module]:
        """What it adds to `forward_pass`. It cannot read another backbone or an earlier layer."""
        readable = architecture.frozen_colour and max(architecture.colour_layers) == _LAYER
        return {"projection": self.projection} if readable else {}

    def forward(self, *prompts: Tensor) -> Tensor:
        """`Prompts` to logits [B, N, MASK_SIDE, MASK_SIDE] that span each box."""
        logits = self.predict(Prompts(*prompts))[0][INSIDE]
        # The detector has said that something is there, so no mask is left empty.
        logits = logits + (_MIN_PEAK_LOGIT - logits.amax((1, 2), keepdim=True)).relu()
        return logits.unflatten(0, prompts[0].shape[:2])

    def predict(self, prompts: Prompts) -> tuple[Tensor, Tensor]:
        """Logits [B N, SIDE, SIDE] with the margin, and those of the draft at half that size."""
        patches, box_cues, neighbours = self._cues(prompts)
        regions = grown(prompts.boxes, MARGIN / MASK_SIDE)
        features = crop(prompts.features, regions, SIDE // 2).flatten(0, 2).flatten(0, 1)
        features = features.view(len(patches), -1, FEATURES)
        directions = features / ((features * features).sum(2, keepdim=True) + 1e-4).sqrt()
        central = self.centre.view(1, 1, -1) @ directions
        embeddings = 2 * self.embedding(prompts.labels.flatten())
        for_middle, for_top, query = embeddings.split([_MIDDLE, _TOP, FEATURES], 1)
        matches = [2 * _similarity(directions, central), 4 * directions @ query[..., None]]
        context = self.context(torch.cat([features, *matches, neighbours], 2)) + for_middle[:, None]

        fine = self.to_fine(patches).relu()
        middle = (self.to_middle(fine) + _as_map(context) + self.places).relu()
        coarse = self.to_coarse(middle).relu()
        top = self.to_top(coarse).relu()
        whole = self.whole(torch.cat([top.mean((2, 3)), box_cues, 4 * central[:, 0]], 1))
        top = top + (self.top(top) + (whole + for_top)[..., None, None]).relu()
        coarse = coarse + _doubled(self.from_top(top))
        coarse = coarse + self.coarse(coarse.relu()).relu()
        own = _as_rows(middle)
        merged = own + _as_rows(_doubled(self.from_coarse(coarse)))

        draft = self.draft(merged.relu())
        inside = draft.detach().sigmoid().transpose(1, 2) ** 2
        outside = (-draft.detach()).sigmoid().transpose(1, 2) ** 2
        inside, outside = (part / (part.sum(2, keepdim=True) + 1e-6) for part in (inside, outside))
        likeness = [2 * _similarity(directions, part @ directions) for part in (inside, outside)]
        comparison = self.compare(torch.cat([(own - inside @ own).abs(), *likeness], 2))
        middle = _as_map(merged + comparison)
        middle = middle + self.middle(middle.relu()).relu()
        fine = _as_rows(fine + _doubled(self.from_middle(middle)))
        logits = self.decide(fine + self.fine(fine).relu())
        return logits.view(-1, SIDE, SIDE), draft.view(-1, SIDE // 2, SIDE // 2)

    @torch.no_grad()
    def _cues(self, prompts: Prompts) -> tuple[Tensor, Tensor, Tensor]:
        """For each box: its patch's channels, five numbers about it, and its neighbours' maps."""
        boxes = prompts.boxes
        view = prompts.view[:, None].expand(-1, boxes.shape[1], -1).flatten(0, 1)
        sides = (boxes[..., 2:] - boxes[..., :2]).clamp(min=1e-4).flatten(0, 1)
        angles = sides * view[:, 4:]
        depth, metres = self.cues.depth(prompts.points.flatten(0, 1), view[:, :4], angles)
        patches = torch.cat([self.cues.colour(prompts.colours.flatten(0, 1)), depth], 1)
        width, height = angles[:, :1], angles[:, 1:]
        cells = sides[:, :1] * sides[:, 1:] * prompts.features[0, :, :, 0].numel()
        has_depth = (metres > 0).float()
        ratios = torch.cat([metres + 1 - has_depth, width / height, cells.sqrt() / 5], 1)
        box_cues = torch.cat(
            [2 * torch.tanh(ratios.log() / 2), has_depth, view[:, 2:3] * has_depth], 1
        )
        neighbours = self.cues.neighbours(boxes, prompts.neighbours).flatten(0, 1)
        return patches.contiguous(memory_format=torch.channels_last), box_cues, _as_rows(neighbours)


def read_classes(path: Path) -> tuple[str, ...]:
    with safe_open(path, "pt") as file:
        return tuple(json.loads(file.metadata()["classes"]))


def _similarity(directions: Tensor, reference: Tensor) -> Tensor:
    """The cosine [M, cells, 1] of unit vectors [M, cells, C] with a reference [M, 1, C]."""
    length = ((reference * reference).sum(2, keepdim=True) + 1e-4).sqrt()
    return directions @ (reference / length).transpose(1, 2)


def _as_rows(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(1, 2)


def _as_map(rows: Tensor) -> Tensor:
    return rows.unflatten(1, (SIDE // 2, -1)).permute(0, 3, 1, 2)


def _doubled(features: Tensor) -> Tensor:
    return nn.functional.interpolate(features, scale_factor=2, mode="bilinear")
