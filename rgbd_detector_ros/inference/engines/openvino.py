"""The CPU engine: each stage is exported from PyTorch once, compiled by OpenVINO and cached."""

from __future__ import annotations

import hashlib
import logging
import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn

from rgbd_detector_ros.cache import cached_folder, file_hash
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.inference.engines.caching import CACHE, evict_engines, source_hashes
from rgbd_detector_ros.inference.inputs import NetworkInput, blank_input
from rgbd_detector_ros.inference.memory import free_memory
from rgbd_detector_ros.inference.quantization import HAS_VNNI, quantize
from rgbd_detector_ros.inference.segmenting import (
    blank_prompts,
    in_batches,
    load_segmenter,
    segmenter_path,
)
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.inference.weights import Weights, under
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.backbones import colour_backbone
from rgbd_detector_ros.networks.backbones.dinov2 import DinoV2
from rgbd_detector_ros.networks.network import REDUCED_PRECISION_STAGES, forward_pass
from rgbd_detector_ros.networks.segmenter.network import Prompts
from rgbd_detector_ros.storage import write_whole

# OpenVINO sends usage reports on import, and only recent releases have a switch for that.
# Every release falls back to a silent stub when its telemetry package cannot be imported.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino as ov  # noqa: E402

_SEGMENTER_BATCH = 2
_COLOUR_SOURCES = (
    "networks/backbones/dinov2.py",
    "networks/backbones/token_merging.py",
    "networks/backbones/vgg.py",
    "networks/pretrained.py",
    "inference/quantization.py",
)
_NETWORK_SOURCES = ("geometry/hha.py", "geometry/normals.py", "networks/**/*.py")
_SEGMENTER_SOURCES = ("geometry/patches.py", "networks/boxes.py", "networks/segmenter/*.py")
_PROCESSOR_PROPERTIES = ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
_log = logging.getLogger(__name__)


class OpenVinoEngine:
    def __init__(self, weights: Weights, precision: str, threads: int) -> None:
        self._architecture = architecture = weights.description.architecture
        int8 = precision == "int8"
        self.name = f"openvino {precision if int8 or _has_bf16() else 'fp32'} on cpu"
        trained = under("streams.colour.", weights.tensors)
        colour = colour_model(architecture, trained, weights.int8_ranges if int8 else {})
        reduced = () if precision == "fp32" else REDUCED_PRECISION_STAGES
        self._stages = {
            path.stem: compile_model(path, path.stem in reduced, threads).create_infer_request()
            for path in (colour, *_other_stages(weights), *_segmenter_stages(architecture))
        }
        self._segmenter = self._stages.pop("segmenter")
        evict_engines()
        free_memory()

    def run(self, inputs: NetworkInput, stopwatch: Stopwatch) -> dict[str, np.ndarray]:
        def run_stage(name: str, *arrays: np.ndarray) -> Any:
            outputs = self._stages[name].infer(arrays, share_inputs=True, share_outputs=True)
            stopwatch.lap(name)
            if len(outputs) == 1:
                return outputs[0]
            return {port.any_name: array for port, array in outputs.items()}

        stages = {name: partial(run_stage, name) for name in self._stages}
        outputs = forward_pass(stages, *inputs.arrays(self._architecture))
        return {name: batch[0].copy() for name, batch in outputs.items()}

    def segment(self, prompts: Prompts) -> np.ndarray:
        # Not in PyTorch, whose threads would compete with OpenVINO's.
        return in_batches(lambda *batch: self._segmenter.infer(batch)[0], _SEGMENTER_BATCH, prompts)


def colour_model(
    architecture: Architecture, trained: dict[str, Tensor], int8_ranges: dict[str, Tensor]
) -> Path:
    """The converted colour backbone. It is cached apart, because models and training share it."""

    def convert(folder: Path) -> None:
        _log.info("building the CPU engine; later starts will reuse it")
        backbone = colour_backbone(architecture)
        backbone.load_published(backbone.published.load())
        backbone.load_state_dict(backbone.state_dict() | trained)
        if int8_ranges:
            assert isinstance(backbone, DinoV2)
            quantize(backbone, int8_ranges)
        rgb = torch.from_numpy(blank_input(architecture).rgb[None])
        _convert(backbone, folder / "colour.xml", rgb)

    tensors = hashlib.sha256(save(trained | int8_ranges)).hexdigest()
    key = (architecture.colour_backbone, tensors, HAS_VNNI, _fingerprint(_COLOUR_SOURCES))
    return cached_folder(CACHE, key, convert) / "colour.xml"


