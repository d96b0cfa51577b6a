"""What the detector returns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbd_detector_ros.geometry.ground import Ground


@dataclass(frozen=True, eq=False)
class CmacAttention:
    context: np.ndarray
    """[N, K, K]: where the context LSTM looked. Each map sums to 1."""
    parts: np.ndarray
    """[N, parts, 4]: the boxes that the spatial transformers chose."""
    span: tuple[float, float]
    """The width and height that a map covers; it may reach past the image."""


@dataclass(frozen=True, eq=False)
class RjaAttention:
    joint: np.ndarray
    """[rows, columns]: the joint attention, averaged over its channels."""
    edges: np.ndarray
    """[N, N]: how much object i heard of object j, where 1 is an average edge."""
    span: tuple[float, float]
    """The width and height that the map covers; it may reach past the image."""


@dataclass(frozen=True, eq=False)
class Detections:
    """N objects, strongest first. Pixels are the input's, with the image's corner at (0, 0)."""

    boxes: np.ndarray
    """[N, 4] as left, top, right, bottom."""
    scores: np.ndarray
    """[N] from 0 to 1."""
    class_names: list[str]
    positions: np.ndarray
    """[N, 3] metres in the optical frame; NaN where unknown."""
    attention: CmacAttention | RjaAttention
    ground: Ground | None
    """What HHA was measured from; None without depth."""

    def __len__(self) -> int:
        return len(self.scores)
