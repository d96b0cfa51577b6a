"""The frozen backbone that fills the feature cache. On a CPU it runs in int8, as on a robot."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor

from rgbd_detector_ros.cache import cached_folder
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.inference.engines import HAS_INT8
from rgbd_detector_ros.inference.inputs import blank_input, prepare
from rgbd_detector_ros.inference.quantization import measure_ranges
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.backbones.dinov2 import DinoV2
from rgbd_detector_ros.storage import write_whole

_VERSION = 1  # raise it with any change to how the ranges are measured


class Backbone:
    """It is built on first use, because a full cache does not need it. Threads may share one."""

    def __init__(self, architecture: Architecture, device: torch.device) -> None:
        self.precision = "int8" if device.type == "cpu" and HAS_INT8 else "float"
        self._architecture = architecture
        self._device = device
        self._build_lock = threading.Lock()

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray) -> Tensor:
        """The features [rows, columns, channels] of a prepared image, as a CPU tensor."""
        with self._build_lock:
            run = self._run
        return run(rgb[None])[0]

    @cached_property
    def _run(self) -> Callable[[np.ndarray], Tensor]:
        architecture, threads = self._architecture, torch.get_num_threads()
        if self.precision != "int8":
            stream = _pretrained_backbone(architecture).to(self._device)
            return lambda images: stream(torch.from_numpy(images).to(self._device)).cpu()
        from rgbd_detector_ros.inference.engines.openvino import colour_model, compile_model

        path = colour_model(architecture, {}, int8_ranges(architecture))
        model = compile_model(path, True, threads, streams=threads)

        def infer(images: np.ndarray) -> Tensor:
            return torch.from_numpy(model.create_infer_request().infer([images])[0])

        # The first inference must not overlap with another. OpenVINO then builds its table of NumPy
        # types in a C++ static, and releases the GIL halfway. A second thread would wait for the
        # table while holding the GIL, which deadlocks the whole interpreter.
        infer(blank_input(architecture).rgb[None])
        return infer


def int8_ranges(architecture: Architecture) -> dict[str, Tensor]:
    """The backbone's int8 calibration, measured on photographs that install with scikit-image.

    Calibrating on the training frames is no more accurate, and would tie the cache to one data set.
    """

    def measure(folder: Path) -> None:
        write_whole(folder / "ranges.safetensors", save(_calibrate(architecture)))

    key = (_VERSION, architecture.colour_backbone)
    return load_file(cached_folder("ranges", key, measure) / "ranges.safetensors")


def _calibrate(architecture: Architecture) -> dict[str, Tensor]:
    from skimage import data

    photographs = (
        data.stereo_motorcycle()[0],
        data.astronaut(),
        data.coffee(),
        data.chelsea(),
        data.rocket(),
    )
    images = (torch.from_numpy(prepare(Frame(rgb), architecture).rgb)[None] for rgb in photographs)
    return measure_ranges(_pretrained_backbone(architecture), images)


def _pretrained_backbone(architecture: Architecture) -> DinoV2:
    stream = DinoV2(architecture)
    stream.load_published(stream.published.load())
    return stream
