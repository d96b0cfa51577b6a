"""The segmenter's training examples: patches around boxes with a detector's errors.

They are sampled once and kept in memory, so that a training step reads no image.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.geometry.ground import Ground
from rgbd_detector_ros.geometry.patches import resample, sample_patches
from rgbd_detector_ros.inference.segmenting import camera_view
from rgbd_detector_ros.networks.segmenter.network import NEIGHBOURS
from rgbd_detector_training.data.views import Crop

BOXES = 6
"""In each example. They share one projection of the frame's features."""
_BOX_ERROR, _PIXEL_ERROR, _LOOSE_SHARE = 0.05, 1.0, 0.08
_NEIGHBOURS_FOUND = (0.35, 0.95)
_SMALL_OBJECT_SIDE, _MIN_WEIGHT = 0.14, 0.3
_MIN_SIDE_PIXELS, _MIN_VISIBLE_SHARE = 8, 0.5


class Scene(NamedTuple):
    frame: Frame
    ground: Ground | None
    boxes: np.ndarray
    masks: Sequence[np.ndarray]
    """For each box: uint8, 0 or 255, at the colour image's size."""
    labels: np.ndarray
    """As `Prompts.labels`."""
    neighbours: np.ndarray
    """The boxes of all known objects, those without a mask too."""


class View(NamedTuple):
    """The part of a scene that the backbone saw."""

    crop: Crop
    extent: np.ndarray
    """The padded input's width and height, in the frame's pixels."""
    features: tuple[Tensor, Tensor] | None
    """The deepest layer in int8, as the frame is oriented, and each channel's step."""


class Example(NamedTuple):
    """`Prompts` for one frame, before depth noise and dropout, and the true masks."""

    colours: np.ndarray
    points: np.ndarray | None
    boxes: np.ndarray
    labels: np.ndarray
    neighbours: np.ndarray
    features: tuple[Tensor, Tensor] | None
    view: np.ndarray
    masks: np.ndarray
    """uint8 [BOXES, SIDE, SIDE]: how much of each sample is on the object, from 0 to 255."""


def examples(
    scene: Scene, view: View, repeats: float, random: np.random.Generator
) -> Iterator[Example]:
    """Each large object appears about `repeats` times, and small ones less often."""
    frame, crop = scene.frame, view.crop
    corner = np.array([crop.left, crop.top])
    low, high = np.maximum(corner, 0), np.minimum(corner + crop[2:4], frame.size)
    limits = np.tile(low, 2), np.tile(high, 2)
    visible = scene.boxes.clip(*limits)
    sides, whole_sides = (boxes[:, 2:] - boxes[:, :2] for boxes in (visible, scene.boxes))
    usable = (sides.min(1) >= _MIN_SIDE_PIXELS) & (
        sides.prod(1) >= _MIN_VISIBLE_SHARE * whole_sides.prod(1)
    )
    share = np.sqrt(sides.prod(1)) / (_SMALL_OBJECT_SIDE * max(frame.size))
    weights = share.clip(_MIN_WEIGHT, 1) * usable
    count = int(repeats * weights.sum() / BOXES + random.random())
    if not count:
        return
    # Evenly spaced draws give each object its share, and the stride spreads them over examples.
    draws = (np.arange(count * BOXES) + random.random()) / (count * BOXES)
    chosen = np.searchsorted(weights.cumsum() / weights.sum(), draws).reshape(BOXES, count).T
    # A mirrored view has its padding on the left, once it is turned back.
    origin = corner - (crop.mirrored * (view.extent[0] - crop.width), 0)
    origin, extent = np.tile(origin, 2), np.tile(view.extent, 2)

    for objects in chosen:
        boxes = jittered(visible[objects], random).clip(*limits)
        found = random.random(len(scene.neighbours)) < random.uniform(*_NEIGHBOURS_FOUND)
        others = jittered(scene.neighbours[found][:NEIGHBOURS], random).clip(*limits)
        neighbours = np.zeros((NEIGHBOURS, 4), np.float32)
        neighbours[: len(others)] = (others - origin) / extent
        colours, points = sample_patches(boxes, frame)
        masks = [
            resample(scene.masks[index], box) for index, box in zip(objects, boxes, strict=True)
        ]
        yield Example(
            colours,
            None if frame.depth is None else points.astype(np.float16),
            ((boxes - origin) / extent).astype(np.float32),
            scene.labels[objects],
            neighbours,
            view.features,
            camera_view(frame, scene.ground, view.extent),
            np.stack(masks),
        )


def jittered(boxes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With a detector's errors: mostly small, sometimes large, and sometimes loose on all sides."""
    sides, each = np.tile(boxes[:, 2:] - boxes[:, :2], 2), (len(boxes), 1)
    errors = random.laplace(0, _BOX_ERROR * random.uniform(0.2, 1.8, each), boxes.shape)
    errors += random.normal(0, _PIXEL_ERROR, boxes.shape) / sides.clip(min=1)
    errors += (-1, -1, 1, 1) * random.uniform(0, 0.2, each) * (random.random(each) < _LOOSE_SHARE)
    return boxes + sides * errors.clip((-0.5, -0.5, -0.3, -0.3), (0.3, 0.3, 0.5, 0.5))
