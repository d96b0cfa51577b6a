"""From the neck's maps to scored boxes and attention: proposals, then the RoI heads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.added_branch import ADDED_CHANNELS, AddedHead
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.cmac.head import AttentionHead
from rgbd_detector_ros.networks.predictors import Prediction, Predictor
from rgbd_detector_ros.networks.predictors.embedding import RegionDetail
from rgbd_detector_ros.networks.predictors.taught import TaughtPredictor
from rgbd_detector_ros.networks.proposals import ProposalStage, ScoredBoxes
from rgbd_detector_ros.networks.rja.attention import JointAttention
from rgbd_detector_ros.networks.rja.head import GraphHead

RegionSampler = Callable[[ProposalStage, Tensor], Tensor]
"""From a stage and its proposals [B, N, 4] to the regions [B, M, 4] that training wants scored."""


class Branch(NamedTuple):
    """The raw outputs for the base classes, or for the classes that one fine-tuning added."""

    dense: ScoredBoxes
    """The proposal stage's box and logits for every cell."""
    proposals: ScoredBoxes
    regions: Tensor
    """What the RoI heads scored: the proposals' boxes, unless a sampler chose others."""
    predictions: list[Prediction]
    """One from each RoI head. Only CMAC without fusion has two."""


class RawOutputs(NamedTuple):
    branches: list[Branch]
    """The base branch first."""
    attention: dict[str, Tensor]


class Heads(nn.Module):
    """Inference decodes what `predict` returns, and training computes its losses from it."""

    second_stages: nn.ModuleList
    """The RoI heads."""
    reported: Tensor
    """[columns, classes]: 1 where a class reports a score column. Fine-tuning drops and joins."""

    def __init__(self, architecture: Architecture, classes: int, colour_width: int) -> None:
        super().__init__()
        columns = classes + len(architecture.dropped)
        self.base_classes = columns - sum(architecture.additions) - len(architecture.taught)
        embeds = architecture.predictor == "embedding"
        self.proposals = ProposalStage(architecture, 1 if embeds else self.base_classes)
        self.detail = RegionDetail(architecture, colour_width) if embeds else None
        self._other_widths = [ADDED_CHANNELS] * len(architecture.additions)
        self._other_widths += [colour_width] if embeds else []
        self.additions = nn.ModuleList(
            AddedHead(architecture, self.base_classes, count) for count in architecture.additions
        )
        self.taught: TaughtPredictor | None = None
        if architecture.taught:
            self.taught = TaughtPredictor(architecture, self.base_classes, colour_width)
        self._has_fine = bool(architecture.fine_channels)
        reported = torch.eye(columns)
        for added, earlier in architecture.joined:
            reported[added, earlier] = 1
        kept = [column for column in range(columns) if column not in architecture.dropped]
        # Columns are numbered in the order that they were added, but taught ones are computed last.
        computed = sorted(range(columns), key=lambda column: column in architecture.taught)
        self.register_buffer("reported", reported[computed][:, kept], persistent=False)

    def forward(self, joined_maps: Tensor, *more_maps: Tensor) -> dict[str, Tensor]:
        """`more_maps` are the fine branch's and `MetricScale`'s, if the network has them."""
        others, remaining = self._other_widths, iter(more_maps)
        maps = joined_maps.float().split([joined_maps.shape[3] - sum(others), *others], 3)
        fine = next(remaining).float() if self._has_fine else None
        return self.decode(self.predict(maps, fine), maps[-1], next(remaining, None))

    def predict(
        self,
        maps: Sequence[Tensor],
        fine: Tensor | None = None,
        sampler: RegionSampler | None = None,
    ) -> RawOutputs:
        """From `NeckOutputs.maps`, and the fine branch's map."""
        fused, *added_maps = maps[: 1 + len(self.additions)]
        roi_maps, image_attention = self._roi_maps(fused)

        branches = []
        stages = [self.proposals, *(head.proposals for head in self._added_heads())]
        for stage, features in zip(stages, [roi_maps[0], *added_maps], strict=True):
            dense = stage(features, fine)
            proposals = stage.select(dense)
            regions = sampler(stage, proposals.boxes.detach()) if sampler else proposals.boxes
            branches.append(Branch(dense, proposals, regions, []))

        # Every branch's regions pass the RoI heads together.
        base, *added = branches
        regions = torch.cat([branch.regions for branch in branches], 1)
        counts = [branch.regions.shape[1] for branch in branches]
        detail = [self.detail(regions, maps[-1], fine)] if self.detail else []
        attentions = []
        for roi_head, features in zip(self.second_stages, roi_maps, strict=True):
            prediction, attention = roi_head(features, regions, *detail)
            attentions.append(attention)
            for_base, *for_added = prediction.split(counts)
            base.predictions.append(for_base)
            for branch, head, added_map, base_prediction in zip(
                added, self._added_heads(), added_maps, for_added, strict=True
            ):
                branch.predictions.append(head(added_map, branch.regions, base_prediction))
        return RawOutputs(branches, image_attention | _mean(attentions))

    def decode(self, raw: RawOutputs, deepest: Tensor, scale: Tensor | None) -> dict[str, Tensor]:
        """`boxes` [B, N, 4] and `scores` [B, N, classes] before NMS, and the attention.

        The embedding predictor adds `objectness` and `embeddings` for the base branch's boxes.
        Only taught classes read the backbone's deepest layer and the metric scale.
        """
        decoded = []
        owners = [self.second_stages[0], *self.additions]
        for owner, branch in zip(owners, raw.branches, strict=True):
            predictor = cast(Predictor, owner.predictor)
            by_head = [predictor.decode(branch.proposals, one) for one in branch.predictions]
            decoded.append(_mean(by_head))
        boxes = torch.cat([one["boxes"] for one in decoded], 1)
        scores = _block_diagonal([one["scores"] for one in decoded])
        if self.taught:
            base = (decoded[0][name] for name in ("boxes", "objectness", "scores"))
            taught = self.taught(*base, deepest, scale)
            added_boxes = boxes.shape[1] - taught.shape[1]
            scores = torch.cat([scores, nn.functional.pad(taught, (0, 0, 0, added_boxes))], 2)
        if self.additions or self.taught:
            scores = scores @ self.reported
        return decoded[0] | {"boxes": boxes, "scores": scores} | raw.attention

    def _added_heads(self) -> list[AddedHead]:
        return cast(list[AddedHead], list(self.additions))

    def _roi_maps(self, fused: Tensor) -> tuple[Sequence[Tensor], dict[str, Tensor]]:
        """The map that each RoI head reads, and any attention over the whole image."""
        return fused.chunk(len(self.second_stages), 3), {}


