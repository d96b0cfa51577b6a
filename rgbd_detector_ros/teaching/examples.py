"""The boxed examples, and the augmented views of them that the network sees."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.frames.checks import drop_implausible_depth
from rgbd_detector_ros.frames.frame import Frame, resize_colour
from rgbd_detector_ros.frames.rotation import Rotation
from rgbd_detector_ros.inference.inputs import PADDING_COLOUR, NetworkInput, prepare
from rgbd_detector_ros.inference.lighting import brighten
from rgbd_detector_ros.networks.architecture import Architecture

MAX_EXAMPLES = 5
_MAX_VIEWS = 2 * MAX_EXAMPLES  # each is one pass of the network
_MIN_SIDE = 4  # pixels
_OVERHANG = 0.02  # of the image's side, as rounding or a hasty drag leaves it
_ZOOM, _BLUR_PIXELS = 0.65, 1.4


@dataclass(frozen=True, eq=False)
class Example:
    """A frame, and where the object is in it. The rest of the frame counts as other things."""

    frame: Frame
    boxes: ArrayLike
    """Left, top, right and bottom in the colour image's pixels: one box, or a list of them."""
    rotation: int = 0
    """The clockwise rotation, in degrees, that makes the image upright."""

    def checked_boxes(self) -> np.ndarray:
        """[N, 4], clipped to the image."""
        try:
            boxes = np.atleast_2d(np.asarray(self.boxes, np.float32))
        except (TypeError, ValueError):
            boxes = np.empty(0, np.float32)
        if boxes.shape[1:] != (4,) or not len(boxes) or not np.isfinite(boxes).all():
            raise InputError(
                f"the box is {self.boxes!r}; give left, top, right and bottom in pixels"
            )
        size = np.tile(self.frame.size, 2)
        clipped = boxes.clip(0, size).astype(np.float32)
        for box, inside in zip(boxes, clipped, strict=True):
            text = ",".join(f"{side:g}" for side in box)
            if (abs(box - inside) > _OVERHANG * size).any():
                raise InputError(
                    f"the box {text} reaches outside the image of {size[0]}x{size[1]}; "
                    "give pixels of the image at its full size"
                )
            if (inside[2:] - inside[:2] < _MIN_SIDE).any():
                raise InputError(
                    f"the box {text} is under {_MIN_SIDE} pixels wide or high; give left, top, "
                    "right and bottom in pixels, not a width and a height, or fractions"
                )
        return clipped


class View(NamedTuple):
    inputs: NetworkInput
    boxes: np.ndarray
    """[N, 4] in fractions of the network's input."""


def check_count(count: int) -> None:
    if not 1 <= count <= MAX_EXAMPLES:
        raise InputError(
            f"there are {count} boxes; give 1 to {MAX_EXAMPLES}, or use `train finetune` for more"
        )


def make_views(examples: Sequence[Example], architecture: Architecture) -> list[list[View]]:
    """For each example its own view, and then as many augmented ones as time allows."""
    boxes = [example.checked_boxes() for example in examples]
    check_count(sum(map(len, boxes)))
    views = []
    for example, in_pixels in zip(examples, boxes, strict=True):
        frame = drop_implausible_depth(example.frame)
        inputs = prepare(frame, architecture, rotation=Rotation(example.rotation))
        _, dark = brighten(
            resize_colour(frame.rgb, *architecture.colour_size), architecture.dark_below
        )
        if dark:
            raise InputError("an example's image is too dark to show the object; add light")
        own = View(inputs, inputs.letterbox.boxes_to_fractions(in_pixels))
        augmented = islice(_augmented(own, architecture), _MAX_VIEWS // len(examples) - 1)
        views.append([own, *augmented])
    return views


def _augmented(view: View, architecture: Architecture) -> Iterator[View]:
    """Mirrored, farther away and blurred. They have no depth, as some later frames will not."""

    def of(rgb: np.ndarray, boxes: np.ndarray) -> View:
        return View(prepare(Frame(rgb), architecture), boxes.astype(np.float32))

    rgb, boxes = view.inputs.rgb, view.boxes
    yield of(cv2.flip(rgb, 1), boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (1, 0, 1, 0))
    small = cv2.resize(rgb, None, fx=_ZOOM, fy=_ZOOM, interpolation=cv2.INTER_AREA)
    padded = np.full_like(rgb, PADDING_COLOUR)
    padded[: small.shape[0], : small.shape[1]] = small
    yield of(padded, boxes * _ZOOM)
    yield of(cv2.GaussianBlur(rgb, (0, 0), _BLUR_PIXELS), boxes)
