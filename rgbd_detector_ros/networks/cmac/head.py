"""The second stage: a class and a better box for each proposal (sections III-B to III-D)."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.boxes import crop, move_sides
from rgbd_detector_ros.networks.cmac.context import GlobalContext
from rgbd_detector_ros.networks.cmac.parts import PartAttention
from rgbd_detector_ros.networks.layers import offset_layer, perceptron, score_layer

_OFFSET_SCALE = 0.2


class Refined(NamedTuple):
    boxes: Tensor
    """[B, N, 4]"""
    logits: Tensor
    """[B, N, classes]"""
    context: Tensor
    """[B, N, K, K]"""
    parts: Tensor
    """[B, N, parts, 4], in fractions of the proposal."""


class AttentionHead(nn.Module):
    whole_image: Tensor

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        channels, hidden = architecture.embedding, architecture.hidden
        self.global_size, self.local_size = architecture.global_size, architecture.local_size
        self.embed_global = nn.Sequential(
            nn.Linear(architecture.channels, channels), nn.LayerNorm(channels)
        )
        self.embed_local = nn.Linear(architecture.channels, channels)
        self.embed_box = perceptron(4, channels, channels)
        self.context = GlobalContext(channels, self.global_size, architecture.context_steps, hidden)
        self.parts = PartAttention(channels, self.local_size, architecture.parts, hidden)
        self.classify = score_layer(2 * hidden, classes)
        self.regress = offset_layer(hidden)
        self.register_buffer("whole_image", torch.tensor([0.0, 0, 1, 1]), persistent=False)

    def forward(self, fused: Tensor, proposals: Tensor) -> Refined:
        """The fused map [B, rows, columns, channels] and proposals [B, N, 4]."""
        batch, count = proposals.shape[:2]
        everything = self.whole_image.expand(batch, 1, 4)
        slices = crop(self.embed_global(fused), everything, self.global_size).flatten(1, 3)
        local = crop(self.embed_local(fused), proposals, self.local_size)  # [B, N, S, S, D]

        # z also says where the proposal is, so that attention can look beside or below it.
        z = local.mean((2, 3)) + self.embed_box(4 * proposals - 2)
        global_feature, alpha = self.context(slices, z)
        local_feature, parts = self.parts(local.flatten(0, 1))
        local_feature = local_feature.unflatten(0, (batch, count))

        logits = self.classify(torch.cat([local_feature, global_feature], 2))  # eq. 14
        offsets = _OFFSET_SCALE * self.regress(local_feature).float()  # eq. 15
        return Refined(
            move_sides(proposals, offsets),
            logits.float(),
            alpha.unflatten(2, (self.global_size, self.global_size)),
            parts.unflatten(0, (batch, count)),
        )
