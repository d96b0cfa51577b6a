"""RJA's second stage: each proposal is a node of a graph, whose final state gives class and box."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.boxes import crop, grown
from rgbd_detector_ros.networks.predictors import Prediction, create_predictor
from rgbd_detector_ros.networks.rja.graph import GraphInference


class GraphHead(nn.Module):
    whole_image: Tensor

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        channels, embedding, hidden = (
            architecture.channels,
            architecture.embedding,
            architecture.hidden,
        )
        self.size, self.margin = architecture.local_size, architecture.margin
        self.embed: nn.Module = nn.Identity()
        if embedding != channels:
            self.embed = nn.Sequential(nn.Linear(channels, embedding), nn.LayerNorm(embedding))
        self.describe = nn.Sequential(nn.Linear(self.size**2 * embedding, hidden), nn.ReLU())
        self.inference = GraphInference(hidden, architecture.graph_steps, architecture.proposals)
        self.predictor = create_predictor(architecture, hidden, classes)
        self.register_buffer("whole_image", torch.tensor([0.0, 0, 1, 1]), persistent=False)

    def forward(self, features: Tensor, proposals: Tensor) -> tuple[Prediction, Tensor]:
        """The map [B, rows, columns, channels] and proposals [B, N, 4]; also gives the edges."""
        regions = torch.cat(
            [self.whole_image.expand(len(proposals), 1, 4), grown(proposals, self.margin)], 1
        )
        described = self.describe(crop(self.embed(features), regions, self.size).flatten(2))
        nodes, edges = self.inference(described[:, 1:], described[:, :1], proposals)
        return self.predictor(nodes, nodes), edges
