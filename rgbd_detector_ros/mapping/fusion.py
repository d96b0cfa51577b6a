"""Merges a frame's points into objects' surfaces, and fits their boxes again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rgbd_detector_ros.geometry.cuboids import fit_cuboids
from rgbd_detector_ros.mapping.objects import (
    CELLS_PER_SIDE,
    MAX_WEIGHT,
    POINTS,
    MapObject,
    level_axes,
)
from rgbd_detector_ros.mapping.views import View

_SAMPLES_PER_SIDE = 14
_BOX_MARGIN_M = 0.01
_LOSS = 0.03  # masks often miss a part, so only points that they nearly always miss fade away
_TRUSTED_WEIGHT = 1.5
_FLAT_M = 0.05
_NEW_POINT_BONUS = 0.3  # in cells; without it, the most extreme noise would stay for good
_CELL_STRIDES = np.array([CELLS_PER_SIDE**2, CELLS_PER_SIDE, 1])
# `fit_cuboids` expects a camera's axes. With these, a box's x is the side nearest to the map's.
_AS_OPTICAL, _OPTICAL_UP = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.array([0.0, -1, 0])


class Surfaces(NamedTuple):
    centres: np.ndarray
    axes: np.ndarray
    sizes: np.ndarray
    points: np.ndarray
    """[N, POINTS, 3], relative to the boxes' centres."""
    weights: np.ndarray


def fuse(
    view: View, rows: np.ndarray, objects: Sequence[MapObject], positions: np.ndarray
) -> Surfaces:
    """Add the points of the detections in `rows` to one object each, placed at `positions`."""
    points = np.array([mapped.points for mapped in objects])
    visibility = view.look_at(positions, points, np.array([mapped.size for mapped in objects]))
    weights = np.array([mapped.weights for mapped in objects]) * ~visibility.seen_through
    old = np.nonzero(weights)
    new_owners, new_points = _detected_points(view, rows, positions)
    points, weights = _thinned(
        np.concatenate([old[0], new_owners]),
        np.concatenate([points[old], new_points]),
        weights[old],
        visibility.on_surface[old],
        len(objects),
    )
    # A point that only one of several views has shown may be a mask's mistake.
    trusted = weights * (weights >= np.minimum(_TRUSTED_WEIGHT, weights.max(1, keepdims=True) / 2))
    basis = (level_axes(view.up) @ _AS_OPTICAL).astype(np.float32)
    centres, axes, sizes = fit_cuboids(points @ basis, trusted, _OPTICAL_UP)
    centres = centres @ basis.T
    axes = (basis @ axes).astype(float)
    return Surfaces(positions + centres, axes, sizes, points - centres[:, None], weights)


def _detected_points(
    view: View, rows: np.ndarray, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's index into `rows`, and the point relative to that position."""
    found, rotation = view.found, view.pose[:3, :3]
    assert found.clouds is not None
    samples = found.clouds.select(rows).sample(
        found.box_masks[rows], _SAMPLES_PER_SIDE, view.up @ rotation
    )
    # The detection's own box leaves out what its mask takes of the background.
    centres, axes, sizes = (column[rows].take(samples.owners, 0) for column in found.cuboids)
    along = np.abs(np.einsum("ij,ijk->ik", samples.points - centres, axes))
    inside = (along <= sizes / 2 + _BOX_MARGIN_M).all(1)
    # A thin object may slip through the grid, and then gets its position as its point.
    missed = np.flatnonzero(np.bincount(samples.owners[inside], minlength=len(rows)) == 0)
    owners = np.concatenate([samples.owners[inside], missed])
    points = np.concatenate([samples.points[inside], found.positions[rows[missed]]])
    offsets = (view.pose[:3, 3] - positions).astype(np.float32)
    return owners, points @ rotation.T.astype(np.float32) + offsets.take(owners, 0)


def _thinned(
    owners: np.ndarray, points: np.ndarray, old_weights: np.ndarray, visible: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The outermost point of each grid cell, so that the box keeps its size.

    The old points come first, with their weights. A cell gains weight if the detection has a point
    in it. If not, and it is `visible`, it loses.
    """
    order = np.argsort(owners, kind="stable")
    ordered, starts = points.take(order, 0), np.searchsorted(owners[order], np.arange(count))
    low, high = np.minimum.reduceat(ordered, starts), np.maximum.reduceat(ordered, starts)
    scales = CELLS_PER_SIDE / (1.001 * (high - low) + 1e-3)
    steps = (points - low.take(owners, 0)) * scales.take(owners, 0)
    cells, old = owners * POINTS + steps.astype(int) @ _CELL_STRIDES, len(old_weights)
    weights = np.bincount(cells[:old], old_weights, count * POINTS)
    changes = np.zeros(count * POINTS)
    changes[cells[:old][visible]] = -_LOSS
    changes[cells[old:]] = 1
    weights = (weights + changes).clip(0, MAX_WEIGHT).astype(np.float32)
    # Depth never sees through the floor where a moved object stood, but through all above it.
    columns = weights.reshape(count, -1, CELLS_PER_SIDE)
    missed = changes.reshape(columns.shape)[..., 0] < 0
    columns[..., 0][missed & ~columns[..., 1:].any(2) & ((high - low)[:, 2:] > _FLAT_M)] = 0
    ranks = np.abs(steps - CELLS_PER_SIDE / 2) @ np.ones(3, np.float32)
    ranks[old:] += _NEW_POINT_BONUS
    order, best = np.argsort(ranks), np.zeros(count * POINTS, int)
    best[cells[order]] = order
    kept = points.take(best, 0) * (weights > 0)[:, None]
    return kept.reshape(count, POINTS, 3).astype(np.float32), weights.reshape(count, POINTS)
