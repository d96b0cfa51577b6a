"""What is trained, and on what loss, in each of the two phases.

The depth stream learns without labels, and is then frozen like the colour stream: on a small data
set, training it on the labels too is slower and was no more accurate.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.cmac.network import CMAC
from rgbd_detector_ros.networks.colour_stream import WIDTH
from rgbd_detector_training.depth_noise import degrade
from rgbd_detector_training.features import Batch
from rgbd_detector_training.losses import detection_loss
from rgbd_detector_training.precision import mixed_precision
from rgbd_detector_training.recipe import Recipe


class Phase(ABC):
    trained: nn.Module

    def __init__(self, network: CMAC, recipe: Recipe) -> None:
        self.network = network
        self.recipe = recipe

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    def noisy_hha(self, depth: Tensor, view: Tensor) -> Tensor:
        hha = self.network.hha(*degrade(depth.float(), view))
        return hha.contiguous(memory_format=torch.channels_last)


class TransferPhase(Phase):
    """Supervision transfer (Gupta et al., 2016): depth learns to predict the colour features."""

    def __init__(self, network: CMAC, recipe: Recipe) -> None:
        super().__init__(network, recipe)
        depth = network.streams.depth
        self.trained = nn.Sequential(depth, nn.Conv2d(depth.channels, WIDTH, 1))

    def loss(self, batch: Batch) -> Tensor:
        hha = self.noisy_hha(batch.depth, batch.view)
        with mixed_precision(hha.device):
            predicted = self.trained(hha).permute(0, 2, 3, 1)
        deepest = batch.colour[..., -WIDTH:].float()
        return (1 - nn.functional.cosine_similarity(predicted.float(), deepest, 3)).mean()


class DetectionPhase(Phase):
    """Everything behind the two streams. Some frames lose their depth, as they will on a robot."""

    def __init__(self, network: CMAC, recipe: Recipe) -> None:
        super().__init__(network, recipe)
        streams = network.streams
        self.trained = nn.ModuleList([streams.narrow, streams.fusion, streams.neck, network.heads])

    def loss(self, batch: Batch) -> Tensor:
        streams, recipe = self.network.streams, self.recipe
        has_depth = torch.rand_like(batch.view[:, :1, None]) >= recipe.depth_dropout
        hha = self.noisy_hha(batch.depth * has_depth, batch.view)
        channels = torch.ones_like(batch.colour[:, :1, :1], dtype=torch.float32)
        colour = batch.colour * nn.functional.dropout(channels, recipe.feature_dropout)
        with mixed_precision(hha.device):
            with torch.no_grad():
                depth = streams.depth(hha)
            fused = streams.fuse(colour, depth)
            return detection_loss(self.network.heads, fused, batch.boxes, batch.labels)
