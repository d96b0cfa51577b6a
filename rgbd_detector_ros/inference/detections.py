"""What the detector returns."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rgbd_detector_ros.frames.transforms import transformed
from rgbd_detector_ros.geometry.cuboids import Cuboids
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
    cuboids: Cuboids
    """In the optical frame."""
    attention: CmacAttention | RjaAttention
    ground: Ground | None
    """Up and the floor, as given or fitted; None without depth."""
    ids: list[int] | None = None
    """Track ids, from a `Follower`."""

    def __len__(self) -> int:
        return len(self.scores)

    def moved(self, pose: np.ndarray) -> Detections:
        """With positions and cuboids in another frame, given the camera's 4x4 pose in it."""
        return replace(
            self, positions=transformed(self.positions, pose), cuboids=self.cuboids.moved(pose)
        )
