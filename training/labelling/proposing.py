"""Proposes boxes with a model, the teacher, or a model fine-tuned on a few reviewed frames."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

from tqdm import tqdm

from rgbd_detector_ros.defaults import SCORE_THRESHOLD
from rgbd_detector_ros.errors import InputError, listed
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_ros.inference.engines import choose_device, create_engine
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_ros.rle import encode_rle
from rgbd_detector_training.data.class_matching import model_names
from rgbd_detector_training.data.dataset import Dataset
from rgbd_detector_training.engine.checkpoint import Checkpoint
from rgbd_detector_training.engine.distributed import ProcessGroup
from rgbd_detector_training.engine.trainer import Trainer
from rgbd_detector_training.labelling.store import LabelStore, Proposal
from rgbd_detector_training.recipes.recipe import Recipe

_log = logging.getLogger(__name__)


def propose_by_model(
    store: LabelStore, model: str, classes: Sequence[str], threshold: float | None, device: str
) -> None:
    """The default classes are the new ones that a user drew, or else the model's usual ones.

    A class that is off by default counts as new, since the model is poor at it. The usual ones are
    those that are on by default, and those that the set names.
    """
    weights = Weights.load(model)
    known, off = weights.description.classes, set(weights.description.off_by_default)
    examples = store.dataset().reviewed()
    matches = model_names(store.classes, known)
    new = sorted(name for name in examples.labelled_classes if off.issuperset(matches[name]))
    unwanted = off.difference(*matches.values())
    spellings = _spellings(
        store,
        classes or new or [name for name in known if name not in unwanted],
        [*dict.fromkeys([*known, *new])],
        "draw a few boxes of it first, try --teacher,",
    )
    if not (frames := _unreviewed_frames(store, spellings.values())):
        return
    if to_learn := [name for name in new if name in spellings.values()]:
        weights = _finetuned(model, examples.with_classes(to_learn).reviewed(), device)
    detector = Detector(weights.description, create_engine(weights, device, "auto", "auto", 0))
    limit = SCORE_THRESHOLD if threshold is None else threshold

    def detect(frame: Frame) -> list[Proposal]:
        found = detector.detect(frame.rgb, frame.depth, frame.camera, limit, classes=[*spellings])
        pasted = map(found.mask_in_box, range(len(found)))
        masks = [encode_rle(at, mask, frame.size) if mask.any() else None for at, mask in pasted]
        return [*map(Proposal, found.class_names, found.boxes, found.scores.tolist(), masks)]

    _propose(store, frames, spellings, detect, Path(model).name)


def propose_by_teacher(
    store: LabelStore, classes: Sequence[str], threshold: float | None, device: str
) -> None:
    from rgbd_detector_training.labelling import teacher

    spellings = _spellings(store, classes, teacher.CLASSES, "leave out --teacher,")
    if frames := _unreviewed_frames(store, spellings.values()):
        limit = teacher.THRESHOLD if threshold is None else threshold
        detect = partial(teacher.Teacher(device).detect, threshold=limit)
        _propose(store, frames, spellings, detect, teacher.DETR.repository)


def _spellings(
    store: LabelStore, wanted: Sequence[str], known: Sequence[str], remedy: str
) -> dict[str, str]:
    """For each of the model's classes to look for, the name under which the set stores it.

    That is the set's own word for it if it has one, or else the word that the user gave.
    """
    wanted = [*dict.fromkeys(wanted)]
    in_set = {
        name: word for word, names in model_names(store.classes, known).items() for name in names
    }
    matches = model_names(wanted or known, known, partial_labels=True)
    if unknown := [word for word, names in matches.items() if not names]:
        raise InputError(
            f"no class {', '.join(unknown)}; {remedy} or choose from {listed(sorted(known))}"
        )
    return {
        name: word if word in store.classes else in_set.get(name, word)
        for word, names in matches.items()
        for name in names
    }


def _unreviewed_frames(store: LabelStore, classes: Collection[str]) -> list[int]:
    frames = [n for n, reviewed in enumerate(store.reviewed) if not reviewed.issuperset(classes)]
    if not frames:
        _log.info(
            "every frame is reviewed for %s, so nothing is proposed; "
            "if the frames without a box are not, add `--reviewed edited`",
            ", ".join(sorted(set(classes))),
        )
    return frames


def _finetuned(model: str, examples: Dataset, device: str) -> Weights:
    _log.info("learning %s from %d frames", ", ".join(examples.classes), len(examples.samples))
    recipe = Recipe.load("label").model_copy(update={"base": model})
    trainer = Trainer(recipe, [examples], ProcessGroup(choose_device(device)))
    for _ in trainer.steps(Checkpoint()):
        pass
    return trainer.weights()


def _propose(
    store: LabelStore,
    frames: Sequence[int],
    spellings: Mapping[str, str],
    detect: Callable[[Frame], list[Proposal]],
    by: str,
) -> None:
    for frame in tqdm(frames, "label", unit="frame"):
        found = [
            proposal._replace(name=spellings[proposal.name])
            for proposal in detect(store.samples[frame].frame())
            if proposal.name in spellings
        ]
        store.propose(frame, set(spellings.values()), found, by)
