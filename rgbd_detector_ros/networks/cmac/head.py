"""CMAC's RoI head: a class and a better box for each proposal (sections III-B to III-D)."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.boxes import crop, grown, within
from rgbd_detector_ros.networks.cmac.context import AverageContext, GlobalContext
from rgbd_detector_ros.networks.cmac.parts import PartAttention
from rgbd_detector_ros.networks.layers import perceptron
from rgbd_detector_ros.networks.predictors import Prediction, create_predictor


class AttentionHead(nn.Module):
    whole_image: Tensor

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        channels, hidden = architecture.embedding, architecture.hidden
        self.global_size, self.local_size = architecture.global_size, architecture.local_size
        self.margin = architecture.margin
        self.embed_global = nn.Sequential(
            nn.Linear(architecture.channels, channels), nn.LayerNorm(channels)
        )
        self.embed_local = nn.Linear(architecture.channels, channels)
        self.embed_box = perceptron(4, channels, channels)
        self.context: nn.Module | None = None
        if architecture.context == "attention":
            self.context = GlobalContext(
                channels, self.global_size, architecture.context_steps, hidden
            )
        elif architecture.context == "average":
            self.context = AverageContext(channels, hidden)
        self.parts = PartAttention(channels, self.local_size, architecture.parts, hidden)
        self.predictor = create_predictor(architecture, 2 * hidden, classes)
        self.register_buffer("whole_image", torch.tensor([0.0, 0, 1, 1]), persistent=False)

    def forward(
        self, fused: Tensor, proposals: Tensor, *detail: Tensor
    ) -> tuple[Prediction, dict[str, Tensor]]:
        """The fused map [B, rows, columns, channels], proposals [B, N, 4] and any `RegionDetail`.

        The attention is `context` [B, N, K, K], and the boxes of the `parts` [B, N, parts, 4].
        """
        batch, count = proposals.shape[:2]
        regions = grown(proposals, self.margin)
        local = crop(self.embed_local(fused), regions, self.local_size)  # [B, N, S, S, D]
        local_feature, parts = (
            output.unflatten(0, (batch, count)) for output in self.parts(local.flatten(0, 1))
        )
        if self.context is None:
            global_feature = torch.zeros_like(local_feature)
            alpha = proposals.new_zeros(batch, count, self.global_size**2)
        else:
            everything = self.whole_image.expand(batch, 1, 4)
            slices = crop(self.embed_global(fused), everything, self.global_size).flatten(1, 3)
            # z also says where the proposal is, so that attention can look beside or below it.
            z = local.mean((2, 3)) + self.embed_box(4 * proposals - 2)
            global_feature, alpha = self.context(slices, z)

        both = torch.cat([local_feature, global_feature], 2)
        prediction = self.predictor(both, local_feature, *detail)  # eqs. 14, 15
        context = alpha.unflatten(2, (self.global_size, self.global_size))
        return prediction, {"context": context, "parts": within(regions[:, :, None], parts)}
