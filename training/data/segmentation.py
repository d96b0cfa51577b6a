"""A COCO annotation's `segmentation`, which may be polygons, run lengths or compressed RLE."""

from __future__ import annotations

from typing import Any

import numpy as np

from rgbd_detector_ros.errors import InputError, kind_of, warn_once
from rgbd_detector_ros.rle import Rle, compress_runs, expand_runs

_MIN_POLYGON_NUMBERS = 6


def as_rle(segmentation: Any, size: tuple[int, int]) -> Rle | None:
    """The mask in an image of this width and height; None if it has no pixel.

    Everything is checked here, because pycocotools may hang or crash on a damaged mask.
    """
    if not segmentation:
        return None
    try:
        if isinstance(segmentation, dict):
            runs = _checked_runs(segmentation, size)
        else:
            runs = _polygon_runs(segmentation, size)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError("a mask is neither polygons nor RLE; correct or remove it") from error
    return compress_runs(runs, size) if any(runs[1::2]) else None


def usable_rle(segmentation: Any, size: tuple[int, int], source: object) -> Rle | None:
    """`as_rle`, but a damaged mask only causes a warning, because its box is still of use."""
    try:
        return as_rle(segmentation, size)
    except InputError as error:
        warn_once(__name__, f"{source}: {error}. Such masks are ignored", kind_of(str(error)))
        return None


def decode_mask(rle: Rle) -> np.ndarray:
    """Boolean [height, width]."""
    runs = expand_runs(rle["counts"])
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rle["size"], order="F")


def _checked_runs(rle: dict, size: tuple[int, int]) -> list[int]:
    (height, width), counts = rle["size"], rle["counts"]
    if (width, height) != size:
        raise InputError(
            f"a mask is {width}x{height} but its image is {size[0]}x{size[1]}; "
            "export the labels without resizing or rotating the images"
        )
    runs = expand_runs(counts) if isinstance(counts, str) else [*map(int, counts)]
    if sum(runs) != width * height or min(runs) < 0:
        raise InputError("a mask's run lengths do not cover its image; correct or remove it")
    return runs


def _polygon_runs(polygons: list, size: tuple[int, int]) -> list[int]:
    from pycocotools import mask

    if not isinstance(polygons[0], list | tuple):  # some tools leave out the outer list
        polygons = [polygons]
    # pycocotools would read four numbers as a box.
    rings = [np.array(ring, float).reshape(-1, 2) for ring in polygons]
    rings = [ring for ring in rings if ring.size >= _MIN_POLYGON_NUMBERS]
    if not rings:
        return []
    if not (np.abs(np.vstack(rings)) <= 10 * max(size)).all():
        raise InputError("a polygon lies far outside its image; correct or remove it")
    parts = mask.frPyObjects([ring.ravel().tolist() for ring in rings], *size[::-1])
    return expand_runs(mask.merge(parts)["counts"].decode())
