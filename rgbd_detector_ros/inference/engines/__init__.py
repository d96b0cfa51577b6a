"""The engines that run a network, and the choice of device, engine and precision."""

from __future__ import annotations

import logging
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

import numpy as np
import torch

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.inference.engines import pytorch
from rgbd_detector_ros.inference.engines.pytorch import TorchEngine
from rgbd_detector_ros.inference.inputs import NetworkInput
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_ros.networks.segmenter.network import Prompts

HAS_INT8 = platform.machine() == "x86_64"

# The first engine of a device, and its first precision, are the defaults.
_CHOICES: dict[str, dict[str, tuple[str, ...]]] = {
    "cpu": {"openvino": ("int8", "bf16", "fp32"), "torch": ("fp32",), "onnxruntime": ("fp32",)},
    "cuda": {"torch": ("fp16", "fp32"), "onnxruntime": ("fp32",)},
}

_log = logging.getLogger(__name__)


class Engine(Protocol):
    name: str

    def run(self, inputs: NetworkInput, stopwatch: Stopwatch) -> dict[str, np.ndarray]:
        """The network's outputs for one frame, by name, as new arrays without the batch axis."""

    def segment(self, prompts: Prompts) -> np.ndarray:
        """The segmenter's logits [N, S, S] for one frame's boxes."""


def choose_device(device: str) -> torch.device:
    _check_device_name(device)
    gpus, problem = (0, None) if device == "cpu" else _usable_gpus()
    if device == "auto":
        device = "cuda" if gpus else "cpu"
        if problem:
            _log.warning("using the CPU: %s", problem)
    chosen = torch.device(device)
    if chosen.type == "cuda" and problem:
        raise InputError(f"device {device} was asked for, but {problem}")
    if chosen.type == "cuda" and (chosen.index or 0) >= gpus:
        raise InputError(
            f"device {device} was asked for, but PyTorch sees {gpus} GPUs; "
            "choose auto or cpu, or install a CUDA build of PyTorch and its driver"
        )
    return chosen


class EngineChoice(NamedTuple):
    """What runs a network, with every `auto` decided but ONNX Runtime's device."""

    device: str
    engine: str
    precision: str
    threads: int

    @classmethod
    def of(
        cls, device: str, engine: str, precision: str, threads: int, has_int8: bool = True
    ) -> EngineChoice:
        if threads < 0:
            raise InputError(f"threads is {threads}; give a positive number, or 0 for all cores")
        if engine == "onnxruntime":  # it finds the GPU itself, also where PyTorch has none
            _check_device_name(device)
            precision = _pick("precision", precision, _CHOICES["cpu"][engine], f"in {engine}")
            return cls(device, engine, precision, threads)

        if device == "auto" and (engine == "openvino" or precision in ("int8", "bf16")):
            device = "cpu"
        chosen = choose_device(device)
        engines = _CHOICES[chosen.type]
        engine = _pick("engine", engine, tuple(engines), f"on {chosen.type}")
        precisions = engines[engine]
        if not (has_int8 and HAS_INT8):
            precisions = tuple(name for name in precisions if name != "int8")
        precision = _pick("precision", precision, precisions, f"for this model in {engine}")
        return cls(str(chosen), engine, precision, threads)


def create_engine(
    weights: Weights, device: str, engine: str, precision: str, threads: int
) -> Engine:
    device, engine, precision, threads = EngineChoice.of(
        device, engine, precision, threads, bool(weights.int8_ranges)
    )
    if threads:
        torch.set_num_threads(threads)
    if engine == "onnxruntime":
        with _needing_onnx_runtime():
            from rgbd_detector_ros.inference.engines.onnx_runtime import OnnxRuntimeEngine

            return OnnxRuntimeEngine(weights, device, threads)
    if engine == "openvino":
        from rgbd_detector_ros.inference.engines.openvino import OpenVinoEngine

        return OpenVinoEngine(weights, precision, threads)
    architecture = weights.description.architecture
    return TorchEngine(weights.build(), architecture, torch.device(device), precision)


def compile_network(
    build: Callable[[], torch.nn.Module], example: np.ndarray, key: str, choice: EngineChoice
) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    """A network apart from the model, as a function from one array to its named outputs.

    `key` stands for its weights and code. `build` is not called if the result is cached.
    """
    device, engine, precision, threads = choice
    if engine == "onnxruntime":
        with _needing_onnx_runtime():
            from rgbd_detector_ros.inference.engines import onnx_runtime

            return onnx_runtime.compile_network(build, example, key, device, threads)
    if engine == "openvino":
        from rgbd_detector_ros.inference.engines import openvino

        return openvino.compile_network(build, example, key, precision, threads)
    return pytorch.compile_network(build(), example, torch.device(device))


@contextmanager
def _needing_onnx_runtime() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"the onnxruntime engine needs {error.name}; run `pip install onnxscript onnxruntime`, "
            "or onnxruntime-gpu for a GPU"
        ) from error


def _check_device_name(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d{1,2})?", device):
        raise InputError(f"no device {device!r}; choose auto, cpu, cuda or cuda:N")


def _usable_gpus() -> tuple[int, str | None]:
    """Their number, and the reason if there is a GPU that PyTorch cannot use."""
    present = torch.cuda.device_count()  # this includes GPUs whose driver is too old
    if torch.cuda.is_available():
        return present, None
    if not present:
        return 0, None
    return 0, (
        f"the GPU cannot run this PyTorch, which needs a driver for CUDA {torch.version.cuda}; "
        "update the driver, or install a PyTorch built for the CUDA version that nvidia-smi shows"
    )


def _pick(setting: str, value: str, choices: tuple[str, ...], where: str) -> str:
    if value == "auto":
        return choices[0]
    if value not in choices:
        raise InputError(f"no {setting} {value!r} {where}; choose auto, {', '.join(choices)}")
    return value
