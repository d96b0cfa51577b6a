"""From boxes to masks: the shipped segmenter, its prompts, and batching for static shapes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.frames.rotation import UPRIGHT, Rotation
from rgbd_detector_ros.geometry.ground import Ground
from rgbd_detector_ros.geometry.patches import MASK_SIDE, SIDE, sample_patches
from rgbd_detector_ros.inference.inputs import NetworkInput
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.network import forward_pass
from rgbd_detector_ros.networks.segmenter.network import FEATURES, NEIGHBOURS, Prompts, Segmenter
from rgbd_detector_ros.vocabulary import canonical_name

NEIGHBOUR_SCORE = 0.35
"""Objects with this score count as possible occluders, whatever is being reported."""
USUAL_VIEW = 1.2
"""An image's longer side over the focal length, where there are no intrinsics."""


def segmenter_path() -> Path:
    return Path(str(files("rgbd_detector_models")), "parts/segmenter.safetensors")


def load_segmenter() -> Segmenter:
    return Segmenter.load(segmenter_path()).requires_grad_(False)


def segmenter_labels(names: Iterable[str], known: Sequence[str]) -> np.ndarray:
    """`Prompts.labels` for a segmenter that knows these classes, by any of their synonyms."""
    labels = _labels_by_name(tuple(known))
    return np.array([labels.get(canonical_name(name), 0) for name in names], np.int64)


@cache
def _labels_by_name(known: tuple[str, ...]) -> dict[str, int]:
    return {canonical_name(name): label for label, name in enumerate(known, 1)}


class ProjectingNetwork(nn.Module):
    """A model's network as one module that also gives `mask_features`, for ONNX."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.network, self.segmenter = weights.build(), load_segmenter()
        self.architecture = weights.description.architecture

    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        stages = self.network.stages() | self.segmenter.stages(self.architecture)
        return forward_pass(stages, *inputs)


def make_prompts(
    frame: Frame,
    ground: Ground | None,
    inputs: NetworkInput,
    boxes: np.ndarray,
    labels: np.ndarray,
    neighbours: np.ndarray,
    features: np.ndarray,
) -> Prompts:
    """For one frame. Boxes are in the colour image's pixels, and the best neighbours come first."""
    letterbox, lit = inputs.letterbox, not inputs.dark
    colours, points = sample_patches(boxes, frame, letterbox.rotation)
    padded = np.zeros((NEIGHBOURS, 4), np.float32)
    padded[: len(neighbours)] = letterbox.boxes_to_fractions(neighbours[:NEIGHBOURS])
    fractions = letterbox.boxes_to_fractions(boxes)
    view = camera_view(frame, ground, letterbox.extent[:2], letterbox.rotation)
    arrays = (colours * lit, points, fractions, labels, padded, features * lit, view)
    return Prompts(*(array[None] for array in arrays))


def blank_features(architecture: Architecture) -> np.ndarray:
    return np.zeros((architecture.rows, architecture.columns, FEATURES), np.float32)


def box_angles(prompts: Prompts) -> np.ndarray:
    """The geometric mean of each box's sides, over the focal length."""
    sides = (prompts.boxes[0, :, 2:] - prompts.boxes[0, :, :2]) * prompts.view[0, 4:]
    return np.sqrt(sides.prod(1))


def camera_view(
    frame: Frame, ground: Ground | None, extent: np.ndarray, rotation: Rotation = UPRIGHT
) -> np.ndarray:
    """`Prompts.view`, for a canvas of this width and height in the frame's pixels."""
    focal_lengths = np.full(2, max(frame.size) / USUAL_VIEW)
    if ground is None or frame.camera is None:
        return np.array([0, 0, 0, 0, *(extent / focal_lengths)], np.float32)
    camera = frame.camera.resized(*frame.size)
    focal_lengths[:] = (camera.fx, camera.fy)[:: -1 if rotation.degrees % 180 else 1]
    return np.array([*ground.up, ground.camera_height, *(extent / focal_lengths)], np.float32)


def blank_prompts(architecture: Architecture, count: int) -> Prompts:
    """Of the right shapes, for building and warming up engines."""
    return Prompts(
        np.zeros((1, count, SIDE, SIDE, 3), np.uint8),
        np.zeros((1, count, 3, SIDE, SIDE), np.float32),
        np.zeros((1, count, 4), np.float32),
        np.zeros((1, count), np.int64),
        np.zeros((1, NEIGHBOURS, 4), np.float32),
        blank_features(architecture)[None],
        np.ones((1, 6), np.float32),
    )


def in_batches(run: Callable[..., np.ndarray], size: int, prompts: Prompts) -> np.ndarray:
    """Logits for one frame's boxes, from batches of exactly `size`. The last batch wraps round."""
    count = prompts.boxes.shape[1]
    logits = np.empty((count + -count % size, MASK_SIDE, MASK_SIDE), np.float32)
    for rows in np.arange(len(logits)).reshape(-1, size):
        of_boxes = (array.take(rows, 1, mode="wrap") for array in prompts[:4])
        logits[rows] = run(*of_boxes, *prompts[4:])[0]
    return logits[:count]
