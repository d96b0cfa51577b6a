"""What the detector returns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbd_detector_ros.geometry.ground import Ground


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
    parts: np.ndarray
    """[N, parts, 4]: the boxes that the spatial transformers chose."""
    context: np.ndarray
    """[N, K, K]: where the context LSTM looked. Each map sums to 1."""
    context_size: tuple[float, float]
    """The width and height that a context map spans; it may reach past the image."""
    ground: Ground | None
    """What HHA was measured from; None without depth."""

    def __len__(self) -> int:
        return len(self.scores)
