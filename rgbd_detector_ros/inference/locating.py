"""From masks to positions, their covariances and 3D boxes."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from rgbd_detector_ros.geometry.cuboids import Cuboids, fit_cuboids, weighted_quantiles
from rgbd_detector_ros.geometry.patches import INSIDE

DOUBT_SCALE = 2.3
"""It makes the 90% ellipsoid cover 90% of errors. `benchmarks/masks.py --validation` fits it."""
SENSOR_ERROR = 0.005
"""As a share of the distance. It is assumed: a data set's truth comes from the same sensor."""
_MIN_READINGS, _MIN_PROBABILITY = 8, 0.1
_GAP_M, _GAP_IN_SIZES = 0.15, 0.5
_EDGE_SAMPLES = 2
_CORE_OUTLIERS, _SLACK_IN_DEPTHS, _SLACK_IN_SIZES = 0.01, 0.15, 0.15


class Locations(NamedTuple):
    """N objects in the optical frame. One with too few readings under its mask has NaN."""

    positions: np.ndarray
    cuboids: Cuboids
    depth_ranges: np.ndarray
    """[N, 2]: the nearest and farthest depth that belongs to each object."""
    covariances: np.ndarray

    @classmethod
    def unknown(cls, count: int) -> Locations:
        positions, ranges, covariances = (
            np.full((count, *shape), np.nan, np.float32) for shape in ([3], [2], [3, 3])
        )
        return cls(positions, Cuboids.unknown(count), ranges, covariances)


def sensor_covariances(positions: np.ndarray) -> np.ndarray:
    return (SENSOR_ERROR * positions[:, 2, None, None]) ** 2 * np.eye(3, dtype=np.float32)


def locate(points: np.ndarray, logits: np.ndarray, angles: np.ndarray, up: np.ndarray) -> Locations:
    """From `Patches.points`, the masks' logits on that grid, and each box's angle in radians."""
    result, points = Locations.unknown(len(logits)), points[INSIDE]
    known = ((logits > 0) & (points[:, 2] > 0)).sum((1, 2)) >= _MIN_READINGS
    if not known.any():
        return result
    logits, angles = logits[known], angles[known, None]
    points = points[known].reshape(len(logits), 3, -1).transpose(0, 2, 1)
    z = points[..., 2]
    probabilities = (z > 0) / (1 + np.exp(-logits.reshape(z.shape).clip(min=-30)))
    weights = _main_component(z, probabilities * (probabilities > _MIN_PROBABILITY), angles)
    certain = weights * (weights > weights.max(1, keepdims=True) / 2)
    ranges = _depth_ranges(z, certain, _core(logits > 0), angles)
    beyond = np.maximum(ranges[:, :1] - z, z - ranges[:, 1:])
    # One stray point stretches a box all the way but hardly moves a mean, so the mean keeps more.
    certain *= beyond <= 0
    weights *= beyond <= angles * ranges[:, 1:]
    weights /= weights.sum(1, keepdims=True)

    positions = weights[:, None] @ points
    result.positions[known], result.depth_ranges[known] = positions[:, 0], ranges
    result.covariances[known] = _covariances(points, positions, probabilities)
    for column, values in zip(result.cuboids, fit_cuboids(points, certain, up), strict=True):
        column[known] = values
    return result


def _main_component(z: np.ndarray, weights: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Split the points at wide gaps in depth, and keep the component with the most weight."""
    z = np.where(weights > 0, z, 1e3)
    order = np.argsort(z, 1)
    ordered = np.take_along_axis(z, order, 1)
    before = np.hstack([ordered[:, :1], ordered[:, :-1]])
    gaps = ordered - before > _GAP_M + _GAP_IN_SIZES * angles * before
    components = np.empty_like(order)
    np.put_along_axis(components, order, gaps.cumsum(1), 1)
    best = [np.bincount(*row).argmax() for row in zip(components, weights, strict=True)]
    return weights * (components == np.array(best)[:, None])


def _core(masks: np.ndarray) -> np.ndarray:
    """The masks without their edges, as [N, samples]. Thin parts lose a narrower edge."""

    def square(reach: int) -> np.ndarray:
        return np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)

    # One tall image, in which the padding keeps the masks apart.
    padding = _EDGE_SAMPLES + 1
    column = np.pad(masks, ((0, 0), (padding,) * 2, (padding,) * 2)).astype(np.uint8)
    image = column.reshape(-1, column.shape[2])
    thick = cv2.erode(image, square(_EDGE_SAMPLES))
    thin = cv2.erode(image, square(1)) > cv2.dilate(thick, square(_EDGE_SAMPLES + 1))
    core = ((thick > 0) | thin).reshape(column.shape)
    return core[:, padding:-padding, padding:-padding].reshape(len(masks), -1)


def _depth_ranges(
    z: np.ndarray, weights: np.ndarray, core: np.ndarray, angles: np.ndarray
) -> np.ndarray:
    """The depths of each mask's core, and a little more. Flying pixels at its edge lie beyond."""
    thin = (core & (weights > 0)).sum(1, keepdims=True) < 0.2 * (weights > 0).sum(1, keepdims=True)
    near, far = weighted_quantiles(z, weights * (core | thin), (_CORE_OUTLIERS, 1 - _CORE_OUTLIERS))
    slack = _SLACK_IN_DEPTHS * (far - near) + _SLACK_IN_SIZES * angles[:, 0] * near
    return np.stack([near - slack, far + slack], 1)


def _covariances(
    points: np.ndarray, positions: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """How far the points in doubt could pull each position, plus the sensor's own error."""
    offsets = points - positions
    doubt = probabilities * (1 - probabilities) / probabilities.sum(1, keepdims=True)
    doubt *= doubt.sum(1, keepdims=True)  # a mask's errors come in regions, and do not cancel
    pull = (offsets * doubt[..., None]).transpose(0, 2, 1) @ offsets
    return DOUBT_SCALE * pull + sensor_covariances(positions[:, 0])
