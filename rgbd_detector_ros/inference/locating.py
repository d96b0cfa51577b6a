"""From 2D boxes to positions and 3D boxes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.geometry.clouds import Clouds
from rgbd_detector_ros.geometry.cuboids import Cuboids, fit_cuboids
from rgbd_detector_ros.geometry.ground import Ground
from rgbd_detector_ros.geometry.patches import INSIDE, Patches
from rgbd_detector_ros.geometry.point_features import point_features
from rgbd_detector_ros.inference.silhouettes import RunSilhouette, run_in_torch, silhouette_labels

NEIGHBOUR_SCORE = 0.35
"""Objects with this score count as possible occluders, whatever is being reported."""
_MIN_READINGS = 8
_MIN_RELATIVE_PROBABILITY = 0.35  # of the highest in the box
_GAP_M, _GAP_IN_SIZES = 0.15, 0.5


def locate(
    patches: Patches,
    names: Sequence[str],
    ground: Ground,
    neighbours: np.ndarray,
    run_silhouette: RunSilhouette = run_in_torch,
) -> tuple[np.ndarray, Cuboids]:
    """The centre [N, 3] of each object's visible points, and the upright box around them."""
    positions, cuboids = np.full((len(names), 3), np.nan, np.float32), Cuboids.unknown(len(names))
    known = (patches.points[INSIDE][..., 2] > 0).sum((1, 2)) >= _MIN_READINGS
    if not known.any():
        return positions, cuboids
    patches = Patches(*(field[known] for field in patches))
    points = patches.points[INSIDE].reshape(known.sum(), -1, 3)
    features = point_features(patches, ground, neighbours)
    logits = run_silhouette(features, silhouette_labels(names)[known]).reshape(len(points), -1)
    probabilities = (1 / (1 + np.exp(-logits.clip(min=-80))) + 1e-9) * (points[..., 2] > 0)
    likely = probabilities >= _MIN_RELATIVE_PROBABILITY * probabilities.max(1, keepdims=True)
    angles = patches.angles.max(1, keepdims=True)
    weights = _main_component(points[..., 2], probabilities * likely, angles)
    positions[known] = (weights[:, None] @ points)[:, 0] / weights.sum(1, keepdims=True)
    for column, values in zip(cuboids, fit_cuboids(points, weights, ground.up), strict=True):
        column[known] = values
    return positions, cuboids


def clouds_of(frame: Frame, boxes: np.ndarray, positions: np.ndarray, cuboids: Cuboids) -> Clouds:
    assert frame.depth is not None
    assert frame.camera is not None
    size = frame.depth.shape[1], frame.depth.shape[0]
    reach = np.linalg.norm(cuboids.sizes, axis=1, keepdims=True) / 2
    scaled = boxes * np.tile(np.divide(size, frame.size), 2)
    ranges = positions[:, 2:] + reach * (-1, 1)
    return Clouds(frame.depth.copy(), frame.camera.resized(*size), scaled, ranges)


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
