"""Cameras that are mounted on their side or upside down."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbd_detector_ros.errors import InputError


@dataclass(frozen=True)
class Rotation:
    degrees: int = 0
    """How far the picture must be turned clockwise to stand upright."""

    def __post_init__(self) -> None:
        if self.degrees not in (0, 90, 180, 270):
            raise InputError(f"rotation is {self.degrees}; choose 0, 90, 180 or 270")

    @property
    def inverse(self) -> Rotation:
        return Rotation(-self.degrees % 360)

    @property
    def matrix(self) -> np.ndarray:
        """Turns a vector in the optical frame."""
        cos, sin = ((1, 0), (0, 1), (-1, 0), (0, -1))[int(self.degrees) // 90]
        return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], np.float32)

    def of_size(self, size: tuple[int, int]) -> tuple[int, int]:
        return size[::-1] if self.degrees % 180 else size

    def of_image(self, image: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.rot90(image, -int(self.degrees) // 90))

    def of_points(self, points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """[..., 2] in an image of this size, whose corner is at (0, 0)."""
        if not self.degrees:
            return points
        centred = points - np.divide(size, 2)
        return centred @ self.matrix[:2, :2].T + np.divide(self.of_size(size), 2)

    def of_boxes(self, boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        corners = self.of_points(boxes.reshape(-1, 2, 2), size)
        return np.sort(corners, 1).reshape(boxes.shape).astype(boxes.dtype)


UPRIGHT = Rotation()
