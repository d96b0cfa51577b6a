"""Fine-tuning: which of the base model's classes are kept, and how its architecture is extended."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rgbd_detector_ros.errors import InputError, listed
from rgbd_detector_ros.inference.weights import Description
from rgbd_detector_ros.names import class_name
from rgbd_detector_training.data.class_matching import model_names
from rgbd_detector_training.data.dataset import Dataset

Matches = Mapping[str, Sequence[str]]


def kept_classes(base: Description, drop: Sequence[str]) -> list[str]:
    """`drop` holds the base model's classes, their synonyms, or `all`."""
    words = set(map(class_name, drop))
    matches = {word: model_names([word], base.classes)[word] for word in words - {"all"}}
    if unknown := [word for word, names in matches.items() if not names]:
        raise InputError(
            f"no class {', '.join(sorted(unknown))} to drop; choose all, {listed(base.classes)}"
        )
    dropped = {name for names in matches.values() for name in names}
    return [] if "all" in words else [name for name in base.classes if name not in dropped]


def without_relearned(
    base: Description, kept: Sequence[str], datasets: Sequence[Dataset], use_proposals: bool
) -> list[str]:
    """A class that is off by default is learned anew, since the base's boxes of it are poor."""
    labelled = {name for each in datasets for name in each.reviewed(use_proposals).labelled_classes}
    matches = model_names([*labelled], base.off_by_default).values()
    return [name for name in kept if (name,) not in matches]


def extended(base: Description, kept: Sequence[str], matches: Matches) -> Description:
    """The base model with one more branch, and reporting only `kept` of its own classes.

    `matches` has the branch's classes in order, each with the kept class that it is, if any. Such
    a class is then found by either branch.
    """
    old = base.architecture
    if old.predictor == "softmax" or not old.fusion or not old.frozen_colour:
        raise InputError(
            "a model with a softmax predictor, with VGG16 or without fusion cannot be fine-tuned; "
            "start from a shipped model"
        )
    columns = base.columns
    dropped = [column for name, column in columns.items() if name not in kept]
    added = enumerate(matches.values(), base.column_count)
    known = {column: names[0] for column, names in added if names}
    joined = [(column, columns[name]) for column, name in known.items()]
    changes = {
        "additions": (*old.additions, len(matches)),
        "dropped": (*old.dropped, *dropped, *known),
        "joined": (*old.joined, *joined),
    }
    return Description(
        architecture=old.model_copy(update=changes),
        classes=(*kept, *(name for name, names in matches.items() if not names)),
        off_by_default=tuple(name for name in base.off_by_default if name in kept),
    )
