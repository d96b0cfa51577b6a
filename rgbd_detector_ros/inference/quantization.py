"""int8 for the two streams, from ranges measured after training and kept in the weights file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.cmac.network import CMAC

_SMOOTHING = 0.5
# Processors without VNNI add pairs of 8-bit products in 16 bits, which full weights would overflow.
_WEIGHT_LIMIT = 63


def measure_ranges(network: CMAC, batches: Iterable[Iterable[Tensor]]) -> dict[str, Tensor]:
    """The typical minimum and maximum [2, channels] of what enters each layer of the streams."""
    seen: dict[str, list[Tensor]] = defaultdict(list)

    def record(name: str, layer: nn.Module, inputs: tuple[Tensor]) -> None:
        values = inputs[0] if isinstance(layer, nn.Linear) else inputs[0].movedim(1, -1)
        seen[name].append(torch.stack(torch.aminmax(values.flatten(0, -2), dim=0)))

    hooks = [
        layer.register_forward_pre_hook(partial(record, name))
        for name, layer in _layers(network.streams)
    ]
    with torch.no_grad():
        for batch in batches:
            network(*batch)
    for hook in hooks:
        hook.remove()
    return {name: torch.stack(extremes).mean(0).cpu() for name, extremes in seen.items()}


def quantize(streams: nn.Module, ranges: Mapping[str, Tensor]) -> None:
    """Mark the layers with rounding steps, which a compiled engine turns into integer kernels."""
    for name, layer in list(_layers(streams)):
        parent, _, child = name.rpartition(".")
        setattr(streams.get_submodule(parent), child, _Rounded(layer, ranges[name]))


class _Rounded(nn.Module):
    def __init__(self, layer: nn.Linear | nn.Conv2d, extremes: Tensor) -> None:
        super().__init__()
        self.layer = layer
        self.gain = None
        weight = layer.weight.detach()
        if isinstance(layer, nn.Linear):
            # SmoothQuant (Xiao et al., 2023): a transformer's few huge channels would take the
            # whole range, so part of their size moves into the weights.
            loudness = extremes.abs().amax(0).clamp(min=1e-3) ** _SMOOTHING
            gain = weight.abs().amax(0).clamp(min=1e-5) ** (1 - _SMOOTHING) / loudness
            self.gain = nn.Parameter(gain, requires_grad=False)
            extremes, weight = extremes * gain, weight / gain
        low, high = min(float(extremes.min()), 0.0), max(float(extremes.max()), 1e-6)
        self.step = (high - low) / 255
        self.zero = round(-low / self.step)
        self.weight = nn.Parameter(weight, requires_grad=False)
        steps = weight.flatten(1).abs().amax(1).clamp(min=1e-8) / _WEIGHT_LIMIT
        self.weight_steps = nn.Parameter(steps, requires_grad=False)
        self.weight_zeros = nn.Parameter(torch.zeros_like(steps).int(), requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.gain is not None:
            x = x * self.gain
        x = torch.fake_quantize_per_tensor_affine(x, self.step, self.zero, 0, 255)
        weight = torch.fake_quantize_per_channel_affine(
            self.weight, self.weight_steps, self.weight_zeros, 0, -127, 127
        )
        layer = self.layer
        if isinstance(layer, nn.Linear):
            return nn.functional.linear(x, weight, layer.bias)
        return nn.functional.conv2d(
            x, weight, layer.bias, layer.stride, layer.padding, layer.dilation
        )


def _layers(streams: nn.Module) -> Iterator[tuple[str, nn.Linear | nn.Conv2d]]:
    for name, module in streams.named_modules():
        if isinstance(module, nn.Linear | nn.Conv2d):
            yield name, module
