"""The objects' points as sensor_msgs/PointCloud2."""

from __future__ import annotations

import array
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from rgbd_detector_ros.inference.detections import Detections

MAX_POINTS = 24_000
"""The grid points of a frame, which its objects share equally."""
# As in PCL's PointXYZRGBL, rgb is a float whose bytes are blue, green, red and alpha.
POINT = np.dtype(
    [*((name, "<f4") for name in ("x", "y", "z", "rgb")), ("label", "<u4"), ("instance", "<u4")]
)
_DATATYPES = {"f": 7, "u": 6}  # PointField's FLOAT32 and UINT32


def labelled_points(found: Detections, rgb: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """An array of `POINT`. A label is an index into `classes`, and instances count from 1."""
    if found.clouds is None or found.ground is None or not len(found):
        return np.zeros(0, POINT)
    side = math.isqrt(MAX_POINTS // len(found))
    owners, rows, columns, positions = found.clouds.sample(found.box_masks, side, found.ground.up)
    (height, width), (depth_height, depth_width) = rgb.shape[:2], found.clouds.depth.shape
    if (height, width) != (depth_height, depth_width):
        rows = (2 * rows + 1) * height // (2 * depth_height)
        columns = (2 * columns + 1) * width // (2 * depth_width)
    first, channels = 3 * (rows * width + columns), rgb.reshape(-1)
    red, green, blue = (channels[offset:].take(first).astype(np.uint32) for offset in range(3))
    points = np.empty(len(owners), POINT)
    points["x"], points["y"], points["z"] = positions.T
    points["rgb"] = (red << 16 | green << 8 | blue).view(np.float32)
    points["label"] = np.array([*map(classes.index, found.class_names)], np.uint32).take(owners)
    points["instance"] = owners + 1
    return points


def points_message(types: Any, points: np.ndarray, header: Any) -> Any:
    fields = [
        types.PointField(name=name, offset=offset, datatype=_DATATYPES[dtype.kind], count=1)
        for name, (dtype, offset, *_) in (POINT.fields or {}).items()
    ]
    return types.PointCloud2(
        header=header,
        height=1,
        width=len(points),
        fields=fields,
        point_step=POINT.itemsize,
        row_step=points.nbytes,
        data=array.array("B", points.tobytes()),
        is_dense=True,
    )
