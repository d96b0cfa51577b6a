"""A Frame as the network's input. The node, the command line and training all come through here."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from rgbd_detector_ros.frames.frame import Frame, resize_depth
from rgbd_detector_ros.geometry.ground import Ground, estimate_ground
from rgbd_detector_ros.geometry.hha import pack_view
from rgbd_detector_ros.inference.lighting import brighten
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.pretrained import MEAN_COLOUR

PADDING_COLOUR = tuple(round(level) for level in MEAN_COLOUR)


@dataclass(frozen=True, eq=False)
class NetworkInput:
    """The frame, scaled with its aspect kept, in the top left corner of fixed-size canvases."""

    rgb: np.ndarray
    depth: np.ndarray
    view: np.ndarray
    dark: bool
    """Whether colour shows nothing, so that depth must stand in for it."""
    canvas_extent: np.ndarray
    """What multiplies an xyxy box in fractions of the canvas to give the frame's pixels."""
    ground: Ground | None

    def arrays(self, architecture: Architecture) -> tuple[np.ndarray, ...]:
        """The network's arguments, as a batch of one."""
        if architecture.depth is None:
            return (self.rgb[None],)
        dark = np.full((1, 1, 1, 1), self.dark, np.float32)
        return self.rgb[None], self.depth[None], self.view[None], dark


def prepare(
    frame: Frame,
    architecture: Architecture,
    up: ArrayLike | None = None,
    camera_height: float | None = None,
    stopwatch: Stopwatch | None = None,
) -> NetworkInput:
    stopwatch = stopwatch or Stopwatch()
    width, height = _fit(frame.size, architecture.colour_size)
    resized, dark = brighten(_resize_colour(frame.rgb, width, height))
    rgb = _pad(resized, architecture.colour_size, PADDING_COLOUR)
    extent = np.tile(np.multiply(frame.size, architecture.colour_size) / (width, height), 2)
    stopwatch.lap("resize")
    if frame.depth is None or frame.camera is None:
        no_depth = np.zeros(architecture.depth_size[::-1], np.float32)
        return NetworkInput(rgb, no_depth, np.ones(8, np.float32), False, extent, None)

    width, height = _fit(frame.size, architecture.depth_size)
    depth, camera = resize_depth(frame.depth, width, height), frame.camera.resized(width, height)
    ground = estimate_ground(depth, camera, up, camera_height)
    depth = _pad(depth, architecture.depth_size, (0,))
    dark = dark and bool(depth.any())
    stopwatch.lap("gravity, floor")
    return NetworkInput(rgb, depth, pack_view(camera, ground), dark, extent, ground)


def blank_input(architecture: Architecture) -> NetworkInput:
    """An input of the right shapes, for building and warming up engines."""
    return prepare(Frame(np.zeros((1, 1, 3), np.uint8)), architecture)


def _fit(size: tuple[int, int], canvas: tuple[int, int]) -> tuple[int, int]:
    scale = min(canvas[0] / size[0], canvas[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _resize_colour(rgb: np.ndarray, width: int, height: int) -> np.ndarray:
    # Halving first avoids aliasing, at a fraction of the cost of INTER_AREA at an odd ratio.
    while rgb.shape[1] > 2 * width and rgb.shape[0] > 2 * height:
        rgb = cv2.resize(rgb, (rgb.shape[1] // 2, rgb.shape[0] // 2))
    return cv2.resize(rgb, (width, height))


def _pad(image: np.ndarray, canvas: tuple[int, int], value: tuple[int, ...]) -> np.ndarray:
    below, right = canvas[1] - image.shape[0], canvas[0] - image.shape[1]
    return cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT, value=value)
