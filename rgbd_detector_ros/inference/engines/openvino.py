"""The CPU: each stage traced from PyTorch once, cached on disk, and compiled by OpenVINO."""

from __future__ import annotations

import logging
import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rgbd_detector_ros.cache import cached_folder, file_hash
from rgbd_detector_ros.inference.inputs import NetworkInput, blank_input
from rgbd_detector_ros.inference.memory import free_memory
from rgbd_detector_ros.inference.quantization import HAS_VNNI, quantize
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_ros.networks.streams.dinov2 import DinoV2

# OpenVINO reports its use to its maker on import, and only recent releases have a switch for it.
# Every release falls back to a silent stub when its telemetry package cannot be imported.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino as ov  # noqa: E402

_DEFINING_SOURCES = ("geometry/*.py", "networks/**/*.py", "inference/**/*.py")


class OpenVinoEngine:
    def __init__(self, weights: Weights, precision: str, threads: int) -> None:
        int8 = precision == "int8"
        key = (weights.fingerprint(), int8, HAS_VNNI, ov.get_version(), _source_fingerprint())
        folder = cached_folder("engines", key, lambda draft: _convert(weights, int8, draft))
        free_memory()

        self._architecture = weights.description.architecture
        reduced = precision != "fp32"
        self.name = f"openvino {precision if int8 or _has_bf16() else 'fp32'} on cpu"
        # Geometry and box coordinates need more than bf16's 8 bits.
        self._stages = {
            path.stem: compile_model(
                path, reduced and path.stem == "streams", threads
            ).create_infer_request()
            for path in folder.glob("*.xml")
        }

    def run(self, inputs: NetworkInput, stopwatch: Stopwatch) -> list[np.ndarray]:
        def infer(stage: str, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
            outputs = self._stages[stage].infer(arrays, share_inputs=True, share_outputs=True)
            stopwatch.lap(stage)
            return outputs.to_tuple()

        rgb, *geometry = inputs.arrays(self._architecture)
        if geometry:
            depth, view, dark = geometry
            geometry = [*infer("hha", depth, view), dark]
        return [each[0].copy() for each in infer("heads", *infer("streams", rgb, *geometry))]


def trace(module: nn.Module, example: tuple[Tensor, ...]) -> ov.Model:
    with warnings.catch_warnings():
        # The tracer warns that shapes become fixed, as they should.
        warnings.simplefilter("ignore")
        shapes = [each.shape for each in example]
        return ov.convert_model(module, example_input=example, input=shapes)


def compile_model(
    model: ov.Model | Path, reduced: bool, threads: int, streams: int = 1
) -> ov.CompiledModel:
    """`streams` is how many inputs it works on at once."""
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "bf16" if reduced and _has_bf16() else "f32",
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": streams,
        "ENABLE_CPU_PINNING": False,  # a robot's cores are shared
    }
    return _core().compile_model(model, "CPU", settings)


@cache
def _core() -> ov.Core:
    return ov.Core()


def _has_bf16() -> bool:
    """Emulated bf16 is slower than fp32."""
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _convert(weights: Weights, int8: bool, folder: Path) -> None:
    logging.getLogger(__name__).info("building the CPU engine; later starts will reuse it")
    network, architecture = weights.build().requires_grad_(False), weights.description.architecture
    rgb, *geometry = map(torch.from_numpy, blank_input(architecture).arrays(architecture))
    examples: dict[str, tuple[Tensor, ...]] = {}
    if geometry:
        depth, view, dark = geometry
        examples["hha"] = (depth, view)
        geometry = [network.hha(depth, view), dark]
    examples["streams"] = (rgb, *geometry)
    examples["heads"] = (network.streams(rgb, *geometry).contiguous(),)
    if int8:
        assert isinstance(network.streams.colour, DinoV2)
        quantize(network.streams.colour, weights.int8_ranges)
    for stage, example in examples.items():
        model = trace(network.get_submodule(stage), example)
        ov.save_model(model, folder / f"{stage}.xml", compress_to_fp16=False)


def _source_fingerprint() -> list[str]:
    """An engine is stale once the code that it was traced from changes."""
    package = Path(__file__).parents[2]
    return [file_hash(path) for each in _DEFINING_SOURCES for path in sorted(package.glob(each))]
