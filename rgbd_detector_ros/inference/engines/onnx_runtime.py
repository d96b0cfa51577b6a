"""The ONNX Runtime engine, for Jetsons and other Arm boards. It runs the exported graph."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rgbd_detector_ros.cache import cached_folder, file_hash
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.inference.engines.caching import CACHE, evict_engines, source_hashes
from rgbd_detector_ros.inference.inputs import NetworkInput, blank_input
from rgbd_detector_ros.inference.memory import free_memory
from rgbd_detector_ros.inference.segmenting import (
    ProjectingNetwork,
    blank_prompts,
    in_batches,
    load_segmenter,
    segmenter_path,
)
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_ros.networks.segmenter.network import Prompts
from rgbd_detector_ros.storage import write_whole

# ONNX Runtime reports usage to its makers from the moment it is imported, unless this is set.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime as ort

_TENSORRT, _CUDA, _CPU = (f"{name}ExecutionProvider" for name in ("Tensorrt", "CUDA", "CPU"))
_PLACES = {_TENSORRT: "cuda with TensorRT", _CUDA: "cuda", _CPU: "cpu"}
_SEGMENTER_BATCH = 2
_SOURCES = ("geometry/*.py", "networks/**/*.py", "inference/export.py", "inference/segmenting.py")
_log = logging.getLogger(__name__)


class OnnxRuntimeEngine:
    def __init__(self, weights: Weights, device: str, threads: int) -> None:
        self._architecture = architecture = weights.description.architecture
        examples = blank_input(architecture).arrays(architecture)
        segmenter = file_hash(segmenter_path())
        graph = _exported(
            weights.fingerprint() + segmenter, lambda: ProjectingNetwork(weights), examples
        )
        self._network = _Session(graph, device, threads)
        graph = _exported(segmenter, load_segmenter, blank_prompts(architecture, _SEGMENTER_BATCH))
        # For a network this small, a GPU's transfers would cost more than they save.
        self._segmenter = _Session(graph, "cpu", threads)
        self.name = f"onnxruntime fp32 on {_PLACES[self._network.provider]}"
        evict_engines()
        free_memory()

    def run(self, inputs: NetworkInput, stopwatch: Stopwatch) -> dict[str, np.ndarray]:
        outputs = self._network(*inputs.arrays(self._architecture))
        stopwatch.lap("network")
        return {name: batch[0] for name, batch in outputs.items()}

    def segment(self, prompts: Prompts) -> np.ndarray:
        return in_batches(
            lambda *batch: self._segmenter(*batch)["output"], _SEGMENTER_BATCH, prompts
        )


def compile_network(
    build: Callable[[], torch.nn.Module], example: np.ndarray, key: str, device: str, threads: int
) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    session = _Session(_exported(key, build, (example,)), device, threads)
    evict_engines()
    return session


def choose_providers(device: str, available: list[str], cache: Path) -> dict[str, dict[str, Any]]:
    """The providers to try, the fastest first, each with its options."""
    index = int(device.partition(":")[2] or 0)
    on_gpu: dict[str, dict[str, Any]] = {
        # TensorRT takes minutes to build a plan, so it keeps the plan beside the graph.
        _TENSORRT: {
            "device_id": index,
            "trt_engine_cache_enable": True,
            "trt_engine_cache_path": str(cache),
        },
        _CUDA: {"device_id": index, "use_tf32": 0},
    }
    wanted = () if device == "cpu" else available
    return {name: options for name, options in on_gpu.items() if name in wanted} | {_CPU: {}}


class _Session:
    def __init__(self, graph: Path, device: str, threads: int) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        # A robot's cores are shared.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = choose_providers(device, ort.get_available_providers(), graph.parent)
        self._session = ort.InferenceSession(graph, options, [*providers.items()])
        # A provider whose libraries do not load is left out, with only a log line.
        self.provider = self._session.get_providers()[0]
        if device.startswith("cuda") and self.provider == _CPU:
            raise InputError(
                f"device {device} was asked for, but this ONNX Runtime cannot use a GPU; choose "
                "auto or cpu, or install onnxruntime-gpu for your CUDA version in its place"
            )
        self._inputs = [port.name for port in self._session.get_inputs()]
        self._outputs = [port.name for port in self._session.get_outputs()]

    def __call__(self, *arrays: np.ndarray) -> dict[str, np.ndarray]:
        outputs = self._session.run(None, dict(zip(self._inputs, arrays, strict=True)))
        return dict(zip(self._outputs, outputs, strict=True))


def _exported(
    weights_hash: str, build: Callable[[], torch.nn.Module], examples: tuple[np.ndarray, ...]
) -> Path:
    def export(folder: Path) -> None:
        from rgbd_detector_ros.inference.export import to_onnx

        _log.info("exporting a graph for ONNX Runtime; later starts will reuse it")
        inputs = {f"input_{n}": torch.from_numpy(array) for n, array in enumerate(examples)}
        write_whole(folder / "graph.onnx", to_onnx(build(), inputs).SerializeToString())

    key = ("onnx", weights_hash, [array.shape for array in examples], source_hashes(_SOURCES))
    return cached_folder(CACHE, key, export) / "graph.onnx"
