"""Augmented views of a labelled frame: what another camera, elsewhere, would have seen."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from rgbd_detector_ros.frames.frame import Frame, resize_depth
from rgbd_detector_ros.inference.inputs import PADDING_COLOUR

_ZOOM = (0.8, 1.6)
_MIN_VISIBLE_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class View:
    frame: Frame
    boxes: np.ndarray
    labels: np.ndarray


def random_view(view: View, mirror: bool, random: np.random.Generator) -> View:
    width, height = view.frame.size
    zoom = np.exp(random.uniform(*np.log(_ZOOM)))
    new_width, new_height = round(width / zoom), round(height / zoom)
    if random.random() < 0.2:
        new_height = min(new_height, round(new_width * 9 / 16))
    left = int(random.uniform(*sorted((0, width - new_width))))
    top = int(random.uniform(*sorted((0, height - new_height))))
    view = cropped(mirrored(view) if mirror else view, left, top, new_width, new_height)
    return replace(view, frame=replace(view.frame, rgb=_relit(view.frame.rgb, random)))


def mirrored(view: View) -> View:
    frame, width = view.frame, view.frame.size[0]
    depth, camera = frame.depth, frame.camera
    if depth is not None and camera is not None:
        depth, camera = cv2.flip(depth, 1), replace(camera, cx=camera.width - 1 - camera.cx)
    boxes = view.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)
    return View(Frame(cv2.flip(frame.rgb, 1), depth, camera), boxes, view.labels)


def cropped(view: View, left: int, top: int, width: int, height: int) -> View:
    """The rectangle may reach past the image, where there is then no colour and no depth."""

    def cut(image: np.ndarray, fill: tuple[int, ...]) -> np.ndarray:
        shift = np.array([[1.0, 0, -left], [0, 1, -top]])
        return cv2.warpAffine(
            image, shift, (width, height), flags=cv2.INTER_NEAREST, borderValue=fill
        )

    frame = view.frame
    depth, camera = frame.depth, frame.camera
    if depth is not None and camera is not None:
        depth = cut(resize_depth(depth, *frame.size), (0,))
        camera = camera.resized(*frame.size).cropped(left, top, width, height)
    boxes = (view.boxes - (left, top, left, top)).clip(0, (width, height, width, height))
    kept = _areas(boxes) > _MIN_VISIBLE_SHARE * _areas(view.boxes)
    return View(
        Frame(cut(frame.rgb, PADDING_COLOUR), depth, camera), boxes[kept], view.labels[kept]
    )


def _relit(rgb: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Another exposure, white balance and saturation."""
    gain = np.exp(random.normal(0, 0.15) + random.normal(0, 0.04, 3))
    curve = 255 * gain * np.linspace(0, 1, 256)[:, None] ** np.exp(random.normal(0, 0.15))
    saturation = random.uniform(0.6, 1.3)
    mixed = cv2.transform(rgb, saturation * np.eye(3) + (1 - saturation) / 3)
    return cv2.LUT(mixed, curve.clip(0, 255).astype(np.uint8)[None])


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)
