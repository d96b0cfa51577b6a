"""Mosaics: four small images in one frame, which then cost as much to train on as one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from rgbd_detector_ros.cache import cached_folder, file_hash
from rgbd_detector_ros.frames.files import image_size, write_picture
from rgbd_detector_ros.frames.frame import resize_colour
from rgbd_detector_training.data.dataset import Dataset, Sample

_CORNERS = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])  # in tiles
_TILE = (224, 168)
_FILE = "mosaic.png"


def with_mosaics(dataset: Dataset, below: int) -> Dataset:
    """Images with no side of `below` pixels are stretched to 4:3 and tiled.

    Those with depth, or with labels that not all of the four would share, stay as they are.
    """
    small = [
        sample
        for sample in dataset.samples
        if not (sample.depth or sample.teacher or sample.unreviewed or sample.proposed)
        and max(image_size(sample.rgb, upright=True)) < below
    ]
    tiled = small[: len(small) - len(small) % len(_CORNERS)]
    groups = (tiled[start : start + len(_CORNERS)] for start in range(0, len(tiled), len(_CORNERS)))
    in_mosaics = set(tiled)
    whole = (sample for sample in dataset.samples if sample not in in_mosaics)
    return replace(dataset, samples=(*whole, *map(_mosaic, groups)))


def _mosaic(tiles: Sequence[Sample]) -> Sample:
    key = (_TILE, [file_hash(tile.rgb) for tile in tiles])
    rgb = cached_folder("mosaics", key, partial(_draw, tiles)) / _FILE
    boxes = [
        (tile.boxes / (image_size(tile.rgb, upright=True) * 2) + np.tile(corner, 2)) * (_TILE * 2)
        for tile, corner in zip(tiles, _CORNERS, strict=True)
    ]
    labels = np.concatenate([tile.labels for tile in tiles])
    crowd = np.concatenate([tile.crowd for tile in tiles])
    return Sample(rgb, None, None, np.vstack(boxes).astype(np.float32), labels, crowd)


def _draw(tiles: Sequence[Sample], folder: Path) -> None:
    images = [resize_colour(tile.frame().rgb, *_TILE) for tile in tiles]
    write_picture(folder / _FILE, np.vstack([np.hstack(images[:2]), np.hstack(images[2:])]))
