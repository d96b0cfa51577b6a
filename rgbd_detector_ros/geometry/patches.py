"""The points and colours in and around each box, on a small grid of fixed size."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from rgbd_detector_ros.frames.frame import Frame, clean_depth
from rgbd_detector_ros.frames.rotation import UPRIGHT, Rotation
from rgbd_detector_ros.geometry.resampling import sample_grid

SIDE, MARGIN = 32, 2
MASK_SIDE = SIDE - 2 * MARGIN
INSIDE = np.s_[..., MARGIN:-MARGIN, MARGIN:-MARGIN]
"""The samples of [..., SIDE, SIDE] that lie in the box."""
STEPS = ((np.arange(SIDE) - MARGIN + 0.5) / MASK_SIDE).astype(np.float32)
"""The samples' coordinates along each axis: 0 to 1 across the box, and beyond in the margin."""


class Patches(NamedTuple):
    """The grids are upright, whichever way the camera is mounted."""

    colours: np.ndarray
    """uint8 [N, SIDE, SIDE, 3]"""
    points: np.ndarray
    """[N, 3, SIDE, SIDE] in the optical frame; 0 without a reading."""


def sample_patches(boxes: np.ndarray, frame: Frame, rotation: Rotation = UPRIGHT) -> Patches:
    """Boxes are in the colour image's pixels."""
    colours = np.zeros((len(boxes), SIDE, SIDE, 3), np.uint8)
    rgb = np.ascontiguousarray(frame.rgb)
    for patch, box in zip(colours, boxes, strict=True):
        patch[...] = resample(rgb, box)
    points = np.zeros(colours.shape, np.float32)
    if frame.depth is not None:
        corners, sizes = boxes[:, :2, None], (boxes[:, 2:] - boxes[:, :2])[..., None]
        across, down = (corners + sizes * STEPS).astype(np.float32).transpose(1, 0, 2)
        points = _points(across[:, None], down[..., None], frame)
    turns = -rotation.degrees // 90
    upright = np.rot90(points, turns, (1, 2)).transpose(0, 3, 1, 2)
    return Patches(np.rot90(colours, turns, (1, 2)), np.ascontiguousarray(upright))


def resample(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """[SIDE, SIDE, ...]: for each sample, the mean of four places around it, against aliasing."""
    step = (box[2:] - box[:2]).astype(float) / (2 * MASK_SIDE)
    first = box[:2] + step * (0.5 - 2 * MARGIN) - 0.5
    doubled = sample_grid(image, first, step, (2 * SIDE, 2 * SIDE))
    return cv2.resize(doubled, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def points_at(pixels: np.ndarray, frame: Frame) -> np.ndarray:
    """The points [..., 3] behind the colour image's pixels [..., 2]; 0 without a reading."""
    return _points(pixels[..., 0], pixels[..., 1], frame)


def read_at(image: np.ndarray, pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The image's values at pixels [..., 2], which are given for an image of `size`."""
    return _read(image, pixels[..., 0], pixels[..., 1], size)


def _points(u: np.ndarray, v: np.ndarray, frame: Frame) -> np.ndarray:
    """The coordinates broadcast, so a grid needs only one row and one column of them."""
    assert frame.depth is not None
    assert frame.camera is not None
    size, camera = frame.size, frame.camera.resized(*frame.size)
    across, down = u.clip(0, size[0] - 0.01), v.clip(0, size[1] - 0.01)
    z = clean_depth(_read(frame.depth, across, down, size)) * ((u == across) & (v == down))
    if camera.lens:
        across, down = np.broadcast_arrays(across, down)
    x, y = camera.rays(across - 0.5, down - 0.5)
    return np.stack([x * z, y * z, z], -1).astype(np.float32, copy=False)


def _read(image: np.ndarray, u: np.ndarray, v: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    height, width = image.shape[:2]
    rows = (v * (height / size[1])).astype(int).clip(0, height - 1)
    columns = (u * (width / size[0])).astype(int).clip(0, width - 1)
    return image[rows, columns]
