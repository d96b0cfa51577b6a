"""The whole network, in three stages that an engine may run at different precisions."""

from __future__ import annotations

from torch import Tensor, nn

from rgbd_detector_ros.geometry.hha import HHA
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.boxes import within
from rgbd_detector_ros.networks.cmac.fusion import CrossModalFusion
from rgbd_detector_ros.networks.cmac.head import AttentionHead
from rgbd_detector_ros.networks.colour_stream import ColourStream
from rgbd_detector_ros.networks.depth_stream import DepthStream
from rgbd_detector_ros.networks.layers import Residual, convolution
from rgbd_detector_ros.networks.proposals import ProposalStage


class Streams(nn.Module):
    """Both images to one fused map. Nearly all the arithmetic is here, and none on coordinates."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        channels = architecture.channels
        self.colour = ColourStream(architecture)
        self.depth = DepthStream()
        self.narrow = convolution(self.colour.channels, channels, 1)
        self.fusion = CrossModalFusion(channels, self.depth.channels)
        self.neck = nn.Sequential(*(Residual(channels, each) for each in architecture.dilations))

    def forward(self, rgb: Tensor, hha: Tensor) -> Tensor:
        colour = self.colour(rgb)
        return self.fuse(colour, self.depth(hha.to(self.colour.mean.dtype)))

    def fuse(self, colour: Tensor, depth: Tensor) -> Tensor:
        """The two streams' features to [B, rows, columns, channels]."""
        fused = self.fusion(self.narrow(colour.permute(0, 3, 1, 2)), depth)
        return self.neck(fused).permute(0, 2, 3, 1)


class Heads(nn.Module):
    """The fused map to scored boxes and their attention."""

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        self.proposals = ProposalStage(architecture, classes)
        self.attention = AttentionHead(architecture, classes)

    def forward(self, fused: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Boxes [B, N, 4], scores [B, N, classes], context [B, N, K, K], parts [B, N, parts, 4]."""
        proposals = self.proposals.select(self.proposals(fused))
        refined = self.attention(fused, proposals.boxes)
        scores = (proposals.logits.sigmoid() * refined.logits.sigmoid()).sqrt()
        parts = within(proposals.boxes[:, :, None], refined.parts)
        return refined.boxes, scores, refined.context, parts


class CMAC(nn.Module):
    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        self.hha = HHA()
        self.streams = Streams(architecture)
        self.heads = Heads(architecture, classes)

    def forward(self, rgb: Tensor, depth: Tensor, view: Tensor) -> tuple[Tensor, ...]:
        return self.heads(self.streams(rgb, self.hha(depth, view)).float())
