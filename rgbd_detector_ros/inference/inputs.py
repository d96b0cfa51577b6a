"""Preprocessing: a Frame as the network's input, for the node, the commands and training alike."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.frame import Frame, resize_colour, resize_depth
from rgbd_detector_ros.frames.rotation import UPRIGHT, Rotation
from rgbd_detector_ros.geometry.ground import Ground, estimate_ground
from rgbd_detector_ros.geometry.hha import pack_view
from rgbd_detector_ros.geometry.normals import ray_grid
from rgbd_detector_ros.inference.letterbox import Letterbox
from rgbd_detector_ros.inference.lighting import brighten
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.pretrained import MEAN_COLOUR

PADDING_COLOUR = tuple(round(level) for level in MEAN_COLOUR)
_ANY_CAMERA = Camera(640, 480, 525.0, 525.0, 319.5, 239.5)
_ANY_VIEW = pack_view(Ground(np.array([0.0, -1, 0]), 1.0), ray_grid(_ANY_CAMERA, (640, 480)))


@dataclass(frozen=True, eq=False)
class NetworkInput:
    """The frame, upright and letterboxed: scaled with its aspect kept, padded right and below."""

    rgb: np.ndarray
    depth: np.ndarray
    view: np.ndarray
    """From `pack_view`."""
    dark: bool
    """Whether colour shows nothing, so that the network must rely on depth."""
    letterbox: Letterbox

    def arrays(self, architecture: Architecture) -> tuple[np.ndarray, ...]:
        """The network's arguments, as a batch of one."""
        if architecture.depth is None:
            return (self.rgb[None],)
        dark = np.full((1, 1, 1, 1), self.dark, np.float32)
        return self.rgb[None], self.depth[None], self.view[None], dark


def prepare(
    frame: Frame,
    architecture: Architecture,
    ground: Ground | None = None,
    rotation: Rotation = UPRIGHT,
) -> NetworkInput:
    """The ground is fitted unless given."""
    size = rotation.of_size(frame.size)
    fitted = _fit(size, architecture.colour_size)
    resized = resize_colour(frame.rgb, *rotation.of_size(fitted))
    brightened, dark = brighten(rotation.of_image(resized), architecture.dark_below)
    rgb = _pad(brightened, architecture.colour_size, PADDING_COLOUR)
    extent = np.tile(np.multiply(size, architecture.colour_size) / fitted, 2)
    letterbox, canvas = Letterbox(size, extent, rotation), architecture.depth_size
    if frame.depth is None or frame.camera is None:
        return NetworkInput(rgb, np.zeros(canvas[::-1], np.float32), _ANY_VIEW, False, letterbox)

    camera = frame.camera.resized(*rotation.of_size(_fit(size, canvas)))
    depth = resize_depth(frame.depth, camera.width, camera.height)
    ground = ground or estimate_ground(frame.depth, frame.camera, rotation=rotation)
    view = pack_view(ground, ray_grid(camera, canvas, rotation))
    depth = _pad(rotation.of_image(depth), canvas, (0,))
    return NetworkInput(rgb, depth, view, dark and bool(depth.any()), letterbox)


def blank_input(architecture: Architecture) -> NetworkInput:
    """An input of the right shapes, for building and warming up engines."""
    return prepare(Frame(np.zeros((3, 4, 3), np.uint8)), architecture)


def _fit(size: tuple[int, int], canvas: tuple[int, int]) -> tuple[int, int]:
    scale = min(canvas[0] / size[0], canvas[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _pad(image: np.ndarray, canvas: tuple[int, int], value: tuple[int, ...]) -> np.ndarray:
    below, right = canvas[1] - image.shape[0], canvas[0] - image.shape[1]
    return cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT, value=value)