class CmacHeads(Heads):
    """Its attention is `context` [B, N, K, K] and `parts` [B, N, parts, 4]."""

    def __init__(self, architecture: Architecture, classes: int, colour_width: int) -> None:
        super().__init__(architecture, classes, colour_width)
        unfused = architecture.depth is not None and not architecture.fusion
        self.second_stages = nn.ModuleList(
            AttentionHead(architecture, self.base_classes) for _ in range(2 if unfused else 1)
        )


class RjaHeads(Heads):
    """Its attention is `joint` [B, rows, columns] and `edges` [B, N, N]."""

    def __init__(self, architecture: Architecture, classes: int, colour_width: int) -> None:
        super().__init__(architecture, classes, colour_width)
        self.attention = JointAttention(architecture)
        self.second_stages = nn.ModuleList([GraphHead(architecture, self.base_classes)])

    def _roi_maps(self, fused: Tensor) -> tuple[Sequence[Tensor], dict[str, Tensor]]:
        features, joint = self.attention(fused)
        return [features], {"joint": joint.mean(3)}


def _mean(by_head: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
    """Each output's mean over the RoI heads."""
    if len(by_head) == 1:
        return by_head[0]
    return {name: torch.stack([one[name] for one in by_head]).mean(0) for name in by_head[0]}


def _block_diagonal(scores: Sequence[Tensor]) -> Tensor:
    """Join the branches' scores [B, N, classes]. A box scores 0 for other branches' classes."""
    total, start, rows = sum(block.shape[2] for block in scores), 0, []
    for block in scores:
        end = start + block.shape[2]
        rows.append(nn.functional.pad(block, (start, total - end)))
        start = end
    return torch.cat(rows, 1)
