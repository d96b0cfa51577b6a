"""Where the floor is: the plane that HHA measures heights and angles from."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.frame import scale_depth
from rgbd_detector_ros.geometry.gravity import estimate_up, reference_up
from rgbd_detector_ros.geometry.normals import Surface

HAND_HELD_HEIGHT_M = 1.3
_SAMPLE_SIDE = 64
_REFERENCE_SAMPLE_SIDE = 160
_SMALL_SURFACE = Surface(radius=1)


@dataclass(frozen=True, eq=False)
class Ground:
    up: np.ndarray
    """Unit vector against gravity, in the optical frame."""
    camera_height: float
    """Metres above the floor."""


def estimate_ground(
    depth: np.ndarray,
    camera: Camera,
    up: ArrayLike | None = None,
    camera_height: float | None = None,
) -> Ground:
    """Fit what is not given, for a camera at any height that is pitched -15 to 75 degrees."""
    up, camera_height = _checked(up, camera_height)
    if up is None or camera_height is None:
        with _one_thread():
            maps = _SMALL_SURFACE.of(scale_depth(depth, _SAMPLE_SIDE), camera)
        points, normals = _readings(*maps)
        if up is None:
            up = estimate_up(normals)
        if camera_height is None:
            camera_height = _distance_to_floor(-points @ up, normals @ up)
    return Ground(up, camera_height)


def reference_ground(
    points: Tensor, normals: Tensor, up: ArrayLike | None, camera_height: float | None
) -> Ground:
    """Fill in what is not given by Gupta et al.'s rules, from a Surface's maps [1, 3, H, W]."""
    up, camera_height = _checked(up, camera_height)
    if up is None:
        step = -(-max(points.shape[2:]) // _REFERENCE_SAMPLE_SIDE)
        up = reference_up(_readings(points[..., ::step, ::step], normals[..., ::step, ::step])[1])
    if camera_height is None:
        lowest = -float(torch.tensordot(torch.from_numpy(up).float(), points[0], 1).min())
        camera_height = lowest if lowest >= 0.9 else HAND_HELD_HEIGHT_M
    return Ground(up, camera_height)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Once woken, PyTorch's other threads spin for milliseconds on cores that the engine needs."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _distance_to_floor(drops: np.ndarray, facing_up: np.ndarray) -> float:
    """The floor is the lowest sizeable level surface, unless much of the scene lies below it."""
    if not len(drops):
        return HAND_HELD_HEIGHT_M
    level = np.sort(drops[(facing_up > np.cos(np.radians(20))) & (drops > 0.05)])
    slab_m = 0.04 + 0.03 * level
    slab_starts = np.searchsorted(level, level - slab_m)
    slab_sizes = np.arange(1, len(level) + 1) - slab_starts
    sizeable = np.flatnonzero(slab_sizes >= max(3, 0.005 * len(drops)))
    lowest_seen = float(np.quantile(drops, 0.98))
    if len(sizeable):
        lowest = sizeable[-1]
        floor = float(np.median(level[np.abs(level - level[lowest]) < 1.5 * slab_m[lowest]]))
        if lowest_seen < floor + 0.15:
            return floor
    return max(lowest_seen, HAND_HELD_HEIGHT_M)


def _readings(points: Tensor, normals: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Points and normals [N, 3] of the pixels that have a reading."""
    all_points, all_normals = (each.numpy().reshape(3, -1).T for each in (points, normals))
    valid = all_points[:, 2] > 0
    return all_points[valid], all_normals[valid]


def _checked(
    up: ArrayLike | None, camera_height: float | None
) -> tuple[np.ndarray | None, float | None]:
    if camera_height is not None and not 0 <= camera_height < np.inf:
        raise InputError(f"camera_height is {camera_height}; give metres above the floor")
    if up is None:
        return None, camera_height
    vector = np.asarray(up, float)
    if vector.shape != (3,) or not 0 < np.linalg.norm(vector) < np.inf:
        raise InputError(f"up is {up}; give a direction in the optical frame, such as (0, -1, 0)")
    return vector / np.linalg.norm(vector), camera_height
