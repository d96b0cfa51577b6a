"""Maps boxes and attention from the network's padded input back to the image."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from rgbd_detector_ros.frames.rotation import Rotation


class Letterbox(NamedTuple):
    size: tuple[int, int]
    """Width and height of the upright frame."""
    extent: np.ndarray
    """The padded input's width, height, width and height, in the upright frame's pixels."""
    rotation: Rotation

    def boxes_to_pixels(self, fractions: np.ndarray) -> np.ndarray:
        """From fractions of the padded input to pixels of the image as it arrived."""
        upright = (fractions * self.extent).clip(0, self.size * 2).astype(np.float32)
        return self.rotation.inverse.of_boxes(upright, self.size)

    def boxes_to_fractions(self, pixels: np.ndarray) -> np.ndarray:
        """The inverse of `boxes_to_pixels`."""
        upright = self.rotation.of_boxes(pixels, self.rotation.of_size(self.size))
        return (upright / self.extent).astype(np.float32)

    def maps_to_image(self, maps: np.ndarray) -> tuple[np.ndarray, tuple[float, float]]:
        """Maps [N, rows, columns] rotated back, and the pixels that they span from top left."""
        if not self.rotation.degrees:
            return maps, (float(self.extent[0]), float(self.extent[1]))
        # Crop the padding, which after rotating would lie above or left of the image.
        back, cells = self.rotation.inverse, (maps.shape[2], maps.shape[1])
        zoom = self.extent[:2] / self.size
        stretch = np.column_stack([np.diag(zoom), (zoom - 1) / 2])
        rotated = [
            back.of_image(cv2.warpAffine(one, stretch, cells, borderMode=cv2.BORDER_REPLICATE))
            for one in maps
        ]
        return np.array(rotated).reshape(-1, *back.of_size(cells)[::-1]), back.of_size(self.size)
