"""Fine-tuning: which of the base model's classes are kept, and how its architecture is extended."""

from __future__ import annotations

from collections.abc import Sequence

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.inference.weights import Description
from rgbd_detector_ros.names import class_name
from rgbd_detector_training.data.class_matching import model_names


def kept_classes(base: Description, drop: Sequence[str]) -> list[str]:
    """`drop` holds the base model's classes, their synonyms, or `all`."""
    words = set(map(class_name, drop))
    matches = {word: model_names([word], base.classes)[word] for word in words - {"all"}}
    if unknown := [word for word, names in matches.items() if not names]:
        raise InputError(
            f"no class {', '.join(sorted(unknown))} to drop; choose all, {', '.join(base.classes)}"
        )
    dropped = {name for names in matches.values() for name in names}
    return [] if "all" in words else [name for name in base.classes if name not in dropped]


def extended(base: Description, kept: Sequence[str], new: Sequence[str]) -> Description:
    """The base model with one more branch for the new classes, and reporting only `kept`."""
    old = base.architecture
    if old.predictor == "softmax" or not old.fusion or not old.frozen_colour:
        raise InputError(
            "a model with a softmax predictor, with VGG16 or without fusion cannot be fine-tuned; "
            "start from a shipped model"
        )
    all_columns = range(len(base.classes) + len(old.dropped))
    columns = [column for column in all_columns if column not in old.dropped]
    dropped = [
        column for column, name in zip(columns, base.classes, strict=True) if name not in kept
    ]
    changes = {"additions": (*old.additions, len(new)), "dropped": (*old.dropped, *dropped)}
    return Description(
        architecture=old.model_copy(update=changes),
        classes=(*kept, *new),
        off_by_default=tuple(name for name in base.off_by_default if name in kept),
    )
