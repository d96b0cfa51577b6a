"""Sets a finished run's default classes and the scale of its scores, from its validation frames.

    python -m rgbd_detector_training.engine.defaults RUN DATA [DATA ...] --out WEIGHTS

DATA are the run's data sets, in order. It prints each class's AP50, for the model's card.
"""

from __future__ import annotations

import argparse
import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from tqdm import tqdm

from rgbd_detector_ros.defaults import SCORE_THRESHOLD
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.inference.detections import Detections
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_ros.inference.nms import MAX_DETECTIONS, SoftNms
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_training.data.class_matching import model_names
from rgbd_detector_training.data.dataset import Dataset, load_training_set
from rgbd_detector_training.data.taught import teacher_as_truth, with_teacher_labels
from rgbd_detector_training.engine.run import MODEL, RECIPE
from rgbd_detector_training.engine.selection import select_data
from rgbd_detector_training.evaluation.scores import LOWEST_SCORE, Evaluator
from rgbd_detector_training.recipes.recipe import Recipe

MIN_AP50, MIN_TEACHER_BOXES, PRECISION = 25, 3, 75
_POWERS, _BISECTIONS = (0.25, 4.0), 8


class Figure(NamedTuple):
    ap50: float
    boxes: int
    truth: str
    """Who labelled those boxes: "people" or "teacher"."""

    @property
    def passes(self) -> bool:
        return self.ap50 >= MIN_AP50 and (self.truth == "people" or self.boxes >= MIN_TEACHER_BOXES)


class _Found(NamedTuple):
    """All that `Evaluator` reads of `Detections`, in a set without masks."""

    boxes: np.ndarray
    scores: np.ndarray
    class_names: list[str]


class Validation:
    """The network's outputs for the held-out frames, which can be scored again and again."""

    def __init__(self, detector: Detector, held_out: Sequence[Dataset]) -> None:
        self._classes = detector.classes
        self._of_people = [dataset for dataset in held_out if dataset.labelled_classes]
        if not self._of_people:
            raise InputError("no reviewed box was held out; train with a larger `validation`")
        self._samples = [sample for dataset in held_out for sample in dataset.samples]
        self._outputs = {}
        for sample in tqdm(self._samples, "validation", unit="frame"):
            prepared = detector.preprocess(sample.frame())
            outputs = detector.infer(prepared)
            boxes = prepared.inputs.letterbox.boxes_to_pixels(outputs["boxes"])
            self._outputs[sample.rgb] = boxes, outputs["scores"]

    def figures(self) -> dict[str, Figure]:
        """Against people's boxes if there are any, and otherwise against the teacher's."""
        figures = self._figures(self._of_people, "people")
        rest = [name for name in self._classes if name not in figures]
        taught = teacher_as_truth(self._samples, rest)
        return figures | self._figures([taught] if taught.labelled_classes else [], "teacher")

    def power_for_precision(self, classes: Collection[str]) -> float:
        """The power to raise the scores to, for `PRECISION` at the default threshold."""
        low, high = _POWERS
        for _ in range(_BISECTIONS):
            middle = (low * high) ** 0.5
            too_many = self.precision_and_recall(classes, middle)[0] < PRECISION
            low, high = (middle, high) if too_many else (low, middle)
        return high

    def precision_and_recall(self, classes: Collection[str], power: float) -> tuple[float, float]:
        """Against people's boxes, at the default threshold."""
        counts = [
            ranking.counts(SCORE_THRESHOLD)
            for dataset in self._of_people
            for ranking in self._score(dataset, classes, SCORE_THRESHOLD, power).rankings.values()
        ]
        hits, false_alarms, truths = np.sum(counts, 0)
        return 100 * hits / max(1, hits + false_alarms), 100 * hits / truths

    def _figures(self, datasets: Sequence[Dataset], truth: str) -> dict[str, Figure]:
        """A class that several sets label gets their mean, weighted by their boxes."""
        by_class = defaultdict(list)
        for dataset in datasets:
            scores = self._score(dataset, self._classes, LOWEST_SCORE).scores()
            matches = model_names(dataset.classes, self._classes, partial_labels=True)
            for label, ap50 in scores.per_class.items():
                for name in matches[label]:
                    by_class[name].append((ap50, scores.boxes_per_class[label]))
        figures = {}
        for name, rows in by_class.items():
            ap50s, boxes = zip(*rows, strict=True)
            figures[name] = Figure(float(np.average(ap50s, weights=boxes)), sum(boxes), truth)
        return figures

    def _score(
        self, dataset: Dataset, classes: Collection[str], threshold: float, power: float = 1
    ) -> Evaluator:
        evaluator = Evaluator(dataset, self._classes)
        wanted = np.isin(self._classes, [*classes])
        for index in evaluator.reviewed_frames:
            boxes, scores = self._outputs[dataset.samples[index].rgb]
            selected = SoftNms(boxes, scores**power, threshold).select(threshold, wanted)
            rows, labels, scores = (column[:MAX_DETECTIONS] for column in selected)
            found = _Found(boxes[rows], scores, [self._classes[label] for label in labels])
            evaluator.add(index, cast(Detections, found))
        return evaluator


def with_defaults(weights: Weights, on_by_default: Collection[str], power: float) -> Weights:
    classes = weights.description.classes
    off = tuple(name for name in classes if name not in on_by_default)
    exponents = {
        name: power * tensor
        for name, tensor in weights.tensors.items()
        if name.endswith("predictor.exponents")
    }
    description = weights.description.model_copy(update={"off_by_default": off})
    return replace(weights, description=description, tensors=weights.tensors | exponents)


def set_defaults(run: Path, datasets: Sequence[Dataset], out: Path) -> None:
    if os.path.lexists(out):
        raise InputError(f"{out} exists; choose a new name, so that nothing is overwritten")
    recipe, weights = Recipe.load(str(run / RECIPE)), Weights.load(run / MODEL)
    if recipe.base or recipe.architecture.predictor != "embedding" or not recipe.validation:
        raise InputError(f"{run}: give a run of the embedding predictor with validation frames")
    for path in recipe.teacher_labels:
        datasets = with_teacher_labels(datasets, path)
    validation = Validation(Detector.load(run / MODEL), select_data(datasets, recipe).held_out)
    figures = validation.figures()
    passed = {name for name, figure in figures.items() if figure.passes}
    power = validation.power_for_precision(passed)
    with_defaults(weights, passed, power).save(out)
    _print_table(weights.description.classes, figures)
    precision, recall = validation.precision_and_recall(passed, power)
    print(f"{len(passed)} classes are on; precision {precision:.1f}%, recall {recall:.1f}%")


def _print_table(classes: Sequence[str], figures: Mapping[str, Figure]) -> None:
    print("| Class | On by default | AP50 | Boxes | Labelled by |\n|---|---|---|---|---|")
    for name in classes:
        figure = figures.get(name)
        cells = f"{figure.ap50:.0f} | {figure.boxes} | {figure.truth}" if figure else "| 0 |"
        print(f"| `{name}` | {'yes' if figure and figure.passes else 'no'} | {cells} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    set_defaults(given.run, [*map(load_training_set, given.data)], given.out)
