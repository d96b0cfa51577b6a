"""Cross-modal feature fusion (section III-A)."""

from __future__ import annotations

import torch
from torch import Tensor, nn


class CrossModalFusion(nn.Module):
    """Concatenation along channels (eqs. 1, 2), then a 1x1 convolution.

    Pooling is linear, so fusing the whole maps once equals fusing each pooled region, and lets the
    proposal stage see depth too.
    """

    def __init__(self, colour_channels: int, depth_channels: int) -> None:
        super().__init__()
        self.embed = nn.Conv2d(colour_channels + depth_channels, colour_channels, 1, bias=False)
        # Starts by passing colour through, so that depth counts only as far as it proves useful.
        nn.init.dirac_(self.embed.weight)

    def forward(self, colour: Tensor, depth: Tensor) -> Tensor:
        return self.embed(torch.cat([colour, depth], 1))
