"""The whole network, in stages that an engine may run at different precisions."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rgbd_detector_ros.geometry.hha import HHA
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.cmac.head import AttentionHead
from rgbd_detector_ros.networks.proposals import ProposalStage
from rgbd_detector_ros.networks.rja.attention import JointAttention
from rgbd_detector_ros.networks.rja.head import GraphHead
from rgbd_detector_ros.networks.streams import ColourStreams, TwoStreams


class CmacHeads(nn.Module):
    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        self.proposals = ProposalStage(architecture, classes)
        unfused = architecture.depth is not None and not architecture.fusion
        self.second_stages = nn.ModuleList(
            AttentionHead(architecture, classes) for _ in range(2 if unfused else 1)
        )

    def maps(self, fused: Tensor) -> tuple[Tensor, ...]:
        """What each second stage reads. The proposals come from the first."""
        return fused.chunk(len(self.second_stages), 3)

    def forward(self, fused: Tensor) -> tuple[Tensor, ...]:
        """Boxes [B, N, 4], scores [B, N, classes], context [B, N, K, K], parts [B, N, parts, 4]."""
        maps = self.maps(fused)
        proposals = self.proposals.select(self.proposals(maps[0]))
        answers = []
        for stage, features in zip(self.second_stages, maps, strict=True):
            assert isinstance(stage, AttentionHead)
            prediction, context, parts = stage(features, proposals.boxes)
            answers.append((*stage.predictor.decode(proposals, prediction), context, parts))
        return tuple(torch.stack(each).mean(0) for each in zip(*answers, strict=True))


class RjaHeads(nn.Module):
    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        self.attention = JointAttention(architecture)
        self.proposals = ProposalStage(architecture, classes)
        self.second_stages = nn.ModuleList([GraphHead(architecture, classes)])

    def maps(self, fused: Tensor) -> tuple[Tensor, ...]:
        return self.attention(fused)[:1]

    def forward(self, fused: Tensor) -> tuple[Tensor, ...]:
        """Boxes, scores, the joint attention's mean [B, rows, columns], and edges [B, N, N]."""
        features, joint = self.attention(fused)
        proposals = self.proposals.select(self.proposals(features))
        (stage,) = self.second_stages
        assert isinstance(stage, GraphHead)
        prediction, edges = stage(features, proposals.boxes)
        return (*stage.predictor.decode(proposals, prediction), joint.mean(3), edges)


class Network(nn.Module):
    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        self.hha = HHA()
        self.streams = (TwoStreams if architecture.depth else ColourStreams)(architecture)
        self.heads = (RjaHeads if architecture.network == "rja" else CmacHeads)(
            architecture, classes
        )

    def forward(self, rgb: Tensor, *geometry: Tensor) -> tuple[Tensor, ...]:
        """The image, then depth, view and darkness if used: `NetworkInput.arrays`."""
        if geometry:
            depth, view, dark = geometry
            geometry = (self.hha(depth, view), dark)
        return self.heads(self.streams(rgb, *geometry).float())
