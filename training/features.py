"""Each view of each frame as the network's input, made once and kept on disk.

With a frozen backbone, its features are kept in place of the pixels.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor
from tqdm import tqdm

from rgbd_detector_ros.cache import cached_folder, file_hash
from rgbd_detector_ros.inference.inputs import prepare
from rgbd_detector_training.backbone import Backbone
from rgbd_detector_training.dataset import Dataset, Sample
from rgbd_detector_training.recipe import Recipe
from rgbd_detector_training.views import numbered_view

_VERSION = 4  # raise it with any change to what is cached: views, inputs or the backbone


class CachedView(NamedTuple):
    colour: Tensor
    """int8 features [rows, columns, channels], or the uint8 image."""
    step: Tensor
    """[channels]: what multiplies the features."""
    depth: Tensor
    view: Tensor
    window: Tensor
    extent: Tensor


class FeatureCache:
    """One folder per frame, named after all that its content depends on, so none goes stale.

    Labels are not among that, and may be edited without losing the cache.
    """

    def __init__(self, dataset: Dataset, recipe: Recipe, device: torch.device) -> None:
        self.dataset = dataset
        self.views = max(min(2, recipe.views), min(recipe.views, recipe.views_per_set // len(self)))
        self._recipe = recipe
        architecture = recipe.architecture
        self._backbone = Backbone(architecture, device) if architecture.frozen_colour else None
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            folders = pool.map(self._filled_folder, dataset.samples)
            self._folders = list(tqdm(folders, "features", len(self), unit="frame"))

    def __len__(self) -> int:
        return len(self.dataset.samples)

    def load(self, frame: int, view: int) -> CachedView:
        return CachedView(**load_file(self._folders[frame] / f"{view}.safetensors"))

    def _filled_folder(self, sample: Sample) -> Path:
        architecture, augment = self._recipe.architecture, self._recipe.augment
        images = [file_hash(path) for path in (sample.rgb, sample.depth) if path]
        backbone = self._backbone and (architecture.colour_layers, self._backbone.precision)
        sizes = (architecture.colour_size, architecture.depth_size)
        key = (_VERSION, images, sample.depth and sample.camera, sizes, backbone, augment)
        folder = cached_folder("features", key, lambda _: None)
        paths = [folder / f"{number}.safetensors" for number in range(self.views)]
        if not all(path.exists() for path in paths):
            self._fill(paths, sample, seed=int(images[0], 16))
        return folder

    def _fill(self, paths: list[Path], sample: Sample, seed: int) -> None:
        """Seeded by the image, so that runs with other seeds and splits share the cache."""
        whole = sample.frame()
        for number, path in enumerate(paths):
            if path.exists():
                continue
            random = np.random.default_rng([seed, number]) if self._recipe.augment else None
            frame, window = numbered_view(whole, number, random)
            inputs = prepare(frame, self._recipe.architecture)
            colour, step = torch.from_numpy(inputs.rgb), torch.ones(3)
            if self._backbone:
                colour, step = _in_eight_bits(self._backbone(inputs.rgb))
            rest = (inputs.depth.astype(np.float16), inputs.view, window, inputs.placement.extent)
            stored = CachedView(colour, step, *map(torch.tensor, rest))
            with NamedTemporaryFile(dir=path.parent, prefix="unfinished-", delete=False) as draft:
                draft.write(save(stored._asdict()))
            Path(draft.name).replace(path)


def _in_eight_bits(features: Tensor) -> tuple[Tensor, Tensor]:
    step = features.abs().amax((0, 1)).clamp(min=1e-6) / 127
    return (features / step).round().to(torch.int8), step
