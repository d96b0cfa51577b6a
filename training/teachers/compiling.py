"""Runs SAM's networks through OpenVINO."""

from __future__ import annotations

import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

# Imported from here because that module turns OpenVINO's usage reports off first.
from rgbd_detector_ros.inference.engines.openvino import ov

Compiled = Callable[..., tuple[np.ndarray, ...]]


def compile_network(network: nn.Module, *example: Tensor) -> Compiled:
    """A function from arrays of the example's shapes to the network's outputs."""
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        model = ov.convert_model(torch.export.export(network.requires_grad_(False), example))
    model.reshape({index: list(tensor.shape) for index, tensor in enumerate(example)})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_CPU_PINNING": False,
    }
    request = ov.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda *arrays: request.infer(arrays).to_tuple()
