"""The fine branch: a map with cells of half the side, for objects as small as one coarse cell."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.architecture import STRIDES, Architecture
from rgbd_detector_ros.networks.layers import convolution
from rgbd_detector_ros.networks.pretrained import MEAN_COLOUR

_PIXEL_SCALE = 1 / 64


class FineBranch(nn.Module):
    """Adds the image's own edges to the fused map, which says only roughly where things are."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        channels, side = architecture.fine_channels, STRIDES[architecture.colour] // 2
        self.mean = nn.Buffer(torch.tensor(MEAN_COLOUR), persistent=False)
        self.from_pixels = nn.Sequential(
            nn.Conv2d(3, channels, side, side, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU(),
            convolution(channels, channels, 3),
        )
        self.fused_channels = architecture.channels
        self.from_fused = nn.Sequential(
            convolution(architecture.channels, 4 * channels, 1), nn.PixelShuffle(2)
        )
        self.mix = convolution(channels, channels, 3)

    def forward(self, rgb: Tensor, maps: Tensor, dark: Tensor | None = None) -> Tensor:
        """The uint8 image and the neck's maps to [B, 2 rows, 2 columns, channels]."""
        pixels = rgb.to(self.mean.dtype)
        if dark is not None:  # black in place of noise
            pixels = pixels * (1 - dark.to(pixels.dtype))
        pixels = (pixels - self.mean) * _PIXEL_SCALE
        fused = maps[..., : self.fused_channels]
        joined = self.from_pixels(pixels.permute(0, 3, 1, 2))
        joined = joined + self.from_fused(fused.permute(0, 3, 1, 2))
        return (joined + self.mix(joined.relu())).permute(0, 2, 3, 1)
