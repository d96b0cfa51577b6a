"""Batches that mix frames from several data sets."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rgbd_detector_training.features import FeatureCache
from rgbd_detector_training.labels import Coverage
from rgbd_detector_training.views import Window

NO_OBJECT = -1


class Targets(NamedTuple):
    boxes: Tensor
    """[B, M, 4] in fractions of the canvas."""
    labels: Tensor
    """[B, M] score columns, padded with NO_OBJECT."""
    ignored: Tensor
    """[B, I, 4]: crowd boxes, and objects that the view has cut too much."""
    everywhere: Tensor
    """[B, columns]; this and the next are from `Coverage`."""
    on_objects: Tensor


class Batch(NamedTuple):
    colour: Tensor
    step: Tensor
    depth: Tensor
    view: Tensor
    targets: Targets


class Source(NamedTuple):
    cache: FeatureCache
    coverage: Coverage
    frames_per_epoch: int


class Batches:
    """Each source deals its frames in shuffled rounds, with another view of each every round."""

    def __init__(
        self, sources: Sequence[Source], size: int, seed: int, device: torch.device
    ) -> None:
        self.device = device
        self._sources = sources
        self._random = np.random.default_rng(seed)
        self._dealers = [self._deal(each.cache) for each in sources]
        self._count = math.ceil(sum(each.frames_per_epoch for each in sources) / size)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Batch]:
        """The next epoch."""
        dealt = [
            (source, frame, view)
            for source, dealer in zip(self._sources, self._dealers, strict=True)
            for frame, view in islice(dealer, source.frames_per_epoch)
        ]
        for indices in np.array_split(self._random.permutation(len(dealt)), len(self)):
            examples = [_example(*dealt[index]) for index in indices]
            columns = [
                pad_sequence(list(column), True, NO_OBJECT if column[0].dtype == torch.long else 0)
                for column in zip(*examples, strict=True)
            ]
            colour, step, depth, view, *targets = (each.to(self.device) for each in columns)
            yield Batch(colour, step, depth.float(), view, Targets(*targets))

    def _deal(self, cache: FeatureCache) -> Iterator[tuple[int, int]]:
        first_views = self._random.integers(cache.views, size=len(cache))
        for round_ in count():
            for frame in self._random.permutation(len(cache)):
                yield frame, (first_views[frame] + round_) % cache.views


def _example(source: Source, frame: int, view: int) -> tuple[Tensor, ...]:
    sample, cached = source.cache.dataset.samples[frame], source.cache.load(frame, view)
    in_pixels, recognisable = Window(*cached.window.tolist()).of_boxes(sample.boxes)
    boxes = (torch.from_numpy(in_pixels) / cached.extent).float()
    kept = torch.from_numpy(recognisable & ~sample.crowd)
    # One padding entry, so that a view without objects has shapes like the others.
    no_box, no_label = torch.zeros(1, 4), torch.tensor([NO_OBJECT])
    targets = Targets(
        boxes=torch.cat([boxes[kept], no_box]),
        labels=torch.cat([source.coverage.columns[sample.labels][kept], no_label]),
        ignored=torch.cat([boxes[~kept], no_box]),
        everywhere=source.coverage.everywhere,
        on_objects=source.coverage.on_objects,
    )
    return (cached.colour, cached.step, cached.depth, cached.view, *targets)
