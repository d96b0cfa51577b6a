"""Fits one row of the taught predictor, in closed form."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import normalize

from rgbd_detector_ros.networks.predictors.taught import (
    CosineClassifier,
    Descriptors,
    Evidence,
    TaughtPredictor,
)

# Both are rounded from logistic regressions on the data that docs/teach.md names.
_ONE_OBJECT = Evidence(
    appearance=13.6,
    profile=8.9,
    objectness=0.5,
    larger=-1.3,
    smaller=-0.8,
    aspect=-0.3,
    other_class=0,
    bias=-14.2,
)
_CATEGORY = Evidence(
    appearance=2.5,
    profile=4.8,
    objectness=2.5,
    larger=-0.1,
    smaller=-0.1,
    aspect=-0.15,
    other_class=-8,
    bias=-3.6,
)
_CATEGORY_COSINE, _ONE_OBJECT_COSINE = 0.4, 0.7  # between the examples
_APPEARANCE_RIDGE, _PROFILE_RIDGE = 0.01, 1.0
_MIN_SHAPE_DEVIATION = (0.25, 0.3)
_EXAMPLE_LOGIT = 0.5
_SINGLE_EXAMPLE_PENALTY = 0.5


def fit_last_row(
    predictor: TaughtPredictor,
    examples: Descriptors,
    positives: Descriptors,
    negatives: Descriptors,
) -> None:
    """`examples` are the user's boxes, and `positives` those in every view."""
    _fit_cosine(predictor.appearance, positives.appearance, negatives.appearance, _APPEARANCE_RIDGE)
    _fit_cosine(predictor.profile, positives.profile, negatives.profile, _PROFILE_RIDGE)
    predictor.example_scores[-1] = positives.scores.amax(0)

    sizes, aspects = examples.shape.unbind(1)
    measured = examples.has_size[:, 0] > 0
    predictor.has_size[-1] = measured.any()
    for column, values in enumerate((sizes[measured] if measured.any() else sizes, aspects)):
        variance = values.var(correction=0) + _MIN_SHAPE_DEVIATION[column] ** 2
        predictor.shape[-1, column] = values.mean()
        predictor.shape_deviation[-1, column] = variance.sqrt()

    likeness = _likeness(examples.appearance - predictor.appearance.mean[-1])
    predictor.weights[-1] = torch.tensor(_CATEGORY).lerp(torch.tensor(_ONE_OBJECT), likeness)
    single, bias = len(sizes) == 1, Evidence._fields.index("bias")
    predictor.exclusive[-1] = single
    predictor.weights[-1, bias] -= single * _SINGLE_EXAMPLE_PENALTY
    # Where objectness is low on this kind of thing, even the examples would be missed.
    shortfall = _EXAMPLE_LOGIT - predictor.logits(examples)[:, -1].quantile(0.5)
    predictor.weights[-1, bias] += shortfall.relu()


def _fit_cosine(
    classifier: CosineClassifier, positives: Tensor, negatives: Tensor, ridge: float
) -> None:
    """Linear discriminant analysis. The positives are too few, so negatives give the scatter."""
    mean = negatives.mean(0)
    positives, negatives = normalize(positives - mean), normalize(negatives - mean)
    scatter = negatives.T @ negatives / len(negatives) + ridge * torch.eye(len(mean))
    direction = normalize(torch.linalg.solve(scatter, positives.mean(0)), dim=0)
    classifier.mean[-1] = mean
    classifier.direction[-1] = direction / (positives @ direction).mean().clamp(min=1e-2)


def _likeness(centred: Tensor) -> float:
    """1 if the examples look like one object, and 0 if they only share a category."""
    if len(centred) == 1:
        return 1.0
    cosine = 1 - torch.pdist(normalize(centred)).square().mean() / 2
    return float(
        ((cosine - _CATEGORY_COSINE) / (_ONE_OBJECT_COSINE - _CATEGORY_COSINE)).clamp(0, 1)
    )
