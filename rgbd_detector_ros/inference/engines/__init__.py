"""Ways to run the one network definition, and the choice between them."""

from __future__ import annotations

import platform
import re
from typing import Protocol

import numpy as np
import torch

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.inference.engines.cuda import CudaEngine
from rgbd_detector_ros.inference.engines.eager import EagerEngine
from rgbd_detector_ros.inference.inputs import NetworkInput
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.inference.weights import Weights

HAS_INT8 = platform.machine() == "x86_64"

# The first engine of a device, and its first precision, are the defaults.
_CHOICES: dict[str, dict[str, tuple[str, ...]]] = {
    "cpu": {"openvino": ("int8", "bf16", "fp32"), "torch": ("fp32",)},
    "cuda": {"torch": ("fp16", "fp32")},
}


class Engine(Protocol):
    name: str

    def run(self, inputs: NetworkInput, stopwatch: Stopwatch) -> list[np.ndarray]:
        """The network's outputs for one frame, without the batch axis. They are the caller's."""


def choose_device(device: str) -> torch.device:
    # The count alone includes GPUs whose driver is too old.
    gpus = torch.cuda.device_count() if device != "cpu" and torch.cuda.is_available() else 0
    if device == "auto":
        device = "cuda" if gpus else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d{1,2})?", device):
        raise InputError(f"no device {device!r}; choose auto, cpu, cuda or cuda:N")
    chosen = torch.device(device)
    if chosen.type == "cuda" and (chosen.index or 0) >= gpus:
        raise InputError(
            f"device {device} was asked for, but PyTorch sees {gpus} GPUs; "
            "choose auto or cpu, or install a CUDA build of PyTorch and its driver"
        )
    return chosen


def create_engine(
    weights: Weights, device: str, engine: str, precision: str, threads: int
) -> Engine:
    if device == "auto" and (engine == "openvino" or precision in ("int8", "bf16")):
        device = "cpu"
    chosen = choose_device(device)
    engines = _CHOICES[chosen.type]
    engine = _pick("engine", engine, tuple(engines), f"on {chosen.type}")
    precisions = engines[engine]
    if not (weights.int8_ranges and HAS_INT8):
        precisions = tuple(each for each in precisions if each != "int8")
    precision = _pick("precision", precision, precisions, f"for this model in {engine}")
    if threads < 0:
        raise InputError(f"threads is {threads}; give a positive number, or 0 for all cores")
    if threads:
        torch.set_num_threads(threads)

    if engine == "openvino":
        from rgbd_detector_ros.inference.engines.openvino import OpenVinoEngine

        return OpenVinoEngine(weights, precision, threads)
    kind = CudaEngine if chosen.type == "cuda" else EagerEngine
    return kind(weights.build(), weights.description.architecture, chosen, precision)


def _pick(setting: str, value: str, choices: tuple[str, ...], where: str) -> str:
    if value == "auto":
        return choices[0]
    if value not in choices:
        raise InputError(f"no {setting} {value!r} {where}; choose auto, {', '.join(choices)}")
    return value
