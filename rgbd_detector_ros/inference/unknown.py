"""Unknown objects: things without a reported class that stand on a floor or a table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from rgbd_detector_ros.defaults import MODEL, SCORE_THRESHOLD
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.geometry.cuboids import Cuboids
from rgbd_detector_ros.geometry.support import Scene
from rgbd_detector_ros.inference.detections import Detections
from rgbd_detector_ros.inference.nms import MAX_DETECTIONS, suppress
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.boxes import pairwise_iou

if TYPE_CHECKING:  # the detector calls this module
    from rgbd_detector_ros.inference.detector import Detector, Preprocessed

UNKNOWN_CLASS = "object"
MAX_CANDIDATES = 24
"""Each costs a run of the mask network."""
MAX_SIZE_M = 1.2
"""Larger boxes without a class are mostly walls, or groups of things."""
_SCORE_EXPONENT = 0.75  # standing on something is evidence too
_SAME_OBJECT_IOU = 0.5
_COVERED_SHARE = 0.5
_MASK_MARGIN = 1.3  # in logits
_MAX_RIVAL_RATIO = 8


def check_model(architecture: Architecture) -> None:
    """InputError unless the model has objectness."""
    if architecture.predictor != "embedding":
        raise InputError(
            "unknown objects need objectness, which this model lacks; "
            f"choose {MODEL}, or turn unknown_objects off"
        )


def add_unknown_objects(
    detector: Detector,
    prepared: Preprocessed,
    outputs: Mapping[str, np.ndarray],
    found: Detections,
    score_threshold: float = SCORE_THRESHOLD,
) -> Detections:
    """`found`, from `postprocess` of these outputs, with the unknown objects among its own.

    A frame without depth has none.
    """
    check_model(detector.architecture)
    frame, ground = prepared.frame, prepared.ground
    if ground is None or frame.depth is None or frame.camera is None:
        return found
    boxes, scores = _candidates(prepared, outputs, found.boxes, score_threshold)
    if not len(boxes):
        return found

    def outline(boxes: np.ndarray, scores: np.ndarray) -> Detections:
        names, neighbours = [UNKNOWN_CLASS] * len(boxes), np.concatenate([found.boxes, boxes])
        attention = found[:0].attention.with_blanks(boxes)
        return detector.outline(prepared, outputs, boxes, scores, names, attention, neighbours)

    scene, candidates = Scene.of(frame.depth, frame.camera, ground.up), outline(boxes, scores)
    rows, whole_boxes = _standing(candidates, found, scene)
    unknown = candidates[rows]
    if (whole_boxes != unknown.boxes).any():
        unknown = outline(whole_boxes, unknown.scores)
    # The doubtful edge of a mask is where the table and the neighbours get into the points.
    margins = (unknown.box_masks.max((1, 2), keepdims=True) / 2).clip(0, _MASK_MARGIN)
    unknown = replace(unknown, box_masks=unknown.box_masks - margins)
    prepared.stopwatch.lap("unknown objects")
    return _joined(found, unknown[: max(0, MAX_DETECTIONS - len(found))])


def _candidates(
    prepared: Preprocessed, outputs: Mapping[str, np.ndarray], known: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """The boxes with the highest objectness that are none of the known ones, and their scores."""
    objectness = outputs["objectness"]  # fine-tuning's proposals come last, and have none
    boxes = prepared.inputs.letterbox.boxes_to_pixels(outputs["boxes"][: len(objectness)])
    overlaps = pairwise_iou(torch.from_numpy(boxes), torch.from_numpy(known)).numpy()
    usable = (overlaps < _SAME_OBJECT_IOU).all(1) & (boxes[:, 2:] - boxes[:, :2] >= 1).all(1)
    rows, _, scores = suppress(boxes, (objectness**_SCORE_EXPONENT * usable)[:, None], threshold)
    return boxes[rows[:MAX_CANDIDATES]], scores[:MAX_CANDIDATES]


def _standing(
    candidates: Detections, known: Detections, scene: Scene
) -> tuple[list[int], np.ndarray]:
    """The rows that stand on something and are no part or group of better objects, and their boxes.

    A box grows where depth shows that it holds only a part of the object.
    """

    def masks(objects: Detections) -> list[np.ndarray]:
        pairs = zip(objects.box_masks, objects.boxes, strict=True)
        return [scene.mask(logits, box, objects.image_size) for logits, box in pairs]

    taken, standing, on_support = masks(known), {}, np.zeros_like(scene.level)
    for row, mask in enumerate(masks(candidates)):
        cuboid = Cuboids(*(column[row] for column in candidates.cuboids))
        if not (mask.any() and cuboid.sizes.max() <= MAX_SIZE_M):  # NaN without depth
            continue
        # A table's mask may cover the things on it, so much larger objects hide nothing.
        rivals = [other[mask] for other in taken if other.sum() < _MAX_RIVAL_RATIO * mask.sum()]
        if np.any(rivals, 0).sum() > _COVERED_SHARE * mask.sum():
            continue
        if (support := scene.support(mask, cuboid, on_support)) is not None:
            on_support |= mask
            taken.append(mask)
            standing[row] = mask, cuboid, support

    boxes = candidates.boxes[[*standing]]
    everything = np.any(taken, 0)
    for box, (mask, cuboid, support) in zip(boxes, standing.values(), strict=True):
        if (whole := scene.whole_box(mask, cuboid, support, everything & ~mask)) is not None:
            whole *= np.tile(candidates.image_size, 2)
            box[:] = *np.minimum(box[:2], whole[:2]), *np.maximum(box[2:], whole[2:])
            everything |= scene.mask(np.ones((1, 1)), box, candidates.image_size)
    return [*standing], boxes


def _joined(known: Detections, unknown: Detections) -> Detections:
    """Both, highest score first."""
    if not len(known) or not len(unknown):
        return unknown if len(unknown) else known

    def both(first: object, second: object, names: tuple[str, ...]) -> dict:
        return {
            name: np.concatenate([getattr(first, name), getattr(second, name)]) for name in names
        }

    assert known.clouds is not None
    joined = replace(
        known,
        **both(known, unknown, ("boxes", "scores", "positions", "box_masks", "covariances")),
        class_names=known.class_names + unknown.class_names,
        cuboids=Cuboids(**both(known.cuboids, unknown.cuboids, Cuboids._fields)),
        attention=known.attention.with_blanks(unknown.boxes),
        clouds=known.clouds._replace(
            **both(known.clouds, unknown.clouds, ("boxes", "depth_ranges"))
        ),
    )
    return joined[np.argsort(-joined.scores, kind="stable")]
