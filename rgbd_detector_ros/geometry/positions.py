"""Where the object in a box is."""

from __future__ import annotations

import numpy as np

from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.frame import clean_depth

_SAMPLES = (np.arange(16) + 0.5) / 16
_CENTRALITY = np.outer(np.sin(np.pi * _SAMPLES), np.sin(np.pi * _SAMPLES)).ravel()
_MIN_READINGS = 8


def locate(boxes: np.ndarray, depth: np.ndarray, camera: Camera) -> np.ndarray:
    """The centre [N, 3] of each object's visible points, in metres; NaN without enough readings.

    Boxes are in the camera's pixels. The object is taken to be at the depth that prevails near the
    middle of its box, and about as deep as it is wide, which leaves out the wall behind it.
    """
    u = np.tile(boxes[:, 0:1] + _SAMPLES * (boxes[:, 2:3] - boxes[:, 0:1]), len(_SAMPLES))
    v = np.repeat(boxes[:, 1:2] + _SAMPLES * (boxes[:, 3:4] - boxes[:, 1:2]), len(_SAMPLES), axis=1)
    rows = (v * (depth.shape[0] / camera.height)).astype(int).clip(0, depth.shape[0] - 1)
    columns = (u * (depth.shape[1] / camera.width)).astype(int).clip(0, depth.shape[1] - 1)
    z = clean_depth(depth[rows, columns])
    x, y = (u - 0.5 - camera.cx) / camera.fx, (v - 0.5 - camera.cy) / camera.fy

    weights = _CENTRALITY * (z > 0)
    middle = _weighted_median(z, weights)
    reach = 0.5 * middle * np.maximum(np.ptp(x, axis=1), np.ptp(y, axis=1))[:, None]
    weights = weights * (np.abs(z - middle) <= reach)
    totals = np.where((z > 0).sum(1) >= _MIN_READINGS, weights.sum(1), np.nan)
    sums = (np.stack([x * z, y * z, z]) * weights).sum(2)
    return (sums / totals).T.astype(np.float32)


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = np.argsort(values, axis=1)
    reached = np.cumsum(np.take_along_axis(weights, order, 1), axis=1)
    halfway = np.argmax(reached >= reached[:, -1:] / 2, axis=1)[:, None]
    return np.take_along_axis(values, np.take_along_axis(order, halfway, 1), 1)
