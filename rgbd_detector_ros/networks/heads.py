"""From the streams' map to scored boxes, and to where each detector looked."""

from __future__ import annotations

from typing import cast

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks import addition
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.cmac.head import AttentionHead
from rgbd_detector_ros.networks.predictors import Prediction
from rgbd_detector_ros.networks.proposals import ProposalStage
from rgbd_detector_ros.networks.rja.attention import JointAttention
from rgbd_detector_ros.networks.rja.head import GraphHead


class Heads(nn.Module):
    """The proposal stage, a second stage for each map, and any branches that were added."""

    second_stages: nn.ModuleList
    reported: Tensor

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        columns = classes + len(architecture.dropped)
        self.own_classes = columns - sum(architecture.additions)
        self.proposals = ProposalStage(architecture, self.own_classes)
        self.additions = nn.ModuleList(
            addition.AddedHead(architecture, self.own_classes, each)
            for each in architecture.additions
        )
        reported = [each for each in range(columns) if each not in architecture.dropped]
        self.register_buffer("reported", torch.tensor(reported), persistent=False)

    def maps(self, fused: Tensor) -> tuple[Tensor, ...]:
        """What each second stage reads. The proposals come from the first."""
        return fused.chunk(len(self.second_stages), 3)

    def _split(self, streams: Tensor) -> tuple[Tensor, ...]:
        """The fused map, and each added branch's."""
        widths = [addition.CHANNELS] * len(self.additions)
        return tuple(streams.split([streams.shape[3] - sum(widths), *widths], 3))

    def _detect(self, maps: tuple[Tensor, ...], added: list[Tensor]) -> tuple[Tensor, ...]:
        """Boxes [B, N, 4], scores [B, N, classes], and the second stages' attention."""
        branches = [*zip(cast(list[addition.AddedHead], self.additions), added, strict=True)]
        own = self.proposals.propose(maps[0])
        others = [head.proposals.propose(features) for head, features in branches]
        groups = [each.boxes for each in (own, *others)]
        answers = []
        for module, fused in zip(self.second_stages, maps, strict=True):
            stage = cast(AttentionHead | GraphHead, module)
            prediction, *looked = stage(fused, torch.cat(groups, 1))
            pieces = (each.split([group.shape[1] for group in groups], 1) for each in prediction)
            first, *rest = map(Prediction, *pieces)
            found = stage.predictor.decode(own, first)
            for (head, features), proposals, old in zip(branches, others, rest, strict=True):
                new = head(features, proposals.boxes, old)
                found = _joined(*found, *head.predictor.decode(proposals, new))
            answers.append((found[0], found[1].index_select(2, self.reported), *looked))
        return tuple(torch.stack(each).mean(0) for each in zip(*answers, strict=True))


class CmacHeads(Heads):
    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__(architecture, classes)
        unfused = architecture.depth is not None and not architecture.fusion
        self.second_stages = nn.ModuleList(
            AttentionHead(architecture, self.own_classes) for _ in range(2 if unfused else 1)
        )

    def forward(self, streams: Tensor) -> tuple[Tensor, ...]:
        """Boxes, scores, context [B, N, K, K] and parts [B, N, parts, 4]."""
        fused, *added = self._split(streams)
        return self._detect(self.maps(fused), added)


class RjaHeads(Heads):
    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__(architecture, classes)
        self.attention = JointAttention(architecture)
        self.second_stages = nn.ModuleList([GraphHead(architecture, self.own_classes)])

    def maps(self, fused: Tensor) -> tuple[Tensor, ...]:
        return self.attention(fused)[:1]

    def forward(self, streams: Tensor) -> tuple[Tensor, ...]:
        """Boxes, scores, the joint attention's mean [B, rows, columns], and edges [B, N, N]."""
        fused, *added = self._split(streams)
        features, joint = self.attention(fused)
        boxes, scores, edges = self._detect((features,), added)
        # Nothing is heard of an added branch's boxes. An average edge becomes 1.
        heard = edges.shape[2]
        edges = nn.functional.pad(edges * heard, (0, edges.shape[1] - heard))
        return boxes, scores, joint.mean(3), edges


def _joined(boxes: Tensor, scores: Tensor, more: Tensor, their: Tensor) -> tuple[Tensor, Tensor]:
    """Each group of boxes scores 0 for the other's classes."""
    upper = nn.functional.pad(scores, (0, their.shape[2]))
    lower = nn.functional.pad(their, (scores.shape[2], 0))
    return torch.cat([boxes, more], 1), torch.cat([upper, lower], 1)
