"""Plain PyTorch: the reference for the other engines, and all of the CUDA one but its graph."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from rgbd_detector_ros.inference.inputs import NetworkInput, blank_input
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.network import Network

_ALIGNMENT = 256


class EagerEngine:
    """The inputs share one buffer and the outputs another, so a frame is one copy each way."""

    def __init__(
        self, network: Network, architecture: Architecture, device: torch.device, precision: str
    ) -> None:
        self.name = f"torch {precision} on {device}"
        self._architecture = architecture
        self.network = network.to(device).requires_grad_(False)
        if precision == "fp16":
            self.network.streams.half()

        examples = [
            torch.from_numpy(each) for each in blank_input(architecture).arrays(architecture)
        ]
        size = sum(_padded_size(each) for each in examples)
        self._staged = torch.zeros(size, dtype=torch.uint8, pin_memory=device.type == "cuda")
        self._uploaded = torch.zeros(size, dtype=torch.uint8, device=device)
        self._slots = [each.numpy() for each in _views(self._staged, examples)]
        self._arguments = _views(self._uploaded, examples)
        for argument, example in zip(self._arguments, examples, strict=True):
            argument.copy_(example)  # a focal length of zero would fill the warm-up with NaN
        self._shapes = [each.shape[1:] for each in self.network(*self._arguments)]

    def run(self, inputs: NetworkInput, stopwatch: Stopwatch) -> list[np.ndarray]:
        for slot, array in zip(self._slots, inputs.arrays(self._architecture), strict=True):
            slot[...] = array
        self._uploaded.copy_(self._staged, non_blocking=True)
        packed = self.compute().cpu()  # the only wait for the device
        pieces = packed.split([shape.numel() for shape in self._shapes])
        stopwatch.lap("network")
        return [each.view(shape).numpy() for each, shape in zip(pieces, self._shapes, strict=True)]

    def compute(self) -> Tensor:
        """From the uploaded buffer to the packed outputs, wholly on the device."""
        return torch.cat([each.flatten() for each in self.network(*self._arguments)])


def _views(buffer: Tensor, examples: list[Tensor]) -> list[Tensor]:
    pieces = buffer.split([_padded_size(each) for each in examples])
    return [
        piece[: each.nbytes].view(each.dtype).view(each.shape)
        for piece, each in zip(pieces, examples, strict=True)
    ]


def _padded_size(tensor: Tensor) -> int:
    return -(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT
