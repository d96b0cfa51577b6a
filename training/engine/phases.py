"""The phases of training: which layers each one trains, and with what loss.

The depth backbone learns without labels, and by default is then frozen like the colour backbone. On
a small data set, training it on the labels too is slower and was no more accurate.
"""

from __future__ import annotations

from typing import cast

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.backbones import TwoStreams
from rgbd_detector_ros.networks.heads import Branch, RjaHeads
from rgbd_detector_ros.networks.network import Network
from rgbd_detector_ros.networks.proposals import ProposalStage
from rgbd_detector_training.data.batches import Batch, Targets
from rgbd_detector_training.data.depth_noise import degrade
from rgbd_detector_training.data.labels import Vocabulary
from rgbd_detector_training.engine import losses
from rgbd_detector_training.engine.paper_loss import fast_rcnn_loss, sample_regions
from rgbd_detector_training.engine.precision import mixed_precision
from rgbd_detector_training.recipes.recipe import Recipe

_PART_OVERLAP_WEIGHT = 0.1


class Phase(nn.Module):
    """Calling a phase with a batch returns the loss."""

    trained: list[nn.Module]

    def __init__(self, network: Network, recipe: Recipe) -> None:
        super().__init__()
        self.network = network
        self.recipe = recipe

    def colour_features(self, batch: Batch, dropout: float = 0) -> Tensor:
        """The colour backbone's output, from the feature cache if the backbone is frozen."""
        if not self.recipe.architecture.frozen_colour:
            return self.network.streams.colour(batch.colour)
        step = nn.functional.dropout(batch.step, dropout)[:, None, None]
        if torch.is_autocast_enabled(step.device.type):
            step = step.bfloat16()
        return batch.colour.to(step.dtype).mul_(step)

    def depth_features(self, depth: Tensor, view: Tensor) -> Tensor:
        """The depth backbone's output, with simulated sensor noise if the recipe augments."""
        if self.recipe.augment:
            depth, view = degrade(depth, view)
        hha = self.network.hha(depth, view).contiguous(memory_format=torch.channels_last)
        with mixed_precision(hha.device):
            return cast(TwoStreams, self.network.streams).depth(hha)


