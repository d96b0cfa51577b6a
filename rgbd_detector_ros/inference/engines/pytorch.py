"""The PyTorch engine, for CUDA and as the reference for the other engines on the CPU."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rgbd_detector_ros.inference.engines.cuda import (
    CudaGraph,
    disable_tf32,
    fold_batch_norms,
    overlap_backbones,
)
from rgbd_detector_ros.inference.inputs import NetworkInput, blank_input
from rgbd_detector_ros.inference.segmenting import blank_prompts, in_batches, load_segmenter
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.network import Network, forward_pass
from rgbd_detector_ros.networks.segmenter.network import Prompts

_ALIGNMENT = 256
_SEGMENTER_BATCH = {"cpu": 4, "cuda": 16}


class TorchEngine:
    def __init__(
        self, network: Network, architecture: Architecture, device: torch.device, precision: str
    ) -> None:
        self._architecture = architecture
        network = network.to(device).requires_grad_(False)
        segmenter = load_segmenter().to(device)
        stages: Mapping[str, Callable[..., Any]] = network.stages() | segmenter.stages(architecture)
        if device.type == "cuda":
            fold_batch_norms(network)
            network.to(memory_format=torch.channels_last)
            stages = overlap_backbones(stages, device)
        if precision == "fp16":
            network.streams.half()
        elif device.type == "cuda":
            disable_tf32()
        examples = blank_input(architecture).arrays(architecture)
        self._network = _Runner(partial(forward_pass, stages), examples, device)

        self._batch = _SEGMENTER_BATCH[device.type]
        self._segmenter = _Runner(
            lambda *batch: {"logits": segmenter(*batch)},
            blank_prompts(architecture, self._batch),
            device,
        )
        self.name = f"torch {precision} on {device}"
        if self._network.graph is not None:
            self.name += ", captured graph"

    def run(self, inputs: NetworkInput, stopwatch: Stopwatch) -> dict[str, np.ndarray]:
        outputs = self._network(*inputs.arrays(self._architecture))
        stopwatch.lap("network")
        return {name: batch[0] for name, batch in outputs.items()}

    def segment(self, prompts: Prompts) -> np.ndarray:
        return in_batches(lambda *batch: self._segmenter(*batch)["logits"], self._batch, prompts)


def compile_network(
    network: torch.nn.Module, example: np.ndarray, device: torch.device
) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    return _Runner(network.to(device), [example], device)


class _Runner:
    """Calls a function of tensors with arrays of fixed shapes.

    The inputs share one buffer and the outputs another, so a call is one upload and one download.
    """

    def __init__(
        self,
        function: Callable[..., dict[str, Tensor]],
        examples: Sequence[np.ndarray],
        device: torch.device,
    ) -> None:
        self._function = function
        tensors = [torch.from_numpy(example) for example in examples]
        size = sum(map(_padded_size, tensors))
        self._staged = torch.zeros(size, dtype=torch.uint8, pin_memory=device.type == "cuda")
        self._uploaded = torch.zeros(size, dtype=torch.uint8, device=device)
        self._slots = [view.numpy() for view in _views(self._staged, tensors)]
        self._arguments = _views(self._uploaded, tensors)
        self._upload(examples)  # all zeros would fill the warm-up with NaN
        self._shapes = {name: output.shape for name, output in function(*self._arguments).items()}
        self.graph = CudaGraph.capture(self._compute, device) if device.type == "cuda" else None

    def __call__(self, *arrays: np.ndarray) -> dict[str, np.ndarray]:
        self._upload(arrays)
        packed = self.graph.replay() if self.graph else self._compute()
        pieces = packed.cpu().split([shape.numel() for shape in self._shapes.values()])
        return {
            name: piece.numpy().reshape(shape)
            for (name, shape), piece in zip(self._shapes.items(), pieces, strict=True)
        }

    def _upload(self, arrays: Sequence[np.ndarray]) -> None:
        for slot, array in zip(self._slots, arrays, strict=True):
            slot[...] = array
        self._uploaded.copy_(self._staged, non_blocking=True)

    def _compute(self) -> Tensor:
        outputs = self._function(*self._arguments)
        return torch.cat([output.flatten() for output in outputs.values()])


def _views(buffer: Tensor, examples: list[Tensor]) -> list[Tensor]:
    pieces = buffer.split([_padded_size(example) for example in examples])
    return [
        piece[: example.nbytes].view(example.dtype).view(example.shape)
        for piece, example in zip(pieces, examples, strict=True)
    ]


def _padded_size(tensor: Tensor) -> int:
    return -(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT
