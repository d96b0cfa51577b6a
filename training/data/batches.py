"""Batches that mix frames from several data sets."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

from rgbd_detector_training.data.features import FeatureCache
from rgbd_detector_training.data.labels import NO_OBJECT, Vocabulary
from rgbd_detector_training.data.views import Crop

# Each use of random numbers has a stream of its own.
_LOSS_STREAM, _ORDER_STREAM, _SHUFFLE_STREAM, _VIEW_STREAM = range(4)

ViewIndex = tuple[int, int, int]
"""The numbers of a source, of one of its frames, and of one of that frame's views."""


class Targets(NamedTuple):
    boxes: Tensor
    """[B, M, 4] in fractions of the canvas."""
    labels: Tensor
    """[B, M] score columns, padded with NO_OBJECT."""
    ignored: Tensor
    """[B, I, 4] crowd boxes, the teacher's unsure ones, and mostly cropped objects."""
    everywhere: Tensor
    """[B, columns] true where a class without a box is known to be absent from the frame."""
    on_objects: Tensor
    """[B, columns] true where an object with another label is known not to be of the class."""
    searched: Tensor
    """[B, columns] true where a class without a box was looked for by the teacher alone."""


class Batch(NamedTuple):
    """The first five fields are those of `CachedView`, stacked."""

    colour: Tensor
    step: Tensor
    rgb: Tensor
    depth: Tensor
    view: Tensor
    targets: Targets

    def to(self, device: torch.device) -> Batch:
        colour, step, rgb, depth, view = (tensor.to(device) for tensor in self[:5])
        targets = Targets(*(tensor.to(device) for tensor in self.targets))
        return Batch(colour, step, rgb, depth.float(), view, targets)


class Source(NamedTuple):
    """One data set, and how many of its frames an epoch shows."""

    cache: FeatureCache
    frames_per_epoch: int


class LabelledViews(Dataset[tuple[Tensor, ...]]):
    """The cached views of all sources. An item holds one view's row of each tensor in a `Batch`."""

    def __init__(self, sources: Sequence[Source], vocabulary: Vocabulary) -> None:
        self._sources = sources
        self._vocabulary = vocabulary
        self._coverage, self._searched = cache(vocabulary.coverage), cache(vocabulary.searched)

    def __getitem__(self, index: ViewIndex) -> tuple[Tensor, ...]:
        source, frame, view = index
        features = self._sources[source].cache
        sample, cached = features.dataset.samples[frame], features.load(frame, view)
        coverage = self._coverage(features.dataset.classes, sample.unreviewed)
        corners, labels, ignored = sample.boxes, coverage.columns[sample.labels], sample.crowd
        if teacher := sample.teacher:
            taught = self._vocabulary.taught_columns(teacher.names)
            corners, labels = np.vstack([corners, teacher.boxes]), torch.cat([labels, taught])
            ignored = np.hstack([ignored, teacher.unsure | (taught == NO_OBJECT).numpy()])
        in_pixels, recognisable = Crop(*cached.crop.tolist()).of_boxes(corners)
        boxes = (torch.from_numpy(in_pixels) / cached.extent).float()
        kept = torch.from_numpy(recognisable & ~ignored)
        # One padding entry, so that no tensor is empty in a view without objects.
        no_box, no_label = torch.zeros(1, 4), torch.tensor([NO_OBJECT])
        targets = Targets(
            boxes=torch.cat([boxes[kept], no_box]),
            labels=torch.cat([labels[kept], no_label]),
            ignored=torch.cat([boxes[~kept], no_box]),
            everywhere=coverage.everywhere,
            on_objects=coverage.on_objects,
            searched=self._searched(teacher.searched if teacher else frozenset()),
        )
        return (*cached[:5], *targets)


class MixedSampler:
    """Chooses the views in each batch.

    Each source is read in shuffled passes, and every pass shows the next view of each frame.
    PyTorch's samplers keep a random state and can only start at an epoch's beginning. Here a batch
    depends only on the seed and its number, so a resumed run gets exactly the same batches.
    """

    def __init__(
        self, sources: Sequence[Source], batch_size: int, batches_per_step: int, seed: int
    ) -> None:
        self.batches_per_step = batches_per_step
        frames = sum(source.frames_per_epoch for source in sources)
        self.steps_per_epoch = math.ceil(frames / (batch_size * batches_per_step))
        self._batches_per_epoch = self.steps_per_epoch * batches_per_step
        self._sources = sources
        self._seed = seed
        self._cached_epoch = lru_cache(1)(self._epoch)

    def batch(self, number: int) -> list[ViewIndex]:
        epoch, index = divmod(number, self._batches_per_epoch)
        return [*map(tuple, self._cached_epoch(epoch)[index].tolist())]

    def loss_seed(self, number: int) -> int:
        """The seed for dropout, depth noise and whatever else this batch's loss draws."""
        return int(self._random(_LOSS_STREAM, number).integers(2**63))

    def _epoch(self, epoch: int) -> list[np.ndarray]:
        """For each batch, one `ViewIndex` a row. Views repeat if a batch would be empty."""
        views = np.vstack([self._views(source, epoch) for source in range(len(self._sources))])
        order = self._random(_ORDER_STREAM, epoch).permutation(len(views))
        order = np.resize(order, max(len(views), self._batches_per_epoch))
        return np.array_split(views[order], self._batches_per_epoch)

    def _views(self, source: int, epoch: int) -> np.ndarray:
        """The views that one source gives to an epoch."""
        features, count = self._sources[source]
        passes, places = np.divmod(np.arange(epoch * count, (epoch + 1) * count), len(features))
        shuffles = [
            self._random(_SHUFFLE_STREAM, source, number).permutation(len(features))
            for number in np.unique(passes)
        ]
        frames = np.array(shuffles)[passes - passes[0], places]
        first_view = self._random(_VIEW_STREAM, source).integers(features.views, size=len(features))
        views = (first_view[frames] + passes) % features.views
        return np.column_stack([[source] * count, frames, views])

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, *stream])


def load_batches(views: LabelledViews, sampler: MixedSampler, numbers: Iterable[int]) -> DataLoader:
    """The batches with these numbers.

    There are no worker processes: an item is only a file read, and rebuilding a damaged one needs
    this process's backbone.
    """
    return DataLoader(views, batch_sampler=map(sampler.batch, numbers), collate_fn=_collate)


def _collate(items: list[tuple[Tensor, ...]]) -> Batch:
    """Frames have different numbers of boxes, so the shorter lists are padded."""
    colour, step, rgb, depth, view, *targets = (
        pad_sequence(list(rows), True, NO_OBJECT if rows[0].dtype == torch.long else 0)
        for rows in zip(*items, strict=True)
    )
    return Batch(colour, step, rgb, depth, view, Targets(*targets))
