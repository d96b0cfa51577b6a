"""Boxes in space that stand upright."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rgbd_detector_ros.frames.transforms import transformed

_YAWS = np.radians(np.arange(-45, 45, 5), dtype=np.float32)
_STRAY_SHARE = 0.01
_THINNEST_M = 0.02


class Cuboids(NamedTuple):
    """N boxes around the visible parts of objects. All of a row is NaN for one without depth."""

    centres: np.ndarray
    """[N, 3] metres."""
    axes: np.ndarray
    """[N, 3, 3] rotations. Their columns are the level axis nearest to the line of sight, the one
    to its left, and up."""
    sizes: np.ndarray
    """[N, 3] metres along those axes."""

    @classmethod
    def unknown(cls, count: int) -> Cuboids:
        return cls(*(np.full((count, *shape), np.nan, np.float32) for shape in ([3], [3, 3], [3])))

    def moved(self, pose: np.ndarray) -> Cuboids:
        return Cuboids(transformed(self.centres, pose), pose[:3, :3] @ self.axes, self.sizes)


def fit_cuboids(points: np.ndarray, weights: np.ndarray, up: np.ndarray) -> Cuboids:
    """Around points [N, M, 3], without those of weight 0 and the few that stray farthest."""
    level = _level_axes(up)
    x, y, z = np.moveaxis(points @ level, 2, 0)
    ranked = np.argmax(weights, 1)[:, None]
    x, y = (np.where(weights > 0, each, np.take_along_axis(each, ranked, 1)) for each in (x, y))
    cos, sin = np.cos(_YAWS)[:, None, None], np.sin(_YAWS)[:, None, None]
    ahead, left = cos * x + sin * y, cos * y - sin * x  # [yaws, N, M]
    # A camera sees two sides of a box, which the least area would put on its diagonal as readily.
    # So the yaw is that at which the points lie nearest to the outline (Zhang et al., 2017).
    gaps = np.minimum(_gap_to_ends(ahead), _gap_to_ends(left))
    best, each = (weights / (gaps + _THINNEST_M)).sum(2).argmax(0), np.arange(len(points))
    turned = np.stack([ahead[best, each], left[best, each], z], 1)  # [N, 3, M]
    low, high = weighted_quantiles(turned, weights[:, None], (_STRAY_SHARE, 1 - _STRAY_SHARE))

    yaw = np.zeros((len(points), 3, 3), np.float32)
    yaw[:, 0, 0] = yaw[:, 1, 1] = np.cos(_YAWS[best])
    yaw[:, 1, 0], yaw[:, 0, 1], yaw[:, 2, 2] = np.sin(_YAWS[best]), -np.sin(_YAWS[best]), 1
    axes = level @ yaw
    centres = (axes @ ((low + high) / 2)[..., None])[..., 0]
    return Cuboids(centres, axes, np.maximum(high - low, _THINNEST_M))


def weighted_quantiles(
    values: np.ndarray, weights: np.ndarray, shares: tuple[float, ...]
) -> list[np.ndarray]:
    """Along the last axis."""
    order = np.argsort(values, -1)
    reached = np.take_along_axis(np.broadcast_to(weights, values.shape), order, -1).cumsum(-1)
    places = (np.argmax(reached >= share * reached[..., -1:], -1)[..., None] for share in shares)
    ordered = np.take_along_axis(values, order, -1)
    return [np.take_along_axis(ordered, each, -1)[..., 0] for each in places]


def _gap_to_ends(values: np.ndarray) -> np.ndarray:
    return np.minimum(
        values - values.min(-1, keepdims=True), values.max(-1, keepdims=True) - values
    )


def _level_axes(up: np.ndarray) -> np.ndarray:
    """Ahead, left and up as columns. A camera that looks straight down has its top edge ahead."""
    sight = np.array([0, 0, 1] if abs(up[2]) < 0.99 else [0, -1, 0])
    left = np.cross(up, sight)
    left /= np.linalg.norm(left)
    return np.stack([np.cross(left, up), left, up], 1).astype(np.float32)
