"""The segmenter's batches, loss and training loop."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from rgbd_detector_ros.geometry.patches import INSIDE, SIDE
from rgbd_detector_ros.networks.backbones.dinov2 import WIDTH
from rgbd_detector_ros.networks.segmenter.network import Prompts, Segmenter
from rgbd_detector_training.data.depth_noise import degrade
from rgbd_detector_training.engine.optimiser import Muon
from rgbd_detector_training.segmenter.examples import BOXES, Example

_BATCH = 8
_LEARNING_RATE, _WEIGHT_DECAY, _WARM_UP_STEPS = 0.004, 0.1, 30
_MIN_MATRIX_SIDE = 16
_DEPTH_DROPOUT, _FEATURE_DROPOUT, _DARK_SHARE, _SPECKLE_SHARE = 0.12, 0.03, 0.04, 0.1
_COARSE_SHARE, _CHANNEL_DROPOUT, _CLASS_DROPOUT = 0.3, 0.1, 0.15
_DRAFT_WEIGHT, _IOU_WEIGHT, _CENTRE_WEIGHT = 0.3, 1.0, 1.0
_GRID = (24, 32)


def train(
    network: Segmenter,
    examples: Sequence[Example],
    steps: int,
    with_depth: bool = True,
    learning_rate: float = _LEARNING_RATE,
) -> None:
    """Without `with_depth`, it trains the colour-only control."""
    optimisers = _optimisers(network, learning_rate)
    epochs = -(-steps * _BATCH // len(examples))
    order = torch.cat([torch.randperm(len(examples)) for _ in range(epochs)])
    for step, rows in enumerate(tqdm(order.split(_BATCH)[:steps], "segmenter", unit="step")):
        batch = [examples[row] for row in rows]
        prompts, points, masks = _augmented(batch, network, with_depth)
        network.zero_grad()
        _loss(*network.predict(prompts), points, masks).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        rate = learning_rate * min((step + 1) / _WARM_UP_STEPS, 1, 1.25 * (1 - step / steps))
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            optimiser.step()


def _optimisers(network: Segmenter, rate: float) -> list[torch.optim.Optimizer]:
    """Muon for narrower layers than `create_optimisers` gives it, since all are narrow here."""
    matrices: list[Tensor] = []
    rest: list[Tensor] = []
    for weight in network.parameters():
        is_matrix = weight.dim() > 1 and min(weight.flatten(1).shape) >= _MIN_MATRIX_SIDE
        (matrices if is_matrix else rest).append(weight)
    return [
        Muon([{"params": matrices}], {"lr": rate, "weight_decay": _WEIGHT_DECAY}),
        torch.optim.AdamW(rest, rate, weight_decay=0.01),
    ]


def _augmented(
    batch: Sequence[Example], network: Segmenter, with_depth: bool
) -> tuple[Prompts, Tensor, Tensor]:
    """The prompts, and for the loss the true points and masks."""

    def stacked(field: str) -> Tensor:
        return torch.from_numpy(np.stack([getattr(example, field) for example in batch]))

    colours, boxes, neighbours, view, masks = map(
        stacked, ("colours", "boxes", "neighbours", "view", "masks")
    )
    points = torch.zeros(len(batch), BOXES, 3, SIDE, SIDE)
    for slot, example in zip(points, batch, strict=True):
        if example.points is not None and with_depth and torch.rand(()) > _DEPTH_DROPOUT:
            slot.copy_(torch.from_numpy(example.points))
    dark = (torch.rand(len(batch)) < _DARK_SHARE) & points.flatten(1).any(1)
    colours[dark] = 0
    features = _features(batch, network) * ~dark[:, None, None, None]
    if torch.rand(()) < 0.5:
        # The points keep their coordinates: the cues use only depth and height.
        colours, points, masks, features = (
            colours.flip(3),
            points.flip(4),
            masks.flip(3),
            features.flip(2),
        )
        boxes, neighbours = _mirrored(boxes), _mirrored(neighbours)
    noisy, view = _with_noise(points, view)
    labels = stacked("labels") * (torch.rand(len(batch), BOXES) > _CLASS_DROPOUT)
    prompts = Prompts(colours, noisy, boxes, labels, neighbours, features, view)
    return prompts, points.flatten(0, 1), masks.flatten(0, 1) / 255


def _features(batch: Sequence[Example], network: Segmenter) -> Tensor:
    deepest, present = torch.zeros(len(batch), *_GRID, WIDTH), torch.zeros(len(batch), 1, 1, 1)
    for index, example in enumerate(batch):
        if example.features is not None and torch.rand(()) > _FEATURE_DROPOUT:
            values, step = example.features
            kept = nn.functional.dropout(step, _CHANNEL_DROPOUT)
            deepest[index].copy_(values).mul_(kept)
            present[index] = 1
    features = network.projection(deepest) * present
    if torch.rand(()) < _COARSE_SHARE:  # as the fast models' grids
        features = nn.functional.avg_pool2d(features.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)
    return features


def _mirrored(boxes: Tensor) -> Tensor:
    left, top, right, bottom = boxes.unbind(-1)
    return torch.stack([1 - right, top, 1 - left, bottom], -1)


def _with_noise(points: Tensor, view: Tensor) -> tuple[Tensor, Tensor]:
    """A live camera's noise and holes, with each frame's patches stacked as one depth image."""
    z = points[:, :, 2]
    noisy, view = degrade(z.flatten(1, 2), view)
    frames = (len(z), 1, 1)
    # A patch is coarser than a depth image, so its holes come out larger; half as many have any.
    noisy = torch.where(torch.rand(frames) < 0.5, noisy, z.flatten(1, 2))
    speckle = 0.3 * torch.rand(frames) * (torch.rand(frames) < _SPECKLE_SHARE)
    noisy = noisy * (torch.rand_like(noisy) >= speckle)
    return points * (noisy.view(z.shape) / z.clamp(min=1e-3))[:, :, None], view


def _loss(logits: Tensor, draft: Tensor, points: Tensor, masks: Tensor) -> Tensor:
    entropy = nn.functional.binary_cross_entropy_with_logits
    loss = entropy(logits, masks) + _DRAFT_WEIGHT * entropy(
        draft, nn.functional.avg_pool2d(masks, 2)
    )
    probabilities, masks, points = logits[INSIDE].sigmoid(), masks[INSIDE], points[INSIDE]
    shared = (probabilities * masks).sum((1, 2))
    iou = shared / ((probabilities + masks).sum((1, 2)) - shared + 1)

    def centre(weights: Tensor) -> Tensor:
        weights = (weights * (points[:, 2] > 0))[:, None]
        return (weights * points).sum((2, 3)) / (weights.sum((2, 3)) + 1e-2)

    error = (centre(probabilities) - centre(masks)).norm(dim=1).clamp(max=0.5)
    return loss + _IOU_WEIGHT * (1 - iou.mean()) + _CENTRE_WEIGHT * error.mean()
