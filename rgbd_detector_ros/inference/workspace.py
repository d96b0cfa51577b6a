"""The ignore mask and the depth range, which keep the robot's own parts out of the results."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.frames.compressed import decode_file
from rgbd_detector_ros.geometry.patches import read_at
from rgbd_detector_ros.inference.detections import Detections

_IGNORED_SHARE = 0.5
_ASPECT_TOLERANCE = 0.02
_MASK_STEPS = 32


@dataclass(frozen=True, eq=False)
class Workspace:
    """Where one camera's objects are reported. By default that is everywhere."""

    ignore_mask: np.ndarray | None = None
    """bool [H, W], true where nothing is reported. It spans the colour image, at any resolution."""
    min_depth: float = 0.0
    """Metres along the optical axis."""
    max_depth: float = 0.0
    """0 for no limit."""

    def __post_init__(self) -> None:
        if not 0 <= self.min_depth < (self.max_depth or math.inf):
            raise InputError(
                f"min_depth is {self.min_depth:g} and max_depth {self.max_depth:g}; give metres, "
                "with min_depth the smaller, or a max_depth of 0 for no limit"
            )
        mask = self.ignore_mask
        if mask is not None and not (
            isinstance(mask, np.ndarray) and mask.dtype == bool and mask.ndim == 2 and mask.size
        ):
            raise InputError(
                "the ignore mask is no bool HxW array; give one, or use Workspace.load"
            )

    @classmethod
    def load(
        cls, ignore_mask: str | Path = "", min_depth: float = 0.0, max_depth: float = 0.0
    ) -> Workspace:
        """With the mask from an image file, white where nothing is reported; "" for no mask."""
        mask = _read_mask(Path(ignore_mask).expanduser()) if ignore_mask else None
        return cls(mask, min_depth, max_depth)

    def filter(self, found: Detections) -> Detections:
        """Without the objects outside the depth range, or mostly under the ignore mask.

        Positions must be in the optical frame. An object without one passes the depth range.
        """
        z = found.positions[:, 2]
        dropped = (z < self.min_depth) | (z > (self.max_depth or math.inf))
        if self.ignore_mask is not None:
            dropped |= _ignored_shares(found, self.ignore_mask) > _IGNORED_SHARE
        return found[~dropped] if dropped.any() else found


def _ignored_shares(found: Detections, ignored: np.ndarray) -> np.ndarray:
    """Of each object's mask, or of its box if the mask is empty."""
    (height, width), size = ignored.shape, found.image_size
    if abs(size[0] * height - size[1] * width) > _ASPECT_TOLERANCE * size[1] * width:
        raise InputError(
            f"the ignore mask is {width}x{height} but the image is {size[0]}x{size[1]}, another "
            "shape; paint the mask on an image from this camera, without rotating it"
        )
    shares = np.zeros(len(found))
    for index, (box, logits) in enumerate(zip(found.boxes, found.box_masks, strict=True)):
        mask = cv2.resize(np.ascontiguousarray(logits), (_MASK_STEPS, _MASK_STEPS)) > 0
        places = (np.argwhere(mask | ~mask.any())[:, ::-1] + 0.5) / _MASK_STEPS
        shares[index] = read_at(ignored, box[:2] + places * (box[2:] - box[:2]), size).mean()
    return shares


def _read_mask(path: Path) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"{path}: no such file; check the path of the ignore mask")
    with blame(path):
        grey = decode_file(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH)
        # Half of the brightest level serves masks of 0 and 1, and JPEG's noise, alike.
        mask = grey > grey.max() / 2
        if mask.all() or not mask.any():
            raise InputError(
                "the ignore mask has one colour; paint what to ignore white, and the rest black"
            )
    return mask