class TransferPhase(Phase):
    """Supervision transfer (Gupta et al., 2016): depth learns to predict the colour features."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        super().__init__(network, recipe)
        assert isinstance(network.streams, TwoStreams)
        self.predict = nn.Conv2d(network.streams.depth.channels, network.streams.colour.width, 1)
        self.trained = [network.streams.depth, self.predict]

    def forward(self, batch: Batch) -> Tensor:
        depth = self.depth_features(batch.depth, batch.view)
        with mixed_precision(depth.device):
            predicted = self.predict(depth).permute(0, 2, 3, 1)
            with torch.no_grad():
                deepest = self.colour_features(batch)[..., -predicted.shape[3] :]
        return (1 - nn.functional.cosine_similarity(predicted.float(), deepest.float(), 3)).mean()


class DetectionPhase(Phase):
    """Trains the neck and the heads. Some frames lose depth or colour, as they will on a robot."""

    def __init__(self, network: Network, recipe: Recipe, vocabulary: Vocabulary) -> None:
        super().__init__(network, recipe)
        self._vocabulary = vocabulary
        parts = dict(network.streams.named_children())
        if not recipe.tune_depth:
            parts.pop("depth", None)
        if recipe.architecture.frozen_colour:
            del parts["colour"]
        self.trained = [*parts.values(), network.heads]

    def forward(self, batch: Batch) -> Tensor:
        streams, targets, device = self.network.streams, batch.targets, batch.view.device
        with mixed_precision(device):
            features = [self.colour_features(batch, self.recipe.feature_dropout)]
        has_depth = torch.zeros(len(batch.view), dtype=torch.bool, device=device)
        if isinstance(streams, TwoStreams):
            depth, dark, has_depth = self._depth_with_dropout(streams, batch, features[0])
            features += [depth, dark]

        with mixed_precision(device):
            neck = streams.run_neck(*features)
            fine = streams.fine(batch.rgb, neck.maps[0], *features[2:]) if streams.fine else None
            raw = self.network.heads.predict(
                neck.maps, fine, lambda stage, proposals: self._regions(stage, proposals, targets)
            )

        loss = self._detection_loss(raw.branches[-1], targets)
        if self.recipe.base:
            return loss
        if "parts" in raw.attention and self.recipe.architecture.predictor != "softmax":
            loss = loss + _PART_OVERLAP_WEIGHT * losses.part_overlap(raw.attention["parts"])
        if isinstance(streams, TwoStreams) and self.recipe.darkness and has_depth.any():
            # In the dark, colour features predicted from depth replace the real ones.
            with mixed_precision(device):
                predicted = streams.fusion.imagine(depth[has_depth])
                loss = loss + nn.functional.mse_loss(predicted, neck.colour[has_depth].detach())
        return loss

    def _depth_with_dropout(
        self, streams: TwoStreams, batch: Batch, colour: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Depth features, which frames pretend to be dark, and which frames kept their depth."""
        recipe, chances = self.recipe, torch.rand_like(batch.view[:, :2])
        has_depth = batch.depth.flatten(1).any(1) & (chances[:, 0] >= recipe.depth_dropout)
        dark = (has_depth & (chances[:, 1] < recipe.darkness))[:, None, None, None]
        depth = colour.new_zeros(*colour.shape[:3], streams.depth.channels).permute(0, 3, 1, 2)
        if has_depth.any():  # the other frames' features would be zero
            with torch.set_grad_enabled(recipe.tune_depth):
                features = self.depth_features(batch.depth[has_depth], batch.view[has_depth])
            depth[has_depth] = features.to(depth.dtype)
        return depth, dark, has_depth

    def _regions(self, stage: ProposalStage, proposals: Tensor, targets: Targets) -> Tensor:
        if self.recipe.architecture.predictor == "softmax":
            return sample_regions(proposals, targets, self.recipe.background_overlap)
        return torch.cat([proposals, losses.jittered(targets)], 1)

    def _detection_loss(self, branch: Branch, targets: Targets) -> Tensor:
        widened = self._vocabulary.widened
        loss, dense, dense_targets = torch.zeros(()), branch.dense, targets
        for prediction in branch.predictions:
            if self.recipe.architecture.predictor == "softmax":
                loss = loss + fast_rcnn_loss(branch.regions, prediction, targets)
                continue
            prediction = prediction._replace(logits=widened(prediction.logits))
            loss = loss + losses.refinement_loss(branch.regions, prediction, targets)
            if prediction.objectness is not None:
                dense_targets = losses.class_free(branch.regions, prediction, targets)
                any_object = prediction._replace(logits=prediction.objectness)
                loss = loss + losses.refinement_loss(
                    branch.regions, any_object, dense_targets, with_boxes=False
                )
        if dense_targets is targets:
            dense = dense._replace(logits=widened(dense.logits))
        return losses.proposal_loss(self._proposal_stage(), dense, dense_targets) + loss

    def _proposal_stage(self) -> ProposalStage:
        """The one that learns."""
        return self.network.heads.proposals


class AdditionPhase(DetectionPhase):
    """Fine-tuning: only the newest added branch learns."""

    def __init__(self, network: Network, recipe: Recipe, vocabulary: Vocabulary) -> None:
        super().__init__(network, recipe, vocabulary)
        self.trained = [network.streams.additions[-1], network.heads.additions[-1]]
        network.requires_grad_(False)
        for module in self.trained:
            module.requires_grad_(True)

    def _regions(self, stage: ProposalStage, proposals: Tensor, targets: Targets) -> Tensor:
        heads = self.network.heads
        if stage is self._proposal_stage():
            return super()._regions(stage, proposals, targets)
        # Other branches' regions are skipped, except those that send messages in RJA's graph.
        sends_messages = isinstance(heads, RjaHeads) and stage is heads.proposals
        return proposals if sends_messages else proposals[:, :0]

    def _proposal_stage(self) -> ProposalStage:
        return cast(ProposalStage, self.network.heads.additions[-1].proposals)
