"""The CPU: each stage traced from PyTorch once, cached on disk, and compiled by OpenVINO."""

from __future__ import annotations

import ctypes
import gc
import logging
import platform
import sys
import warnings
from pathlib import Path

import numpy as np
import torch

import rgbd_detector_ros
from rgbd_detector_ros.cache import cached_folder, file_hash
from rgbd_detector_ros.inference.inputs import NetworkInput, blank_input
from rgbd_detector_ros.inference.quantization import quantize
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.inference.weights import Weights

# OpenVINO reports its use to its maker on import, and only recent releases have a switch for it.
# Every release falls back to a silent stub when its telemetry package cannot be imported.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino as ov  # noqa: E402

_DEFINING_SOURCES = ("geometry/*.py", "networks/**/*.py", "inference/**/*.py")


class OpenVinoEngine:
    def __init__(self, weights: Weights, precision: str, threads: int) -> None:
        int8 = precision == "int8"
        key = (weights.fingerprint(), int8, ov.get_version(), _source_fingerprint())
        folder = cached_folder("engines", key, lambda draft: _convert(weights, int8, draft))
        _return_freed_memory()

        core = ov.Core()
        # Emulated bf16 is slower than fp32.
        has_bf16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        reduced = "bf16" if has_bf16 and precision != "fp32" else "f32"
        self.name = f"openvino {'fp32' if reduced == 'f32' and not int8 else precision} on cpu"

        def load(stage: str, floats: str) -> ov.InferRequest:
            settings = {
                "PERFORMANCE_HINT": "LATENCY",
                "INFERENCE_PRECISION_HINT": floats,
                "INFERENCE_NUM_THREADS": threads,
                "ENABLE_CPU_PINNING": False,  # a robot's cores are shared
            }
            return core.compile_model(
                folder / f"{stage}.xml", "CPU", settings
            ).create_infer_request()

        # Geometry and box coordinates need more than bf16's 8 bits.
        self._hha, self._heads = load("hha", "f32"), load("heads", "f32")
        self._streams = load("streams", reduced)

    def run(self, inputs: NetworkInput, stopwatch: Stopwatch) -> list[np.ndarray]:
        rgb, depth, view = inputs.arrays
        hha = self._hha.infer([depth, view], share_inputs=True, share_outputs=True)[0]
        stopwatch.lap("hha")
        fused = self._streams.infer([rgb, hha], share_inputs=True, share_outputs=True)[0]
        stopwatch.lap("streams")
        outputs = self._heads.infer([fused], share_inputs=True).to_tuple()
        stopwatch.lap("heads")
        return [each[0] for each in outputs]


def _convert(weights: Weights, int8: bool, folder: Path) -> None:
    logging.getLogger(__name__).info("building the CPU engine; later starts will reuse it")
    network = weights.build().requires_grad_(False)
    rgb, depth, view = map(torch.from_numpy, blank_input(weights.description.architecture).arrays)
    hha = network.hha(depth, view)
    fused = network.streams(rgb, hha).contiguous()
    if int8:
        quantize(network.streams.colour, weights.int8_ranges)
    for stage, example in {"hha": (depth, view), "streams": (rgb, hha), "heads": (fused,)}.items():
        with warnings.catch_warnings():
            # The tracer warns that shapes become fixed, as they should.
            warnings.simplefilter("ignore")
            model = ov.convert_model(
                network.get_submodule(stage),
                example_input=example,
                input=[each.shape for each in example],
            )
        ov.save_model(model, folder / f"{stage}.xml", compress_to_fp16=False)


def _return_freed_memory() -> None:
    """glibc would keep the 400 MB that a conversion used, for the life of the process."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _source_fingerprint() -> list[str]:
    """An engine is stale once the code that it was traced from changes."""
    package = Path(rgbd_detector_ros.__file__).parent
    return [file_hash(path) for each in _DEFINING_SOURCES for path in sorted(package.glob(each))]
