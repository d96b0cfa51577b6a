"""Selects the frames and boxes that train a model, and the frames that validate it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rgbd_detector_ros.errors import InputError
from rgbd_detector_training.data.class_matching import model_names
from rgbd_detector_training.data.dataset import Dataset, Usage
from rgbd_detector_training.data.validation import split
from rgbd_detector_training.recipes.recipe import Recipe


@dataclass(frozen=True)
class Selection:
    training: list[Dataset]
    """Without the sets that have nothing to train on."""
    held_out: list[Dataset]
    """The validation frames of each of those sets, with reviewed labels only."""
    report: list[str]
    """Lines that say what was used and what was left out."""

    @property
    def validation(self) -> Dataset:
        """The first set's held-out frames, on which a run is scored."""
        return self.held_out[0]


def select_data(
    datasets: Sequence[Dataset],
    recipe: Recipe,
    known_classes: Collection[str] = (),
    legacy: bool = False,
) -> Selection:
    """Only reviewed labels are selected, and proposals too if the recipe says so.

    `known_classes` are the base model's, when fine-tuning. `legacy` selects as the first release
    did: every frame as if it were reviewed, and no label that is spelt as a known class.
    """
    report: list[str] = []
    if recipe.base:
        datasets, report = _for_fine_tuning(datasets, known_classes, legacy)
    usable = [dataset if legacy else dataset.reviewed(recipe.use_proposals) for dataset in datasets]
    with_boxes = _labelled_classes(usable)
    if not with_boxes:
        frames = sum(len(dataset.samples) for dataset in datasets)
        raise InputError(
            f"no reviewed box to learn from in {frames} frames; review them in an editor and run "
            "`rgbd-detector label DIR --from EXPORT`, or train on proposals with --use-proposals"
        )
    if only_proposed := sorted(_labelled_classes(datasets) - with_boxes):
        report.append(f"no reviewed box, so not learned: {', '.join(only_proposed)}")
    # Otherwise the model would list a class that it can never find.
    learned = with_boxes if recipe.base else _classes(usable) - set(only_proposed)
    usable = [dataset.with_classes(learned) for dataset in usable]

    training, validation = [], []
    for number, (whole, used) in enumerate(zip(datasets, usable, strict=True), 1):
        name = f"data set {number}" if len(datasets) > 1 else "training"
        if not legacy:
            used = used.reviewed(recipe.use_proposals)  # frames may have lost their only class
        if not (used.classes and used.samples):
            report.append(f"{name} is not used: it has no reviewed frame of a class to learn")
            continue
        trained, held_out = _hold_out(used, recipe.validation, legacy)
        training.append(trained)
        validation.append(held_out)
        report.append(f"{name} {Usage.of(whole, used)}")
        if proposals := used.box_count - used.reviewed().box_count:
            report.append(f"{proposals} of the boxes used are unreviewed proposals")
        if count := len(used.samples) - len(trained.samples):
            report.append(f"{count} of the frames used are held out for validation")
    return Selection(training, validation, report)


def _for_fine_tuning(
    datasets: Sequence[Dataset], known_classes: Collection[str], legacy: bool
) -> tuple[list[Dataset], list[str]]:
    """The sets with the classes that an added branch can learn, and lines for the report."""
    labelled, remaining = _labelled_classes(datasets), []
    known: set[str] = set()
    left_out: set[str] = set()
    for dataset in datasets:
        matches = model_names(dataset.classes, known_classes)
        # A label such as VOC's `tvmonitor` does not say which of the model's classes it is.
        unusable = {
            name
            for name, theirs in matches.items()
            if (name in known_classes if legacy else len(theirs) > 1)
        }
        remaining.append(dataset.with_classes(labelled - unusable))
        for name in dataset.labelled_classes:
            theirs = " or ".join(matches[name])
            if name in unusable or (theirs and not legacy):
                described = name if name == theirs else f"{name} (as {theirs})"
                (left_out if name in unusable else known).add(described)
    lines = {"also learning classes that the model knows": known, "left out": left_out}
    report = [f"{what}: {', '.join(sorted(names))}" for what, names in lines.items() if names]
    if left_out and not _labelled_classes(remaining):
        raise InputError(f"{report[-1]}; label each box with one class")
    return remaining, report


def _hold_out(dataset: Dataset, share: float, legacy: bool) -> tuple[Dataset, Dataset]:
    """The frames for training and for validation. Proposals alone cannot validate a model."""
    candidates = dataset
    if not legacy:
        candidates = replace(dataset, samples=(*map(dataset.without_proposals, dataset.samples),))
    eligible = np.flatnonzero(
        [
            legacy or not sample.unreviewed.issuperset(dataset.classes)
            for sample in candidates.samples
        ]
    )
    held_out = eligible[split(candidates.subset(eligible), share)[1]] if len(eligible) else eligible
    training = dataset.subset(np.setdiff1d(np.arange(len(dataset.samples)), held_out))
    if legacy:
        samples = (replace(sample, unreviewed=frozenset()) for sample in training.samples)
        training = replace(training, samples=tuple(samples))
    return training, dataset.subset(held_out).reviewed()


def _labelled_classes(datasets: Sequence[Dataset]) -> set[str]:
    return {name for dataset in datasets for name in dataset.labelled_classes}


def _classes(datasets: Sequence[Dataset]) -> set[str]:
    return {name for dataset in datasets for name in dataset.classes}
