"""From a model and examples to weights that also know the object."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rgbd_detector_ros.defaults import MODEL, SCORE_THRESHOLD
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.inference.nms import suppress
from rgbd_detector_ros.inference.weights import Description, Weights
from rgbd_detector_ros.names import class_name
from rgbd_detector_ros.networks.boxes import pairwise_iou
from rgbd_detector_ros.networks.network import Network
from rgbd_detector_ros.networks.predictors.taught import Descriptors, TaughtPredictor
from rgbd_detector_ros.teaching.examples import Example, View, make_views
from rgbd_detector_ros.teaching.fitting import fit_last_row

_MAX_NAME_LENGTH = 64
_MATCH_IOU = 0.3
_PREFIX = "heads.taught."


class Taught(NamedTuple):
    weights: Weights
    scores: list[float]
    """What the new class scores on each example's box, in order."""
    other_boxes: int
    """How many other things in the examples' frames it takes for the object, by default."""


class _BaseResults(NamedTuple):
    """`TaughtPredictor`'s arguments for one view."""

    boxes: Tensor
    objectness: Tensor
    scores: Tensor
    deepest: Tensor
    scale: Tensor | None


def teach(
    name: str,
    examples: Sequence[Example],
    model: str | Path | Weights = MODEL,
    *,
    replace: bool = False,
) -> Taught:
    """Add the class `name` to a model, from one to five boxes. Save the result's `weights`.

    A class of that name is replaced if it is off by default, and otherwise only with `replace`.
    """
    base = model if isinstance(model, Weights) else Weights.load(model)
    description = _with_class(base.description, _checked_name(name), replace)
    views = make_views(examples, description.architecture)
    network = _with_blank_row(base, description)
    predictor = network.heads.taught
    assert predictor is not None
    with torch.no_grad():
        own, augmented = (
            [(view, _run(network, view, description)) for view in group]
            for group in ([one[0] for one in views], [view for one in views for view in one[1:]])
        )
        boxed, surroundings = zip(
            *(_split(predictor, *run) for run in own + augmented), strict=True
        )
        fit_last_row(predictor, _joined(boxed[: len(own)]), _joined(boxed), _joined(surroundings))
        scores, other_boxes = _try_out(predictor, own)
    if not any(score > 0 for score in scores):
        raise InputError(
            "the model proposes no box that fits any example; check that the boxes are left, top, "
            "right and bottom, show the object larger, or use `train finetune`"
        )
    weights = dataclasses.replace(Weights.of(network, description), int8_ranges=base.int8_ranges)
    return Taught(weights, scores, other_boxes)


def _checked_name(typed: str) -> str:
    name = class_name(typed)
    # The `classes` setting splits its text at these characters.
    if (
        not 0 < len(name) <= _MAX_NAME_LENGTH
        or not name.isprintable()
        or re.search("[][,'\"]", name)
    ):
        raise InputError(
            f"the name is {typed[:100]!r}; give 1 to {_MAX_NAME_LENGTH} printable characters, "
            "without commas, quotes or square brackets"
        )
    return name


def _with_class(base: Description, name: str, replace: bool) -> Description:
    old = base.architecture
    if old.predictor != "embedding" or not old.frozen_colour:
        raise InputError(
            "teaching needs DINOv2 and the embedding predictor, which this model lacks; "
            f"start from {MODEL}, or use `train finetune`"
        )
    replaced = [known for known in base.classes if class_name(known) == name]
    if not replace and set(replaced) - set(base.off_by_default):
        raise InputError(
            f"the model has a class {name} already; choose another name, or add --replace"
        )
    changes = {
        "taught": (*old.taught, base.column_count),
        "dropped": (*old.dropped, *(base.columns[known] for known in replaced)),
    }
    return Description(
        architecture=old.model_copy(update=changes),
        classes=(*(known for known in base.classes if known not in replaced), name),
        off_by_default=tuple(known for known in base.off_by_default if known not in replaced),
    )


def _with_blank_row(base: Weights, description: Description) -> Network:
    """The network with the new class, whose row is still to be fitted."""
    with torch.device("meta"):
        heads = Network(description.architecture, len(description.classes)).heads
    assert heads.taught is not None
    tensors = dict(base.tensors)
    for name, tensor in heads.taught.state_dict(prefix=_PREFIX).items():
        blank = torch.ones(1, *tensor.shape[1:])
        tensors[name] = torch.cat([tensors.get(name, blank[:0]).float(), blank])
    return Weights(description, tensors).build()


def _run(network: Network, view: View, description: Description) -> _BaseResults:
    """The fit takes the predictor's own inputs, so it sees exactly what inference will."""
    assert network.heads.taught is not None
    seen: list[Tensor] = []
    with network.heads.taught.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs)):
        network(*map(torch.from_numpy, view.inputs.arrays(description.architecture)))
    return _BaseResults(*seen)


def _overlaps(view: View, results: _BaseResults) -> Tensor:
    """[examples, proposals]"""
    return pairwise_iou(torch.from_numpy(view.boxes), results.boxes[0].clamp(0, 1))


def _split(
    predictor: TaughtPredictor, view: View, results: _BaseResults
) -> tuple[Descriptors, Descriptors]:
    """The examples' boxes, with their nearest proposals' scores, and the proposals elsewhere."""
    overlaps = _overlaps(view, results)

    def describe(rows: Tensor, boxes: Tensor) -> Descriptors:
        objectness, scores = results.objectness[:, rows], results.scores[:, rows]
        return predictor.describe(boxes, objectness, scores, results.deepest, results.scale)

    elsewhere = overlaps.amax(0) < _MATCH_IOU
    return (
        describe(overlaps.argmax(1), torch.from_numpy(view.boxes)[None]),
        describe(elsewhere, results.boxes[:, elsewhere]),
    )


def _joined(batches: Sequence[Descriptors]) -> Descriptors:
    return Descriptors(*(torch.cat(field, 1)[0] for field in zip(*batches, strict=True)))


def _try_out(
    predictor: TaughtPredictor, runs: Sequence[tuple[View, _BaseResults]]
) -> tuple[list[float], int]:
    """Each example's score, and the number of detections elsewhere."""
    scores, other_boxes = [], 0
    for view, results in runs:
        found = predictor(*results)[0, :, -1:].numpy()
        matches = (_overlaps(view, results) >= _MATCH_IOU).numpy()
        scores += (matches * found.T).max(1).tolist()
        kept = suppress(results.boxes[0].numpy(), found, SCORE_THRESHOLD).proposals
        other_boxes += int(np.count_nonzero(~matches.any(0)[kept]))
    return scores, other_boxes
