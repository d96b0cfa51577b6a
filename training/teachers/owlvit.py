"""OWL-ViT as a teacher."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from rgbd_detector_ros.inference.engines import EngineChoice
from rgbd_detector_ros.inference.owlvit.regions import RegionFinder, Regions
from rgbd_detector_ros.inference.owlvit.text import TextEncoder


class OwlVit:
    """The image network is loaded when it is first needed."""

    def __init__(self, int8: bool) -> None:
        self._precision = "int8" if int8 else "fp32"

    @classmethod
    def published(cls, int8: bool) -> OwlVit:
        return cls(int8)

    def regions(self, rgb: np.ndarray) -> Regions:
        return self._finder.regions(rgb).compact()

    def embed_text(self, phrases: Sequence[str]) -> Tensor:
        """[phrases, width] unit vectors."""
        return TextEncoder().encode(phrases)

    @cached_property
    def _finder(self) -> RegionFinder:
        threads = torch.get_num_threads()
        return RegionFinder(EngineChoice.of("cpu", "openvino", self._precision, threads))
