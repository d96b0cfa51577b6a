"""Exact depth images of a simple room, for benchmarks and tests."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from rgbd_detector_ros.frames.camera import Camera

VGA_CAMERA = Camera(640, 480, 525.0, 525.0, 319.5, 239.5)

Block = tuple[ArrayLike, ArrayLike]
"""Opposite corners, in metres to the right of, above and ahead of the floor under the camera."""

ROOM: Block = ((-2.2, 0, -1), (2.6, 2.6, 4.5))
TABLE: Block = ((0.5, 0, 1.8), (1.4, 0.75, 2.6))


def render_room(
    camera: Camera,
    height: float,
    pitch: float,
    yaw: float = 0,
    roll: float = 0,
    furniture: Sequence[Block] = (TABLE,),
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Depth, each pixel's true height, and up in the optical frame. Degrees; pitch looks down."""
    to_room = np.diag([1.0, -1, 1]) @ _rotation(1, yaw) @ _rotation(0, -pitch) @ _rotation(2, roll)
    v, u = np.mgrid[: camera.height, : camera.width]
    rays = np.dstack([*camera.rays(u, v), np.ones(u.shape)])
    rays = rays @ to_room.T
    depth, _ = cast_rays((0, height, 0), rays, ROOM, furniture)
    return depth.astype(np.float32), height + depth * rays[..., 1], to_room[1]


def cast_rays(
    origin: ArrayLike, rays: np.ndarray, room: Block, blocks: Sequence[Block]
) -> tuple[np.ndarray, np.ndarray]:
    """How far each ray [H, W, 3] goes, and the index of the block that it hits, or -1."""
    along_axes = np.moveaxis(rays, 2, 0) + 1e-12

    def crossings(block: Block) -> np.ndarray:
        return np.subtract(np.array(block), origin)[..., None, None] / along_axes

    depth, hit = crossings(room).max(0).min(0), np.full(rays.shape[:2], -1)
    for index, block in enumerate(blocks):
        planes = crossings(block)
        enters, leaves = planes.min(0).max(0), planes.max(0).min(0)
        nearer = (enters > 0) & (enters < leaves) & (enters < depth)
        depth[nearer], hit[nearer] = enters[nearer], index
    return depth, hit


def _rotation(axis: int, degrees: float) -> np.ndarray:
    return cv2.Rodrigues(np.eye(3)[axis] * np.radians(degrees))[0]
