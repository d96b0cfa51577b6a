"""The feature cache: each view of each frame, prepared for the network once and kept on disk.

With a frozen backbone, the cache holds its features instead of the pixels.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor
from tqdm import tqdm

from rgbd_detector_ros.cache import cached_folder, file_hash
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.inference.inputs import prepare
from rgbd_detector_ros.storage import write_whole
from rgbd_detector_training.data.backbone import Backbone
from rgbd_detector_training.data.cache_limit import FEATURES
from rgbd_detector_training.data.dataset import Dataset, Sample
from rgbd_detector_training.data.views import numbered_view
from rgbd_detector_training.engine.distributed import ProcessGroup
from rgbd_detector_training.recipes.recipe import Recipe

_VERSION = 6  # raise it with any change to what is cached: views, inputs or the backbone
_FILE = "view.safetensors"


class CachedView(NamedTuple):
    colour: Tensor
    """int8 features [rows, columns, channels], or the uint8 image."""
    step: Tensor
    """[channels] the quantisation step: `colour * step` gives the float features."""
    rgb: Tensor
    """The uint8 image for the fine branch. Without one it is empty."""
    depth: Tensor
    """The depth canvas, in metres."""
    view: Tensor
    """Up, the camera's height and its rays, as in `NetworkInput`."""
    crop: Tensor
    """The fields of the view's `Crop`."""
    extent: Tensor
    """The size of the canvas in the crop's pixels, as x, y, x, y."""


class FeatureCache:
    """One cache entry for each view of a data set's frames.

    An entry's key covers everything that its content depends on, so it cannot go stale. Labels are
    not part of it, so they can be edited without losing the cache.
    """

    def __init__(self, dataset: Dataset, recipe: Recipe, backbone: Backbone | None) -> None:
        self.dataset = dataset
        self.views = min(recipe.views, max(recipe.min_views, recipe.views_per_set // len(self)))
        if not dataset.classes:  # blank frames are seldom shown
            self.views = min(2, self.views)
        self.hashes = [*map(_image_hashes, dataset.samples)]
        self._recipe = recipe
        self._backbone = backbone

    def __len__(self) -> int:
        return len(self.dataset.samples)

    def fill(self, group: ProcessGroup) -> set[Path]:
        """Build the missing entries, and return this process's share of the entries' folders."""
        frames = range(group.local_rank, len(self), group.local_size)
        pool = ThreadPoolExecutor(torch.get_num_threads())
        try:
            filled = pool.map(self._fill_frame, frames)
            progress = tqdm(
                filled, "features", len(frames), unit="frame", disable=not group.is_main
            )
            folders = set().union(*progress)
        finally:
            pool.shutdown(cancel_futures=True)
        group.barrier()
        return folders

    def load(self, frame: int, view: int) -> CachedView:
        """An entry that was deleted or damaged since `fill` is rebuilt."""
        folder = self._entry(frame, view, partial(self._read_frame, frame))
        return CachedView(**load((folder / _FILE).read_bytes()))

    def _fill_frame(self, frame: int) -> list[Path]:
        read_once = cache(partial(self._read_frame, frame))
        return [self._entry(frame, view, read_once) for view in range(self.views)]

    def _entry(self, frame: int, view: int, read_frame: Callable[[], Frame]) -> Path:
        def build(folder: Path) -> None:
            # The image is the seed, so that runs with other seeds and splits share the cache.
            seed = [int(self.hashes[frame][0], 16), view]
            random = np.random.default_rng(seed) if self._recipe.augment else None
            cached = self._compute(read_frame(), view, random)
            write_whole(folder / _FILE, save(cached._asdict()))

        architecture, sample = self._recipe.architecture, self.dataset.samples[frame]
        backbone = self._backbone and (architecture.colour_backbone, self._backbone.precision)
        sizes = (architecture.colour_size, architecture.depth_size, architecture.fine_channels > 0)
        images = (self.hashes[frame], sample.depth and sample.camera)
        key = (_VERSION, *images, sizes, backbone, self._recipe.augment, view)
        return cached_folder(FEATURES, key, build)

    def _read_frame(self, frame: int) -> Frame:
        sample = self.dataset.samples[frame]
        images = sample.frame()
        if _image_hashes(sample) != self.hashes[frame]:
            raise InputError(f"{sample.rgb} or its depth changed during the run; start a new run")
        return images

    def _compute(self, frame: Frame, view: int, random: np.random.Generator | None) -> CachedView:
        augmented, crop = numbered_view(frame, view, random)
        inputs = prepare(augmented, self._recipe.architecture)
        colour, step = torch.from_numpy(inputs.rgb), torch.ones(3)
        if self._backbone:
            colour, step = _quantise(self._backbone(inputs.rgb))
        rgb = inputs.rgb if self._recipe.architecture.fine_channels else inputs.rgb[:0]
        rest = (rgb, inputs.depth.astype(np.float16), inputs.view, crop, inputs.letterbox.extent)
        return CachedView(colour, step, *map(torch.tensor, rest))


def _image_hashes(sample: Sample) -> list[str]:
    return [file_hash(path) for path in (sample.rgb, sample.depth) if path]


def _quantise(features: Tensor) -> tuple[Tensor, Tensor]:
    """int8 values, and each channel's step."""
    step = features.abs().amax((0, 1)).clamp(min=1e-6) / 127
    return (features / step).round().to(torch.int8), step