def compile_model(model: Path, reduced: bool, threads: int, streams: int = 1) -> ov.CompiledModel:
    """`reduced` allows bf16. `streams` is the number of inputs that can run at once."""
    return _compiled(model, lambda: model, reduced, threads, streams)


def compile_network(
    build: Callable[[], nn.Module], example: np.ndarray, key: object, precision: str, threads: int
) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    """Only the compiled form is cached: a large network's converted form would double that."""

    def convert() -> ov.Model:
        return _converted(build(), torch.from_numpy(example))[0]

    key = (key, precision, _fingerprint(()))
    request = _compiled(key, convert, precision == "bf16", threads).create_infer_request()
    evict_engines()
    return lambda array: {port.any_name: out for port, out in request.infer([array]).items()}


def _compiled(
    key: object, model: Callable[[], Path | ov.Model], reduced: bool, threads: int, streams: int = 1
) -> ov.CompiledModel:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "bf16" if reduced and _has_bf16() else "f32",
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": streams,
        "ENABLE_CPU_PINNING": False,  # a robot's cores are shared
    }

    def store(folder: Path) -> None:
        compiled = _core().compile_model(model(), "CPU", settings)
        write_whole(folder / "blob", compiled.export_model().getvalue())

    # Without this cache, compiling would add a second to every start.
    processor = [_core().get_property("CPU", name) for name in _PROCESSOR_PROPERTIES]
    blob = cached_folder(CACHE, (key, settings, processor, HAS_VNNI), store) / "blob"
    return _core().import_model(blob.read_bytes(), "CPU", settings)


def _other_stages(weights: Weights) -> list[Path]:
    """Every converted stage but the colour backbone."""

    def convert(folder: Path) -> None:
        network, architecture = (
            weights.build(random_backbone=True),
            weights.description.architecture,
        )
        stages = {
            name: partial(_convert, module, folder / f"{name}.xml")
            for name, module in network.stages().items()
        }
        shape = (1, architecture.rows, architecture.columns, network.streams.colour.channels)
        examples = map(torch.from_numpy, blank_input(architecture).arrays(architecture))
        forward_pass({**stages, "colour": lambda _: torch.zeros(shape)}, *examples)

    key = (weights.fingerprint(), _fingerprint(_NETWORK_SOURCES))
    return sorted(cached_folder(CACHE, key, convert).glob("*.xml"))


def _segmenter_stages(architecture: Architecture) -> list[Path]:
    """The segmenter, and its projection if it can read this backbone."""

    def convert(folder: Path) -> None:
        segmenter = load_segmenter()
        examples = map(torch.from_numpy, blank_prompts(architecture, _SEGMENTER_BATCH))
        _convert(segmenter, folder / "segmenter.xml", *examples)
        channels = DinoV2.width * len(set(architecture.colour_layers))
        colour = torch.zeros(1, architecture.rows, architecture.columns, channels)
        for name, stage in segmenter.stages(architecture).items():
            _convert(stage, folder / f"{name}.xml", colour)

    sources = _fingerprint(_SEGMENTER_SOURCES)
    key = (file_hash(segmenter_path()), architecture.colour_backbone, sources)
    return sorted(cached_folder(CACHE, key, convert).glob("*.xml"))


def _convert(module: nn.Module, path: Path, *examples: Tensor) -> Any:
    """Save the module as an OpenVINO model with static shapes, and return its example output."""
    model, outputs = _converted(module, *examples)
    try:
        ov.save_model(model, path, compress_to_fp16=False)
    except RuntimeError as error:
        raise InputError(f"{path} cannot be written; free some space on its disk") from error
    return outputs


def _converted(module: nn.Module, *examples: Tensor) -> tuple[ov.Model, Any]:
    module, examples = module.eval().requires_grad_(False), tuple(map(Tensor.contiguous, examples))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about PyTorch's and OpenVINO's internals
        shapes = [example.shape for example in examples]
        exported = torch.export.export(module, examples, strict=False)
        model = ov.convert_model(exported, input=shapes)
    outputs = module(*examples)
    if isinstance(outputs, dict):
        for port, name in zip(model.outputs, outputs, strict=True):
            port.set_names({name})
    return model, outputs


@cache
def _core() -> ov.Core:
    return ov.Core()


def _has_bf16() -> bool:
    """In hardware. Emulated bf16 is slower than fp32."""
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _fingerprint(sources: tuple[str, ...]) -> list[str]:
    return [ov.get_version(), *source_hashes(("inference/engines/openvino.py", *sources))]
