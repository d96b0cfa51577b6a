"""The colour and depth backbones, and the neck that turns their features into one map."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.added_branch import AddedNeck
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.backbones.alexnet import AlexNet
from rgbd_detector_ros.networks.backbones.depth import DepthBackbone
from rgbd_detector_ros.networks.backbones.dinov2 import DinoV2
from rgbd_detector_ros.networks.backbones.fine import FineBranch
from rgbd_detector_ros.networks.backbones.resnet import ResNet
from rgbd_detector_ros.networks.backbones.small import SmallNet
from rgbd_detector_ros.networks.backbones.vgg import VGG
from rgbd_detector_ros.networks.cmac.fusion import CrossModalFusion
from rgbd_detector_ros.networks.layers import Residual, convolution

_DEPTH_BACKBONES: dict[str | None, type[DepthBackbone]] = {
    "resnet18": ResNet,
    "small": SmallNet,
    "alexnet": AlexNet,
}


def colour_backbone(architecture: Architecture) -> VGG | DinoV2:
    return VGG() if architecture.colour == "vgg16" else DinoV2(architecture)


class NeckOutputs(NamedTuple):
    maps: list[Tensor]
    """The fused map, one for each added branch, and for the embedding predictor the backbone's
    deepest layer. All are [B, rows, columns, channels]."""
    colour: Tensor
    """[B, channels, rows, columns] before fusion, which training teaches depth to predict."""


class ColourStream(nn.Module):
    """A colour backbone and a neck, for RJA and for CMAC without depth.

    Calling it runs only the neck. The backbones are separate stages of `forward_pass`, because
    models share a compiled colour backbone, and training reads its features from a cache.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.colour = colour_backbone(architecture)
        wide, channels = self.colour.channels, architecture.channels
        self.narrow = convolution(wide, channels, 1) if wide != channels else nn.Identity()
        self.neck = _neck(architecture)
        self.additions = nn.ModuleList(
            AddedNeck(architecture, self.colour.width) for _ in architecture.additions
        )
        self.fine = FineBranch(architecture) if architecture.fine_channels else None
        self.passes_deepest = architecture.predictor == "embedding"

    def forward(self, *features: Tensor) -> Tensor:
        """The maps joined along their channels, since engines pass one tensor between stages."""
        return torch.cat(self.run_neck(*features).maps, 3)

    def run_neck(
        self, colour: Tensor, depth: Tensor | None = None, dark: Tensor | None = None
    ) -> NeckOutputs:
        """From the backbones' features. `dark` [B, 1, 1, 1] is 1 where colour shows nothing."""
        narrowed = self.narrow(colour.permute(0, 3, 1, 2))
        fused = self._fuse(narrowed, depth, dark).permute(0, 2, 3, 1)
        deepest = colour[..., -self.colour.width :]
        if dark is not None:
            deepest = deepest * (1 - dark.to(colour.dtype))
        maps = [fused, *(neck(deepest, fused) for neck in self.additions)]
        return NeckOutputs([*maps, deepest] if self.passes_deepest else maps, narrowed)

    def _fuse(self, colour: Tensor, depth: Tensor | None, dark: Tensor | None) -> Tensor:
        return self.neck(colour)


class TwoStreams(ColourStream):
    """Colour and depth backbones, with cross-modal fusion before the neck."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.depth = _DEPTH_BACKBONES[architecture.depth]()
        self.fusion = CrossModalFusion(architecture.channels, self.depth.channels)
        self.depth_neck = None if architecture.fusion else _neck(architecture)

    def _fuse(self, colour: Tensor, depth: Tensor | None, dark: Tensor | None) -> Tensor:
        assert depth is not None
        assert dark is not None
        depth, dark = depth.to(colour.dtype), dark.to(colour.dtype)
        if self.depth_neck is None:
            return self.neck(self.fusion(colour, depth, dark))
        # The ablation without fusion: one map for each stream, joined along the channels.
        return torch.cat([self.neck(colour), self.depth_neck(self.fusion.imagine(depth))], 1)


def _neck(architecture: Architecture) -> nn.Sequential:
    widths = (architecture.channels, architecture.bottleneck)
    return nn.Sequential(*(Residual(*widths, dilation) for dilation in architecture.dilations))
