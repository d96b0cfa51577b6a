"""Chooses the boxes to report from a network's outputs: classes, prompts' columns and NMS."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from rgbd_detector_ros.errors import InputError, listed, suggestion
from rgbd_detector_ros.inference.detections import CmacAttention, RjaAttention
from rgbd_detector_ros.inference.letterbox import Letterbox
from rgbd_detector_ros.inference.nms import MAX_DETECTIONS, SoftNms
from rgbd_detector_ros.inference.owlvit.regions import Regions
from rgbd_detector_ros.inference.prompts import PromptSet
from rgbd_detector_ros.inference.segmenting import NEIGHBOUR_SCORE
from rgbd_detector_ros.inference.weights import Description
from rgbd_detector_ros.names import class_name
from rgbd_detector_ros.vocabulary import canonical_name, names_of_label

_RUNNER_UP_FACTOR = 0.5


class ScoredBoxes(NamedTuple):
    boxes: np.ndarray
    """[N, 4] in the colour image's pixels."""
    scores: np.ndarray
    names: np.ndarray

    def select(self, rows: np.ndarray | slice) -> ScoredBoxes:
        return ScoredBoxes(*(column[rows] for column in self))


NO_BOXES = ScoredBoxes(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.array([], str))


class Selection(NamedTuple):
    """One frame's objects before they have masks, highest score first."""

    found: ScoredBoxes
    attention: CmacAttention | RjaAttention
    neighbours: np.ndarray
    """The boxes of all likely objects, reported or not, which may hide these."""


class Selector:
    """For one model."""

    def __init__(self, description: Description) -> None:
        self._classes = description.classes
        self._on_by_default = ~np.isin(self._classes, description.off_by_default)
        self._taught = np.isin(self._classes, description.taught_classes)
        self._occluders = np.array(description.occluders)

    def wanted(self, prompts: PromptSet, names: Iterable[str]) -> np.ndarray:
        """Which of the prompts, or without any of the model's classes, these names choose."""
        classes = prompts.names or self._classes
        named = filter(None, map(class_name, as_list(names)))
        masks = {name: _mask_of(name, classes) for name in named}
        if unknown := sorted(name for name, mask in masks.items() if not mask.any()):
            choices = f"choose from {listed(classes)}"
            nearest = suggestion(unknown[0], classes)
            remedy = choices if nearest == choices else f"{nearest} Otherwise {choices}"
            among = " among the prompts" if prompts else ""
            raise InputError(f"no class {', '.join(unknown)}{among}; {remedy}")
        if masks:
            return np.any([*masks.values()], 0)
        return np.ones(len(prompts), bool) if prompts else self._on_by_default

    def for_owlvit(self, prompts: PromptSet, names: Iterable[str]) -> list[str]:
        """The prompts that these names choose and that OWL-ViT answers."""
        chosen = compress(prompts.names, self.wanted(prompts, names))
        return [name for name in chosen if name not in prompts.by_model]

    def select(
        self,
        outputs: Mapping[str, np.ndarray],
        letterbox: Letterbox,
        prompts: PromptSet,
        threshold: float,
        classes: list[str],
        by_owlvit: ScoredBoxes,
        by_model: bool = True,
    ) -> Selection:
        """The model's boxes after NMS, with those of OWL-ViT's that are wanted."""
        if not 0 <= threshold <= 1:
            raise InputError(f"score_threshold is {threshold}; give a number from 0 to 1")
        wanted = self.wanted(prompts, classes) & by_model
        boxes = letterbox.boxes_to_pixels(outputs["boxes"])
        lowest = NEIGHBOUR_SCORE if prompts else min(threshold, NEIGHBOUR_SCORE)
        nms = _nms(boxes, outputs["scores"], lowest)
        neighbours = boxes[nms.select(NEIGHBOUR_SCORE, self._occluders).proposals]
        if prompts:
            names = [name for name in compress(prompts.names, wanted) if name in prompts.by_model]
            scores = np.zeros((len(boxes), len(names)), np.float32)
            for column, name in enumerate(names):
                own = [*map(self._classes.index, prompts.by_model[name])]
                scores[:, column] = outputs["scores"][:, own].max(1)
            found, rows = _suppress(boxes, scores, names, threshold)
        else:
            rows, labels, scores = nms.select(threshold, wanted, self._taught)
            found = ScoredBoxes(boxes[rows], scores, np.array(self._classes)[labels])
        # A low threshold leaves many more, best first, and each would cost an attention map.
        found = found.select(slice(MAX_DETECTIONS))
        attention = _attention(outputs, rows[:MAX_DETECTIONS], letterbox)
        if len(by_owlvit.scores):
            asked = np.isin(by_owlvit.names, self.for_owlvit(prompts, classes))
            more = by_owlvit.select(asked & (by_owlvit.scores >= threshold))
            found = ScoredBoxes(*map(np.concatenate, zip(found, more, strict=True)))
            attention = attention.with_blanks(more.boxes)
        best = np.argsort(-found.scores, kind="stable")[:MAX_DETECTIONS]
        return Selection(found.select(best), attention.select(best), neighbours)

    def select_regions(
        self,
        regions: Regions | None,
        letterbox: Letterbox,
        prompts: PromptSet,
        threshold: float,
        classes: list[str],
    ) -> ScoredBoxes:
        """OWL-ViT's boxes after NMS."""
        if regions is None or prompts.scorer is None:
            return NO_BOXES
        stretched = letterbox._replace(extent=np.tile(letterbox.size, 2))
        columns = np.isin(prompts.by_owlvit, self.for_owlvit(prompts, classes))
        scores = prompts.scorer.scores(regions).numpy()[:, columns]
        # A blue mug also scores high for "red mug", so NMS's factor for a runner-up is too mild.
        scores[scores < scores.max(1, keepdims=True, initial=0)] *= _RUNNER_UP_FACTOR
        names = [*compress(prompts.by_owlvit, columns)]
        return _suppress(stretched.boxes_to_pixels(regions.boxes), scores, names, threshold)[0]


