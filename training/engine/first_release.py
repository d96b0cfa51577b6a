"""Resumes the runs of release 0.1.0, whose recipes and models have since changed."""

from __future__ import annotations

from functools import reduce
from pathlib import Path

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.inference.weights import Description, Weights, shipped_models, under
from rgbd_detector_ros.networks.network import Network
from rgbd_detector_training.engine.checkpoint import Checkpoint
from rgbd_detector_training.engine.run import CHECKPOINT, RECIPE
from rgbd_detector_training.recipes.recipe import Recipe

# fmt: off
CLASSES = (
    "aeroplane", "bag", "bathtub", "bed", "bicycle", "bird", "blinds", "boat", "books", "bookshelf",
    "bottle", "box", "bus", "cabinet", "car", "cat", "chair", "clothes", "counter", "cow",
    "curtain", "desk", "dog", "door", "dresser", "floor_mat", "garbage_bin", "horse", "lamp",
    "mirror", "monitor", "motorbike", "night_stand", "paper", "person", "picture", "pillow",
    "pottedplant", "sheep", "shelves", "sink", "sofa", "table", "television", "toilet", "towel",
    "train", "window",
)
"""Those of all its shipped models."""
# fmt: on


def resumed_recipe(run: Path, given: Recipe) -> Recipe:
    """The stored recipe, if the given one is for the same network and the user's own keys agree."""
    stored = Recipe.load(str(run / RECIPE))
    keys = ("base", *given.user_keys, *(() if given.base else ("architecture.network",)))
    agree = all(
        reduce(getattr, key.split("."), given) == reduce(getattr, key.split("."), stored)
        for key in keys
    )
    return stored.with_user_keys(given.user_keys) if agree else given


def replaced_base(run: Path, recipe: Recipe) -> Weights | None:
    """The base of a fine-tuning, if another model now ships under its name.

    Fine-tuning changes none of the base's layers, so the checkpoint still has them.
    """
    if recipe.base not in shipped_models():
        return None
    architecture = recipe.architecture.model_copy(update={"additions": (), "dropped": ()})
    description = Description(architecture=architecture, classes=CLASSES)
    if Weights.load(recipe.base).description == description:
        return None
    with blame(run):
        if not (run / CHECKPOINT).exists():
            raise InputError(
                f"stopped before its first step, on an earlier {recipe.base}; choose a new folder"
            )
        state = under(
            "phase.network.", Checkpoint.from_bytes((run / CHECKPOINT).read_bytes()).state
        )
    network = Network(architecture, len(CLASSES))
    network.load_state_dict(state, strict=False)
    return Weights.of(network, description)
