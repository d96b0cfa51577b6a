"""Starts a network from another model's layers, which may have other classes and other parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from torch import Tensor

from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_training.data.class_matching import model_names

_BY_CLASS = ("classify.weight", "classify.bias", "classify_detail.weight")
_NOT_LEARNED = ("class_matrix", "dual_basis", "exponents")


def inherited(
    state: Mapping[str, Tensor], classes: Sequence[str], old: Weights
) -> dict[str, Tensor]:
    """The old tensors that fit `state`. A layer with a row for each class takes them by name."""
    old_classes, tensors = old.description.classes, {}
    matches = model_names(classes, old_classes)
    pairs = [
        (row, old_classes.index(matches[name][0]))
        for row, name in enumerate(classes)
        if matches[name]
    ]
    for name, tensor in old.tensors.items():
        if name not in state or name.endswith(_NOT_LEARNED):
            continue
        new = state[name].clone()
        by_class = (len(new), len(tensor)) if name.endswith(_BY_CLASS) else None
        if by_class == (len(classes), len(old_classes)) and new.shape[1:] == tensor.shape[1:]:
            for row, old_row in pairs:
                new[row] = tensor[old_row]
            tensors[name] = new
        elif new.shape == tensor.shape:
            tensors[name] = tensor
    return tensors
