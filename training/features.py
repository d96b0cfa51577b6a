"""The frozen colour stream's features, computed once per view and kept on disk."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from rgbd_detector_ros.cache import cached_folder, file_hash
from rgbd_detector_ros.inference.inputs import prepare
from rgbd_detector_ros.networks.colour_stream import ColourStream
from rgbd_detector_training.dataset import Sample
from rgbd_detector_training.precision import mixed_precision
from rgbd_detector_training.recipe import Recipe
from rgbd_detector_training.views import View, random_view

NO_OBJECT = -1
_VERSION = 1  # raise it with any change to what is cached: views, inputs or the colour stream


class Batch(NamedTuple):
    colour: Tensor
    """[B, rows, columns, channels]"""
    depth: Tensor
    view: Tensor
    boxes: Tensor
    """[B, M, 4] in fractions of the canvas."""
    labels: Tensor
    """[B, M], padded with NO_OBJECT."""


class FeatureCache:
    """One folder per frame, named after all that its content depends on, so none goes stale."""

    def __init__(self, samples: Sequence[Sample], recipe: Recipe, stream: ColourStream) -> None:
        self.recipe = recipe
        self.device = stream.mean.device
        self._stream = stream
        self._folders = [self._folder(sample) for sample in tqdm(samples, "features", unit="frame")]

    def __len__(self) -> int:
        return len(self._folders)

    def batch(self, frames: Sequence[int], views: Sequence[int]) -> Batch:
        stored = [
            load_file(self._folders[frame] / f"{view}.safetensors")
            for frame, view in zip(frames, views, strict=True)
        ]
        padding = {"labels": NO_OBJECT}
        return Batch(
            *(
                pad_sequence([each[name] for each in stored], True, padding.get(name, 0)).to(
                    self.device
                )
                for name in Batch._fields
            )
        )

    def _folder(self, sample: Sample) -> Path:
        recipe, architecture = self.recipe, self.recipe.architecture
        images = [file_hash(path) for path in (sample.rgb, sample.depth) if path]
        labels = (sample.boxes.tolist(), sample.labels.tolist(), sample.crowd.tolist())
        stream = (architecture.colour_size, architecture.colour_layers)
        key = (_VERSION, images, sample.camera, labels, stream, recipe.views)
        # Seeded by the image, so that runs with other seeds and splits share the cache.
        random = np.random.default_rng(int(images[0], 16))
        return cached_folder("features", key, lambda folder: self._fill(folder, sample, random))

    def _fill(self, folder: Path, sample: Sample, random: np.random.Generator) -> None:
        plain = View(sample.frame(), sample.boxes[~sample.crowd], sample.labels[~sample.crowd])
        for number in range(self.recipe.views):
            view = random_view(plain, number % 2 == 1, random) if number else plain
            inputs = prepare(view.frame, self.recipe.architecture)
            with torch.no_grad(), mixed_precision(self.device):
                colour = self._stream(torch.from_numpy(inputs.rgb)[None].to(self.device))[0]
            boxes = view.boxes.clip(0, view.frame.size * 2) / inputs.canvas_extent
            stored = Batch(
                colour=colour.half().cpu(),
                depth=torch.from_numpy(inputs.depth).half(),
                view=torch.from_numpy(inputs.view),
                # One padding entry, so that a view without objects has shapes like the others.
                boxes=torch.tensor([*boxes.tolist(), [0, 0, 0, 0]], dtype=torch.float32),
                labels=torch.tensor([*view.labels.tolist(), NO_OBJECT]),
            )
            save_file(stored._asdict(), folder / f"{number}.safetensors")