def as_list(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else [*names]


@lru_cache(maxsize=4096)
def _mask_of(name: str, classes: tuple[str, ...]) -> np.ndarray:
    """The class with exactly this name, or else those that it is a synonym of."""
    exact = np.array([class_name(own) == name for own in classes])
    if exact.any():
        return exact
    meanings = names_of_label(name)
    return np.array([canonical_name(own) in meanings for own in classes])


def _nms(boxes: np.ndarray, scores: np.ndarray, threshold: float) -> SoftNms:
    in_image = (boxes[:, 2:] - boxes[:, :2] >= 1).all(1, keepdims=True)
    return SoftNms(boxes, scores * in_image, threshold)


def _suppress(
    boxes: np.ndarray, scores: np.ndarray, names: list[str], threshold: float
) -> tuple[ScoredBoxes, np.ndarray]:
    """NMS of boxes [N, 4] with scores [N, names]: those that are kept, and their rows."""
    # Few of OWL-ViT's 576 boxes matter, and NMS compares every pair.
    likely = np.flatnonzero((scores >= threshold).any(1))
    if not len(likely):
        return NO_BOXES, likely
    rows, labels, kept = _nms(boxes[likely], scores[likely], threshold).select(threshold)
    return ScoredBoxes(boxes[likely[rows]], kept, np.array(names)[labels]), likely[rows]


def _attention(
    outputs: Mapping[str, np.ndarray], rows: np.ndarray, letterbox: Letterbox
) -> CmacAttention | RjaAttention:
    if "joint" in outputs:
        maps, span = letterbox.maps_to_image(outputs["joint"][None])
        return RjaAttention(maps[0], outputs["edges"][np.ix_(rows, rows)], span)
    maps, span = letterbox.maps_to_image(outputs["context"][rows])
    parts = letterbox.boxes_to_pixels(outputs["parts"][rows])
    return CmacAttention(maps / maps.sum((1, 2), keepdims=True).clip(min=1e-12), parts, span)
