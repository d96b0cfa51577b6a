"""RJA's RoI head: each proposal is a node of a graph, whose final state gives class and box."""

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

    def forward(
        self, features: Tensor, proposals: Tensor, *detail: Tensor
    ) -> tuple[Prediction, dict[str, Tensor]]:
        """The map [B, rows, columns, channels], proposals [B, N, 4] and any `RegionDetail`.

        The attention is the graph's `edges` [B, N, N], scaled so that the average weight is 1.
        """
        regions = torch.cat(
            [self.whole_image.expand(len(proposals), 1, 4), grown(proposals, self.margin)], 1
        )
        pooled = self.describe(crop(self.embed(features), regions, self.size).flatten(2))
        nodes, edges = self.inference(pooled[:, 1:], pooled[:, :1], proposals)
        # No edge starts at a node that sends no messages.
        senders = edges.shape[2]
        edges = nn.functional.pad(edges * senders, (0, edges.shape[1] - senders))
        return self.predictor(nodes, nodes, *detail), {"edges": edges}
