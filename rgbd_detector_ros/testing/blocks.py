"""A hall with named blocks, and a perfect detector's results for any view of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.frames.pose import CameraPose
from rgbd_detector_ros.frames.rotation import UPRIGHT
from rgbd_detector_ros.geometry.clouds import Clouds
from rgbd_detector_ros.geometry.ground import Ground
from rgbd_detector_ros.geometry.patches import MASK_SIDE, sample_patches
from rgbd_detector_ros.inference.detections import Detections, RjaAttention
from rgbd_detector_ros.inference.locating import Locations, locate
from rgbd_detector_ros.testing.room import VGA_CAMERA, cast_rays

SMALL_CAMERA = VGA_CAMERA.resized(320, 240)
_HALL = ((-6, -6, 0), (6, 6, 3))
_MIN_PIXELS, _SCORE = 30, 0.7


class Thing(NamedTuple):
    """In a frame whose z is up from the floor. The detector misses a thing without a name."""

    name: str
    centre: ArrayLike
    size: ArrayLike


def looking(origin: ArrayLike, at: ArrayLike) -> np.ndarray:
    """The pose of an upright camera's optical frame."""
    forward = np.subtract(at, origin) / np.linalg.norm(np.subtract(at, origin))
    right = np.cross(forward, (0, 0, 1))
    right /= np.linalg.norm(right)
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(forward, right), forward, np.asarray(origin)])
    return pose


def observe(
    things: Sequence[Thing], pose: np.ndarray, camera: Camera = SMALL_CAMERA, bleed: int = 0
) -> tuple[Frame, Detections]:
    """Thing i has the colour (i + 1, 100, 200). Masks are too large by `bleed` pixels."""
    v, u = np.mgrid[: camera.height, : camera.width]
    rays = np.dstack([*camera.rays(u, v), np.ones(u.shape)]) @ pose[:3, :3].T
    halves = [np.divide(thing.size, 2) for thing in things]
    blocks = [(t.centre - half, t.centre + half) for t, half in zip(things, halves, strict=True)]
    depth, hit = cast_rays(pose[:3, 3], rays, _HALL, blocks)
    rgb = np.dstack([hit + 1, *np.full((2, *hit.shape), [[[100]], [[200]]])]).astype(np.uint8)
    frame = Frame(rgb, depth.astype(np.float32), camera, pose=CameraPose("map", pose))

    names, corners, masks = [], [], []
    for index, thing in enumerate(things):
        mask = (hit == index).astype(np.uint8)
        if thing.name and mask.sum() >= _MIN_PIXELS:
            grown = cv2.dilate(mask, np.ones((2 * bleed + 1,) * 2, np.uint8))
            left, top, width, height = cv2.boundingRect(grown)
            inside = grown[top : top + height, left : left + width].astype(np.float32)
            names.append(thing.name)
            corners.append((left, top, left + width, top + height))
            masks.append(cv2.resize(20 * inside - 10, (MASK_SIDE, MASK_SIDE)))
    boxes = np.array(corners, np.float32).reshape(-1, 4)
    logits = np.array(masks, np.float32).reshape(-1, MASK_SIDE, MASK_SIDE)
    ground, located = (
        Ground(pose[2, :3].astype(np.float32), float(pose[2, 3])),
        Locations.unknown(0),
    )
    if names:
        angles = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1)) / camera.fx
        located = locate(sample_patches(boxes, frame, UPRIGHT)[1], logits, angles, ground.up)
    return frame, Detections(
        boxes,
        np.full(len(names), _SCORE, np.float32),
        names,
        located.positions,
        located.cuboids,
        RjaAttention(np.ones((1, 1)), np.ones((len(names),) * 2), frame.size),
        ground,
        box_masks=logits,
        image_size=frame.size,
        covariances=located.covariances,
        clouds=Clouds.of(frame, boxes, located.depth_ranges) if names else None,
    )
