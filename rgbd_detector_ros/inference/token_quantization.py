"""int8 linear layers with a scale for each token, for OWL-ViT and SAM. It needs no data set."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from rgbd_detector_ros.inference.quantization import HAS_VNNI

# Processors without VNNI add pairs of 8-bit products in 16 bits, which full weights would overflow.
_WEIGHT_LIMIT = 127 if HAS_VNNI else 63


def calibration_image(size: int) -> Tensor:
    """[1, size, size, 3] of overlapping ellipses, which have a photograph's statistics.

    Calibrating on them keeps an image's result independent of the other images.
    """
    random = np.random.default_rng(0)
    image = np.full((size, size, 3), 128, np.uint8)
    for side in size / np.linspace(2, 40, 400):
        centre, axes = random.uniform(0, size, 2), random.uniform(0.3, 1.5, 2) * side
        ellipse = (centre.tolist(), axes.tolist(), random.uniform(0, 180))
        cv2.ellipse(image, ellipse, random.integers(0, 256, 3).tolist(), -1)
    return torch.from_numpy(cv2.GaussianBlur(image, (5, 5), 0)[None])


def quantize_linear_layers(layers: nn.Module, run_once: Callable[[], object]) -> None:
    """Make `layers` int8. `run_once` passes an input through them, to show the large channels."""
    linear = {name: layer for name, layer in layers.named_modules() if isinstance(layer, nn.Linear)}
    peaks: dict[str, Tensor] = {}

    def record(name: str, _layer: nn.Module, inputs: tuple[Tensor]) -> None:
        peaks[name] = inputs[0].abs().flatten(0, -2).amax(0)

    hooks = [
        layer.register_forward_pre_hook(partial(record, name)) for name, layer in linear.items()
    ]
    with torch.no_grad():
        run_once()
        for hook in hooks:
            hook.remove()
        for name, layer in linear.items():
            layers.set_submodule(name, _Int8Linear(layer, peaks[name]))


class _Int8Linear(nn.Module):
    """SmoothQuant with a scale per token. OWL-ViT's activations vary too much for just one."""

    def __init__(self, layer: nn.Linear, peaks: Tensor) -> None:
        super().__init__()
        # A channel that one input left quiet may be large in the next, hence the floor.
        gain = (layer.weight.abs().amax(0).clamp(min=1e-5) / peaks.clamp(min=0.5)).sqrt()
        weight = layer.weight / gain
        self.gain, self.bias = nn.Buffer(gain), layer.bias
        self.weight = nn.Buffer(weight if HAS_VNNI else weight[..., None, None])
        self.steps = nn.Buffer(weight.abs().amax(1).clamp(min=1e-8) / _WEIGHT_LIMIT)
        self.zeros = nn.Buffer(torch.zeros(len(weight), dtype=torch.int32))

    def forward(self, x: Tensor) -> Tensor:
        x = x * self.gain
        scale = torch.maximum(x.amax(-1, keepdim=True), -x.amin(-1, keepdim=True))
        x = torch.fake_quantize_per_tensor_affine(x * (1 / scale), 1 / 127, 128, 0, 255)
        weight = torch.fake_quantize_per_channel_affine(
            self.weight, self.steps, self.zeros, 0, -127, 127
        )
        if HAS_VNNI:
            return nn.functional.linear(x, weight) * scale + self.bias
        # Without VNNI, only OpenVINO's convolutions are faster in int8.
        product = torch.conv2d(x[:, None].permute(0, 3, 1, 2), weight)
        return product.permute(0, 2, 3, 1)[:, 0] * scale + self.bias
