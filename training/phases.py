"""What is trained, and on what loss, in each of the two phases.

The depth stream learns without labels, and by default is then frozen like the colour stream: on a
small data set, training it on the labels too is slower and was no more accurate.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.network import Network
from rgbd_detector_ros.networks.proposals import ScoredBoxes
from rgbd_detector_ros.networks.streams import TwoStreams
from rgbd_detector_training import losses
from rgbd_detector_training.batches import Batch, Targets
from rgbd_detector_training.depth_noise import degrade
from rgbd_detector_training.labels import Vocabulary
from rgbd_detector_training.paper_loss import fast_rcnn_loss, sample_regions
from rgbd_detector_training.precision import mixed_precision
from rgbd_detector_training.recipe import Recipe

_PART_OVERLAP_WEIGHT = 0.1


class Phase(ABC):
    trained: nn.Module

    def __init__(self, network: Network, recipe: Recipe) -> None:
        self.network = network
        self.recipe = recipe

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    def colour_features(self, batch: Batch, dropout: float = 0) -> Tensor:
        if not self.recipe.architecture.frozen_colour:
            return self.network.streams.colour(batch.colour)
        step = nn.functional.dropout(batch.step, dropout)[:, None, None]
        if torch.is_autocast_enabled(step.device.type):
            step = step.bfloat16()
        return batch.colour.to(step.dtype).mul_(step)

    def hha(self, depth: Tensor, view: Tensor) -> Tensor:
        if self.recipe.augment:
            depth, view = degrade(depth, view)
        return self.network.hha(depth, view).contiguous(memory_format=torch.channels_last)


class TransferPhase(Phase):
    """Supervision transfer (Gupta et al., 2016): depth learns to predict the colour features."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        super().__init__(network, recipe)
        assert isinstance(network.streams, TwoStreams)
        self._streams = network.streams
        self._predict = nn.Conv2d(self._streams.depth.channels, self._streams.colour.width, 1)
        self.trained = nn.ModuleList([self._streams.depth, self._predict])

    def loss(self, batch: Batch) -> Tensor:
        hha = self.hha(batch.depth, batch.view)
        with mixed_precision(hha.device):
            predicted = self._predict(self._streams.read_depth(hha)).permute(0, 2, 3, 1)
            with torch.no_grad():
                deepest = self.colour_features(batch)[..., -predicted.shape[3] :]
        return (1 - nn.functional.cosine_similarity(predicted.float(), deepest.float(), 3)).mean()


class DetectionPhase(Phase):
    """Some frames lose their depth, and some their colour, as they will on a robot."""

    def __init__(self, network: Network, recipe: Recipe, vocabulary: Vocabulary) -> None:
        super().__init__(network, recipe)
        self._vocabulary = vocabulary
        parts = dict(network.streams.named_children())
        if not recipe.tune_depth:
            parts.pop("depth", None)
        if recipe.architecture.frozen_colour:
            del parts["colour"]
        self.trained = nn.ModuleList([*parts.values(), network.heads])

    def loss(self, batch: Batch) -> Tensor:
        streams, heads, device = self.network.streams, self.network.heads, batch.view.device
        with mixed_precision(device):
            colour = streams.narrowed(self.colour_features(batch, self.recipe.feature_dropout))
        depth: tuple[Tensor, ...] = ()
        total = torch.zeros((), device=device)
        if isinstance(streams, TwoStreams):
            depth, total = self._depth(streams, batch, colour)
        with mixed_precision(device):
            maps = heads.maps(streams.fuse(colour, *depth))
            dense = heads.proposals(maps[0])
            with torch.no_grad():
                regions = self._regions(heads.proposals.select(dense).boxes, batch.targets)
            for stage, features in zip(heads.second_stages, maps, strict=True):
                total = total + self._second_stage_loss(stage, features, regions, batch.targets)
        widened = ScoredBoxes(dense.boxes, self._vocabulary.widened(dense.logits))
        return total + losses.proposal_loss(heads.proposals, widened, batch.targets)

    def _depth(
        self, streams: TwoStreams, batch: Batch, colour: Tensor
    ) -> tuple[tuple[Tensor, Tensor], Tensor]:
        """Depth features and darkness, and the error of the colour that is imagined in the dark."""
        recipe, lots = self.recipe, torch.rand_like(batch.view[:, :2])
        kept = batch.depth.flatten(1).any(1) & (lots[:, 0] >= recipe.depth_dropout)
        dark = (kept & (lots[:, 1] < recipe.darkness)).to(colour.dtype)[:, None, None, None]
        features = colour.new_zeros(len(kept), *colour.shape[2:], streams.depth.channels)
        features, error = features.permute(0, 3, 1, 2), lots.new_zeros(())
        if kept.any():
            hha = self.hha(batch.depth[kept], batch.view[kept])
            with mixed_precision(hha.device):
                with torch.set_grad_enabled(recipe.tune_depth):
                    seen = streams.read_depth(hha).to(colour.dtype)
                features[kept] = seen
                if recipe.darkness:
                    imagined = streams.fusion.imagine(seen)
                    error = nn.functional.mse_loss(imagined, colour[kept].detach())
        return (features, dark), error

    def _regions(self, proposals: Tensor, targets: Targets) -> Tensor:
        if self.recipe.architecture.predictor == "softmax":
            return sample_regions(proposals, targets, self.recipe.background_overlap)
        return torch.cat([proposals, losses.jittered(targets)], 1)

    def _second_stage_loss(
        self, stage: nn.Module, features: Tensor, regions: Tensor, targets: Targets
    ) -> Tensor:
        prediction, *looked = stage(features, regions)
        if self.recipe.architecture.predictor == "softmax":
            return fast_rcnn_loss(regions, prediction, targets)
        prediction = prediction._replace(logits=self._vocabulary.widened(prediction.logits))
        loss = losses.refinement_loss(regions, prediction, targets)
        if self.recipe.architecture.network == "cmac":
            _, parts = looked
            loss = loss + _PART_OVERLAP_WEIGHT * losses.part_overlap(parts)
        return loss
