"""Finds the keys that a user set but that have no effect, with this recipe or with this data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_training.recipes.recipe import Recipe, Schedule

_DEPTH_KEYS = "transfer.* tune_depth depth_dropout darkness"
# The keys of a schedule, apart from `epochs`.
_SCHEDULE_KEYS = [name for name in Schedule.model_fields if name != "epochs"]

_Rule = tuple[object, str, str]
"""A condition, the keys that have no effect if it holds, and why."""


class DataSummary(NamedTuple):
    """The facts about the training data that decide whether a key has an effect."""

    sets: int
    has_depth: bool
    frames_per_epoch: int
    validation_frames: int
    views: int
    """The most views that a frame of any set gets."""
    steps_per_epoch: dict[str, int]
    """Of each phase that will run."""


def unused_key_warnings(recipe: Recipe, architecture: Architecture, data: DataSummary) -> list[str]:
    """One line for each reason. `architecture` is the one in use, which may be the base model's.

    These keys are not refused, so that one recipe file can serve several networks and data sets.
    """
    rules = [*_architecture_rules(recipe, architecture), *_training_rules(recipe, architecture)]
    rules += _data_rules(recipe, data)
    keys_by_reason = defaultdict(list)
    for key in recipe.user_keys:
        for condition, patterns, reason in rules:
            if condition and any(fnmatchcase(key, pattern) for pattern in patterns.split()):
                keys_by_reason[reason].append(key)
                break
    return [
        f"{', '.join(keys)} {'has' if len(keys) == 1 else 'have'} no effect{reason}"
        for reason, keys in keys_by_reason.items()
    ]


def _architecture_rules(recipe: Recipe, used: Architecture) -> Iterator[_Rule]:
    overruled = [name for name, value in recipe.architecture if getattr(used, name) != value]
    for condition, names, reason in (
        (recipe.base, " ".join(overruled), "the base model decides the architecture"),
        (used.network == "cmac", "attention residual graph_steps", "it is not an RJA network"),
        (
            used.network == "rja",
            "fusion context global_size context_steps parts",
            "it is not a CMAC network",
        ),
        (not used.depth, "fusion dark_below", "the network reads no depth"),
        (not used.context, "global_size", "architecture.context is null"),
        (used.context != "attention", "context_steps", "architecture.context is not attention"),
        (not used.merged_tokens, "merge_after", "no tokens merge"),
        (not used.attention, "residual", "architecture.attention is empty"),
        (not used.dilations, "bottleneck", "architecture.dilations is empty"),
        (not used.frozen_colour, "colour_layers merge*", "the colour stream is not DINOv2"),
    ):
        yield condition, " ".join(f"architecture.{name}" for name in names.split()), f": {reason}"


def _training_rules(recipe: Recipe, used: Architecture) -> Iterator[_Rule]:
    yield not used.depth, f"{_DEPTH_KEYS} depth_from", ": the network reads no depth"
    yield recipe.base, "transfer.*", ": fine-tuning has no transfer phase"
    yield recipe.depth_from, "transfer.*", ": depth_from replaces the transfer phase"
    for phase in ("transfer", "detection"):
        keys = " ".join(f"{phase}.{name}" for name in _SCHEDULE_KEYS)
        yield not getattr(recipe, phase).epochs, keys, f": {phase}.epochs is 0"
    yield (
        not recipe.detection.epochs,
        "feature_dropout depth_dropout darkness tune_depth background_overlap",
        ": detection.epochs is 0",
    )
    yield recipe.depth_dropout == 1, "darkness", ": depth_dropout is 1"
    yield used.predictor != "softmax", "background_overlap", ": the predictor is not softmax"
    yield not used.frozen_colour, "feature_dropout", ": the colour stream is not DINOv2"
    yield not recipe.augment and recipe.views > 2, "views", " above 2: augment is false"
    yield (
        recipe.views <= recipe.min_views,
        "views_per_set",
        f": it never reduces views below {recipe.min_views}",
    )


def _data_rules(recipe: Recipe, data: DataSummary) -> Iterator[_Rule]:
    yield not data.has_depth, _DEPTH_KEYS, ": no frame has depth"
    yield data.sets == 1, "other_sets", ": there is only one data set"
    yield (
        data.views < recipe.views,
        "views",
        f" above {data.views}: views_per_set is {recipe.views_per_set}; raise that too",
    )
    yield (
        recipe.batch > data.frames_per_epoch,
        "batch",
        f" above {data.frames_per_epoch}: an epoch has only that many frames",
    )
    yield (
        recipe.validation and not data.validation_frames,
        "validation",
        ": there are too few reviewed frames to hold any out",
    )
    yield (
        recipe.start_from and "transfer" not in data.steps_per_epoch,
        "transfer.*",
        ": start_from has the depth stream",
    )
    for phase, steps_per_epoch in data.steps_per_epoch.items():
        schedule: Schedule = getattr(recipe, phase)
        in_epochs = schedule.epochs * steps_per_epoch
        yield (
            schedule.total_steps(steps_per_epoch) > in_epochs,
            f"{phase}.epochs",
            f": {phase}.steps asks for at least {schedule.steps} steps; lower it or set it to null",
        )
        yield (
            schedule.steps and schedule.steps <= in_epochs - steps_per_epoch,
            f"{phase}.steps",
            f": it is a minimum, and {phase}.epochs gives {in_epochs} steps; lower that too",
        )
