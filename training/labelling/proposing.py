"""Proposes boxes from words, with a model, or with a model fine-tuned on a few reviewed frames."""

from __future__ import annotations

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from rgbd_detector_ros.defaults import SCORE_THRESHOLD
from rgbd_detector_ros.errors import InputError, listed
from rgbd_detector_ros.inference.detections import Detections
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_ros.inference.engines import choose_device, create_engine
from rgbd_detector_ros.inference.owlvit.published import MODEL as OWLVIT
from rgbd_detector_ros.inference.prompts import Way, parse_prompts
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_ros.rle import encode_rle
from rgbd_detector_training.data.class_matching import model_names
from rgbd_detector_training.data.dataset import Dataset, Sample
from rgbd_detector_training.engine.checkpoint import Checkpoint
from rgbd_detector_training.engine.distributed import ProcessGroup
from rgbd_detector_training.engine.trainer import Trainer
from rgbd_detector_training.labelling.store import LabelStore, Proposal
from rgbd_detector_training.labelling.tracks import ProposalTracks, place_in_recording
from rgbd_detector_training.recipes.recipe import Recipe

_WEAK_SHARE = 0.4  # of the threshold; a weaker box cannot continue a track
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
    )
    if not (frames := _unreviewed_frames(store, spellings.values())):
        return
    if to_learn := [name for name in new if name in spellings.values()]:
        weights = _finetuned(model, examples.with_classes(to_learn).reviewed(), device)
    detector = Detector(weights.description, create_engine(weights, device, "auto", "auto", 0))
    limit = SCORE_THRESHOLD if threshold is None else threshold
    for number in tqdm(frames, "label", unit="frame"):
        found = detector.detect_frame(store.samples[number].frame(), limit, classes=[*spellings])
        proposals = [
            proposal._replace(name=spellings[proposal.name])
            for proposal in _proposals(found)
            if proposal.name in spellings
        ]
        store.propose(number, set(spellings.values()), proposals, Path(model).name)


def propose_by_prompts(
    store: LabelStore,
    model: str,
    prompts: Sequence[str],
    way: Way,
    threshold: float | None,
    device: str,
) -> None:
    """In frames from a recording, tracks then fill gaps and drop one-frame mistakes."""
    spellings = store.own_names(parse_prompts(prompts))
    if not (frames := _unreviewed_frames(store, spellings.values())):
        return
    detector = Detector.load(model, device)
    detector.set_prompts(spellings, way)
    limit = SCORE_THRESHOLD if threshold is None else threshold
    places = {n: place_in_recording(store.samples[n].rgb) for n in frames}
    tracks, last = ProposalTracks(limit), None
    # In each recording's order, which an editor's export may not keep.
    frames.sort(key=lambda n: places[n] or ("", n))
    for step, number in enumerate(tqdm(frames, "label", unit="frame")):
        frame, place = store.samples[number].frame(), places[number]
        found = detector.detect_frame(frame, _WEAK_SHARE * limit if place else limit)
        follows = place is not None and last == (place[0], place[1] - 1)
        tracks.add(step, frame.rgb, _proposals(found), follows)
        last = place

    by_step = tracks.proposals()
    sources = {name: Path(model).name for name in detector.prompts.by_model}
    sources |= dict.fromkeys(detector.prompts.by_owlvit, OWLVIT)
    for step, number in enumerate(frames):
        proposals = _with_masks(detector, store.samples[number], by_step[step])
        for name, by in sources.items():
            named = [one._replace(name=spellings[name]) for one in proposals if one.name == name]
            store.propose(number, [spellings[name]], named, by)


def _proposals(found: Detections) -> list[Proposal]:
    pasted = map(found.mask_in_box, range(len(found)))
    masks = [encode_rle(at, mask, found.image_size) if mask.any() else None for at, mask in pasted]
    return [*map(Proposal, found.class_names, found.boxes, found.scores.tolist(), masks)]


def _with_masks(detector: Detector, sample: Sample, proposals: list[Proposal]) -> list[Proposal]:
    """Outlines the boxes that tracks filled in."""
    if not (bare := [proposal for proposal in proposals if proposal.mask is None]):
        return proposals
    prepared = detector.preprocess(sample.frame())
    outputs = detector.infer(prepared)
    others = detector.postprocess(prepared, outputs)
    names, boxes, scores, _ = zip(*bare, strict=True)
    found = detector.outline(
        prepared,
        outputs,
        np.array(boxes),
        np.array(scores),
        [*names],
        others.attention,
        others.boxes,
    )
    return [proposal for proposal in proposals if proposal.mask is not None] + _proposals(found)


def _spellings(store: LabelStore, wanted: Sequence[str], known: Sequence[str]) -> dict[str, str]:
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
            f"no class {', '.join(unknown)}; draw a few boxes of it first, try --prompts or "
            f"--teacher, or choose from {listed(sorted(known))}"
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
