"""OWL-ViT's image half: an image's regions, each with an embedding to score against words."""

from __future__ import annotations

import logging
import threading
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from rgbd_detector_ros.inference.engines import EngineChoice, compile_network
from rgbd_detector_ros.inference.engines.caching import source_hashes
from rgbd_detector_ros.inference.memory import free_memory
from rgbd_detector_ros.inference.owlvit.published import REVISION, WEIGHTS
from rgbd_detector_ros.inference.token_quantization import calibration_image, quantize_linear_layers
from rgbd_detector_ros.networks.owlvit import IMAGE_SIDE, ImageNetwork

_SOURCES = ("networks/owlvit.py", "inference/token_quantization.py")
_log = logging.getLogger(__name__)


class Regions(NamedTuple):
    """All that OWL-ViT says about an image before it is given any words."""

    boxes: np.ndarray
    """[N, 4] xyxy, as fractions of the image's width and height."""
    embeddings: np.ndarray
    """[N, width]; only their directions count."""
    shifts: np.ndarray
    scales: np.ndarray

    def logits(self, text: Tensor) -> Tensor:
        """[N, phrases], for unit embeddings [phrases, width]."""
        embeddings, shifts, scales = (torch.tensor(array).float() for array in self[1:])
        return region_logits(embeddings, shifts, scales, text)

    def compact(self) -> Regions:
        """With int8 embeddings, for storing."""
        scaled = self.embeddings / np.abs(self.embeddings).max(1, keepdims=True) * 127
        return self._replace(embeddings=scaled.round().astype(np.int8))


def region_logits(embeddings: Tensor, shifts: Tensor, scales: Tensor, text: Tensor) -> Tensor:
    return (nn.functional.normalize(embeddings, dim=1) @ text.T + shifts) * scales


class RegionFinder:
    """Threads may share one; they run it one at a time."""

    def __init__(self, choice: EngineChoice) -> None:
        example = np.zeros((1, IMAGE_SIDE, IMAGE_SIDE, 3), np.uint8)
        key = network_key()
        self._run = compile_network(lambda: _build(choice.precision), example, key, choice)
        self._lock = threading.Lock()
        free_memory()

    def regions(self, rgb: np.ndarray) -> Regions:
        square = resized(rgb, IMAGE_SIDE)
        with self._lock:
            return Regions(**self._run(square))


def network_key() -> str:
    """For caches: it changes with the network's weights and code."""
    return repr((REVISION, source_hashes(_SOURCES)))


def resized(rgb: np.ndarray, size: int) -> np.ndarray:
    """[1, size, size, 3], stretched to a square as OWL-ViT and SAM were trained."""
    bicubic = Image.BICUBIC  # type: ignore[attr-defined]  # Humble's Pillow has no `Resampling`
    return np.array(Image.fromarray(rgb).resize((size, size), bicubic))[None]


def _build(precision: str) -> ImageNetwork:
    _log.info("building OWL-ViT's engine")
    network = ImageNetwork(WEIGHTS.load())
    if precision == "int8":
        quantize_linear_layers(network.layers, lambda: network(calibration_image(IMAGE_SIDE)))
    elif precision == "fp16":
        network.layers.half()
    return network
