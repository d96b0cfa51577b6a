"""A whole training: it runs in a folder from which it can resume, and is scored at the end."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import torch

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_training.data.dataset import Dataset
from rgbd_detector_training.engine.checkpoint import Checkpoint
from rgbd_detector_training.engine.distributed import join_process_group
from rgbd_detector_training.engine.first_release import replaced_base, resumed_recipe
from rgbd_detector_training.engine.run import MODEL, Run, predates_review_states
from rgbd_detector_training.engine.trainer import Trainer
from rgbd_detector_training.evaluation.scores import Scores, evaluate
from rgbd_detector_training.recipes.recipe import Recipe

_log = logging.getLogger(__name__)


def train(
    recipe: Recipe,
    datasets: Sequence[Dataset],
    out: Path,
    device: str = "auto",
    resume: bool = False,
    report: Callable[[str], object] = _log.info,
) -> Scores | None:
    """Write `out/model.safetensors`, and return its scores on the first set's validation frames.

    `report` gets the lines that say which frames and boxes are used.
    """
    with join_process_group(device) as group:
        legacy = group.is_main and resume and predates_review_states(out)
        legacy = any(group.broadcast(bytes([legacy])))
        base = None
        if legacy and predates_review_states(out):  # other machines may not have the folder
            recipe = resumed_recipe(out, recipe)
            base = replaced_base(out, recipe)
        trainer = Trainer(recipe, datasets, group, legacy, base)
        digest = trainer.digest()
        with Run(out, trainer.recipe, digest, resume) if group.is_main else nullcontext() as run:
            if group.broadcast(digest.encode()) != digest.encode():
                raise InputError("this machine's data differs from the first's; copy it again")
            stored = group.broadcast(run.stored_checkpoint() if run else b"")
            with blame(out):
                start = Checkpoint.from_bytes(stored)
            if run:
                _describe(trainer, legacy, report)
                if start.losses:
                    run.save(start)  # a kill may have left the curves behind the checkpoint
            for checkpoint in trainer.steps(start):
                if run:
                    run.save(checkpoint)
            if run is None:
                return None
            trainer.weights().save(out / MODEL)
            if not trainer.data.validation.labelled_classes:
                report("no reviewed box was held out for validation, so there is no score")
                return None
            detector = Detector.load(out / MODEL, device, threads=torch.get_num_threads())
            run.save_scores(scores := evaluate(detector, trainer.data.validation))
            return scores


def _describe(trainer: Trainer, legacy: bool, report: Callable[[str], object]) -> None:
    for warning in trainer.unused_key_warnings():
        _log.warning("warning: %s", warning)
    if legacy:
        report("this run began before labels had review states, and keeps training on all frames")
    for line in trainer.data.report:
        report(line)
