"""What is trained, and on what loss, in each of the three phases.

Trained together from the start, the depth stream memorises a small data set and accuracy falls.
So the colour detector comes first, the depth stream learns apart, and the two are joined gently.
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

    def noisy_hha(self, batch: Batch) -> Tensor:
        hha = self.network.hha(*degrade(batch.depth.float(), batch.view))
        return hha.contiguous(memory_format=torch.channels_last)


class ColourPhase(Phase):
    """The whole detector, as if the camera gave no depth."""

    def __init__(self, network: CMAC, recipe: Recipe) -> None:
        super().__init__(network, recipe)
        streams = network.streams
        self.trained = nn.ModuleList([streams.narrow, streams.fusion, streams.neck, network.heads])

    def loss(self, batch: Batch) -> Tensor:
        depth = self.depth_features(batch)
        kept = torch.ones_like(batch.colour[:, :1, :1])
        colour = batch.colour * nn.functional.dropout(kept, self.recipe.feature_dropout)
        with mixed_precision(colour.device):
            fused = self.network.streams.fuse(colour.to(depth.dtype), depth)
            return detection_loss(self.network.heads, fused, batch.boxes, batch.labels)

    def depth_features(self, batch: Batch) -> Tensor:
        shape = (*batch.colour.shape[:3], self.network.streams.depth.channels)
        return torch.zeros(shape, device=batch.colour.device).permute(0, 3, 1, 2)


class TransferPhase(Phase):
    """Supervision transfer (Gupta et al., 2016): depth learns to predict the colour features."""

    def __init__(self, network: CMAC, recipe: Recipe) -> None:
        super().__init__(network, recipe)
        depth = network.streams.depth
        self.trained = nn.Sequential(depth, nn.Conv2d(depth.channels, WIDTH, 1))

    def loss(self, batch: Batch) -> Tensor:
        hha = self.noisy_hha(batch)
        with mixed_precision(hha.device):
            predicted = self.trained(hha).permute(0, 2, 3, 1)
        deepest = batch.colour[..., -WIDTH:].float()
        return (1 - nn.functional.cosine_similarity(predicted.float(), deepest, 3)).mean()


class JointPhase(ColourPhase):
    """The detector again, now with the frozen depth stream, which some frames go without."""

    @torch.no_grad()
    def depth_features(self, batch: Batch) -> Tensor:
        features = super().depth_features(batch)
        given = torch.rand(len(features), device=features.device) >= self.recipe.depth_dropout
        if given.any():
            hha = self.noisy_hha(Batch(*(each[given] for each in batch)))
            with mixed_precision(hha.device):
                features[given] = self.network.streams.depth(hha).float()
        return features
