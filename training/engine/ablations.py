"""The papers' ablations, as changes to a recipe."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from rgbd_detector_ros.errors import InputError
from rgbd_detector_training.data.cache_limit import CacheLease
from rgbd_detector_training.data.dataset import Dataset
from rgbd_detector_training.engine.run import MODEL
from rgbd_detector_training.engine.train import train
from rgbd_detector_training.recipes.recipe import Recipe

_log = logging.getLogger(__name__)

# The embedding predictor reads the colour backbone itself, which would hide a missing part.
_PAPERS_PARTS_ONLY = ("architecture.predictor=quality", "architecture.fine_channels=0")

ABLATIONS = {
    "cmac": {
        "whole": [],
        "no-context": ["architecture.context=null"],
        "average-context": ["architecture.context=average"],
        "no-parts": ["architecture.parts=0"],
        # Without fusion, depth has its own second stage, which needs depth in every frame.
        "no-fusion": ["architecture.fusion=false", "darkness=0", "depth_dropout=0"],
    },
    "rja": {
        "whole": [],
        "no-attention": ["architecture.attention=[]"],
        "spatial-only": ["architecture.attention=[spatial]"],
        "channel-only": ["architecture.attention=[channel]"],
        "no-residual": ["architecture.residual=false"],
        "no-graph": ["architecture.graph_steps=0"],
    },
}


def train_ablations(
    recipe: str,
    overrides: Sequence[str],
    datasets: Sequence[Dataset],
    out: Path,
    device: str,
) -> Iterator[tuple[str, Path]]:
    """Train or resume each variant, and yield its name and weights file.

    A frozen depth stream is trained once, with the whole model, and shared by the other variants.
    """
    if Recipe.load(recipe, overrides).architecture.predictor == "embedding":
        overrides = [*overrides, *_PAPERS_PARTS_ONLY]
    whole = Recipe.load(recipe, overrides)
    if whole.base:
        raise InputError("fine-tuning keeps its base model's parts; ablate cmac or rja instead")
    shared = {"depth_from": whole.depth_from}
    with CacheLease():  # keeps the features from one variant to the next
        for name, changes in ABLATIONS[whole.architecture.network].items():
            variant = Recipe.load(recipe, [*overrides, *changes]).model_copy(update=shared)
            _log.info("training the variant %s", name)
            train(variant, datasets, out / name, device, resume=True)
            model = out / name / MODEL
            if whole.architecture.depth and not whole.tune_depth:
                shared["depth_from"] = shared["depth_from"] or model
            yield name, model
