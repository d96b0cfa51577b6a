"""The last layers of a RoI head: from each proposal's features to its scores and its box."""

from __future__ import annotations

from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.predictors.embedding import EmbeddingPredictor
from rgbd_detector_ros.networks.predictors.fixed import QualityPredictor, SoftmaxPredictor
from rgbd_detector_ros.networks.predictors.prediction import Prediction

__all__ = ["EmbeddingPredictor", "Prediction", "QualityPredictor", "SoftmaxPredictor"]

Predictor = EmbeddingPredictor | QualityPredictor | SoftmaxPredictor


def create_predictor(architecture: Architecture, class_inputs: int, classes: int) -> Predictor:
    if architecture.predictor == "embedding":
        return EmbeddingPredictor(architecture, class_inputs, classes)
    kind = QualityPredictor if architecture.predictor == "quality" else SoftmaxPredictor
    return kind(class_inputs, architecture.hidden, classes)
