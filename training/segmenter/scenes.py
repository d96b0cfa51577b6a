"""The scenes that the segmenter learns from: data sets with masks, and rendered blocks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import cv2
import numpy as np
import torch
from tqdm import tqdm

from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.geometry.ground import Ground, estimate_ground
from rgbd_detector_ros.inference.segmenting import segmenter_labels
from rgbd_detector_ros.networks.backbones.dinov2 import WIDTH
from rgbd_detector_ros.testing.room import VGA_CAMERA, Block, render_room
from rgbd_detector_training.data.backbone import Backbone
from rgbd_detector_training.data.dataset import Dataset, Sample
from rgbd_detector_training.data.features import FeatureCache
from rgbd_detector_training.data.segmentation import decode_mask, usable_rle
from rgbd_detector_training.data.taught import labelled_name
from rgbd_detector_training.data.views import Crop
from rgbd_detector_training.recipes.recipe import Recipe
from rgbd_detector_training.segmenter.examples import Example, Scene, View, examples
from rgbd_detector_training.teachers.labels import (
    CONFIDENT,
    ImageLabels,
    TeacherLabels,
    rounded_box,
)
from rgbd_detector_training.teachers.outline import decode_outline

_ROOM_CAMERA = VGA_CAMERA.resized(160, 120)
_MIN_BLOCK_PIXELS = 60


def dataset_examples(
    dataset: Dataset,
    teacher: Path | None,
    classes: Sequence[str],
    views: int,
    repeats: float,
    random: np.random.Generator,
) -> Iterator[Example]:
    """From people's masks and the teacher's. Features come from the cache that `cmac` trains on."""
    labels: list[ImageLabels | None] = [None] * len(dataset.samples)
    if teacher:
        taught = TeacherLabels.load(teacher)
        labels = [taught.images.get(labelled_name(one, taught) or "") for one in dataset.samples]
    has_masks = [
        any(sample.segmentations) or bool(image and image.outlines)
        for sample, image in zip(dataset.samples, labels, strict=True)
    ]
    dataset, labels = dataset.subset(np.flatnonzero(has_masks)), [*compress(labels, has_masks)]
    recipe = Recipe.load("cmac")
    cache = FeatureCache(dataset, recipe, Backbone(recipe.architecture, torch.device("cpu")))
    for index, sample in enumerate(tqdm(dataset.samples, "patches", unit="frame")):
        scene = _labelled_scene(sample, dataset.classes, labels[index], classes)
        for number in range(views):
            cached = cache.load(index, number)
            crop = Crop(*cached.crop.tolist())
            deepest = cached.colour[..., -WIDTH:]
            deepest = deepest.flip(1) if crop.mirrored else deepest.clone()
            features = deepest, cached.step[-WIDTH:].clone()
            view = View(crop, cached.extent[:2].numpy(), features)
            yield from examples(scene, view, repeats / views, random)


def _labelled_scene(
    sample: Sample,
    sample_classes: Sequence[str],
    taught: ImageLabels | None,
    classes: Sequence[str],
) -> Scene:
    sample, frame = sample.with_boxes(~sample.crowd), sample.frame()
    objects = [
        (sample_classes[label], box, usable_rle(given, frame.size, sample.rgb))
        for label, box, given in zip(sample.labels, sample.boxes, sample.segmentations, strict=True)
    ]
    outlines = dict(taught.outlines or ()) if taught else {}
    if taught:
        objects += [(name, box, None) for name, score, box in taught.objects if score >= CONFIDENT]
    names, masks = [], []
    for name, box, rle in objects:
        rings = outlines.get(rounded_box(box), ())
        if rle or rings:
            masks.append(decode_mask(rle) if rle else decode_outline(rings, frame.size))
            names.append(name)
    ground = None
    if frame.depth is not None and frame.camera is not None:
        ground = estimate_ground(frame.depth, frame.camera)
    return _scene(frame, ground, masks)._replace(
        labels=segmenter_labels(names, classes),
        neighbours=np.reshape([box for _, box, _ in objects], (-1, 4)),
    )


def rendered_examples(count: int, random: np.random.Generator) -> Iterator[Example]:
    """Blocks on floors and tables, from the low and the close views that hand-held sets lack."""
    size = _ROOM_CAMERA.width, _ROOM_CAMERA.height
    view = View(Crop(0, 0, *size), np.array(size), None)
    for number in tqdm(range(count), "rooms", unit="room"):
        scene = (_table_top if number % 2 else _furniture)(random)
        yield from examples(scene, view, 4, random)


def _furniture(random: np.random.Generator) -> Scene:
    blocks: list[Block] = []
    for _ in range(random.integers(1, 4)):
        size = np.exp(random.uniform(np.log((0.1, 0.1, 0.02)), np.log((1.5, 1.8, 0.8))))
        corner = random.uniform((-1, -1, 0.5), (0.5, 1.5, 3.6)).clip(min=(-1, 0, 0))
        blocks.append((corner, corner + size))
    nearer = random.uniform(0.5, 0.9)
    post = nearer * (corner + size * (random.uniform(-0.3, 1), 0, 0)) * (1, 0, 1)
    posts = [(post, post + np.array([random.uniform(0.05, 0.3) * size[0], 2.5, 0.05]))]
    pose = random.uniform((0.2, 0, -25), (1.8, 35, 25))
    return _rendered(blocks, posts[: random.integers(2)], pose, 1, random)


def _table_top(random: np.random.Generator) -> Scene:
    level, distance, pitch, yaw = random.uniform((0.4, 0.5, 8, -40), (0.9, 1.5, 70, 40))
    reach = distance * np.cos(np.radians(pitch))
    target = np.array([reach * np.sin(np.radians(yaw)), level, reach * np.cos(np.radians(yaw))])
    table = (target - (0.6, 0.04, 0.3), target + np.array([0.6, 0, random.uniform(0.2, 0.8)]))
    blocks: list[Block] = []
    for _ in range(random.integers(2, 5)):
        size = np.exp(random.uniform(np.log((0.04, 0.02, 0.04)), np.log((0.2, 0.25, 0.2))))
        corner = target + random.uniform(-0.2, 0.2, 3) * (1, 0, 1) - size * (0.5, 0, 0.5)
        blocks.append((corner, corner + size))
    pose = np.array([level + distance * np.sin(np.radians(pitch)), pitch, yaw])
    return _rendered(blocks, [table], pose, 2 * distance, random)


def _rendered(
    objects: list[Block],
    others: list[Block],
    pose: np.ndarray,
    zoom: float,
    random: np.random.Generator,
) -> Scene:
    camera = replace(_ROOM_CAMERA, fx=zoom * _ROOM_CAMERA.fx, fy=zoom * _ROOM_CAMERA.fy)
    render = partial(render_room, camera, pose[0], pose[1], pose[2])
    background, _, up = render(furniture=others)
    alone = [render(furniture=[block])[0] for block in objects]
    layers = np.stack([background, *alone])
    nearest, depth = layers.argmin(0), layers.min(0)
    if random.random() < 0.5:  # flying pixels
        depth = cv2.GaussianBlur(depth, (0, 0), random.uniform(0.3, 1.2))
    paint = random.uniform(40, 215, (len(layers), 3))[nearest] + random.normal(
        0, 8, (*depth.shape, 1)
    )
    rgb = (paint.clip(0, 255) * random.integers(2)).astype(np.uint8)
    masks = [nearest == index for index in range(1, len(layers))]
    masks = [mask for mask in masks if mask.sum() >= _MIN_BLOCK_PIXELS]
    return _scene(Frame(rgb, depth, camera), Ground(up, pose[0]), masks)


def _scene(frame: Frame, ground: Ground | None, masks: list[np.ndarray]) -> Scene:
    masks = [np.ascontiguousarray(mask, np.uint8) * np.uint8(255) for mask in masks]
    boxes = np.array([*map(cv2.boundingRect, masks)], float).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return Scene(frame, ground, boxes, masks, np.zeros(len(boxes), np.int64), boxes)
