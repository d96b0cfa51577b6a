"""The whole network, and the one forward pass that every engine and the export run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn

from rgbd_detector_ros.geometry.hha import HHA
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.backbones import ColourStream, TwoStreams
from rgbd_detector_ros.networks.heads import CmacHeads, RjaHeads
from rgbd_detector_ros.networks.predictors.taught import MetricScale

REDUCED_PRECISION_STAGES = ("colour", "depth", "neck", "fine")
"""These do nearly all the arithmetic. HHA and the heads compute coordinates, and need float32."""


def forward_pass(
    stages: Mapping[str, Callable[..., Any]],
    rgb: Any,
    depth: Any = None,
    view: Any = None,
    dark: Any = None,
) -> dict[str, Any]:
    """Run the stages in order: `Network.stages` on tensors, or compiled copies of them on arrays.

    The other arguments are `NetworkInput.arrays`. `Heads.decode` describes the outputs. With the
    segmenter's `projection` among the stages, there is one more: `mask_features`.
    """
    features = [stages["colour"](rgb)]
    if depth is not None:
        features += [stages["depth"](stages["hha"](depth, view)), dark]
    maps = [stages["neck"](*features)]
    if "fine" in stages:
        maps.append(stages["fine"](rgb, maps[0], *features[2:]))
    if "scale" in stages:
        maps.append(stages["scale"](depth, view))
    outputs = stages["heads"](*maps)
    if "projection" in stages:
        outputs = {**outputs, "mask_features": stages["projection"](features[0])}
    return outputs


class Network(nn.Module):
    """Attribute names are the tensors' names in weights files, and so cannot change."""

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        self.hha = HHA()
        self.streams = (TwoStreams if architecture.depth else ColourStream)(architecture)
        heads = RjaHeads if architecture.network == "rja" else CmacHeads
        self.heads = heads(architecture, classes, self.streams.colour.width)

    def stages(self) -> dict[str, nn.Module]:
        """The parts that an engine may compile separately, each at its own precision."""
        stages: dict[str, nn.Module] = {"colour": self.streams.colour}
        if isinstance(self.streams, TwoStreams):
            stages |= {"hha": self.hha, "depth": self.streams.depth}
            if self.heads.taught:
                stages["scale"] = MetricScale()
        if self.streams.fine:
            stages["fine"] = self.streams.fine
        return stages | {"neck": self.streams, "heads": self.heads}

    def forward(self, rgb: Tensor, *depth_inputs: Tensor) -> dict[str, Tensor]:
        return forward_pass(self.stages(), rgb, *depth_inputs)

    def frozen(self) -> dict[str, Tensor]:
        """The pretrained tensors that training does not change and weights files do not store."""
        parameters = self.streams.colour.named_parameters("streams.colour")
        return {name: tensor for name, tensor in parameters if not tensor.requires_grad}
