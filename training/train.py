"""One training, from a recipe and a data set to a weights file."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import yaml

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_ros.inference.engines import choose_device
from rgbd_detector_ros.inference.inputs import prepare
from rgbd_detector_ros.inference.quantization import measure_ranges
from rgbd_detector_ros.inference.weights import Description, Weights
from rgbd_detector_ros.networks.cmac.network import CMAC
from rgbd_detector_ros.networks.pretrained import DINOV2_SMALL, RESNET18
from rgbd_detector_training.dataset import Dataset
from rgbd_detector_training.evaluation import Scores, evaluate
from rgbd_detector_training.features import FeatureCache
from rgbd_detector_training.loop import run_phase
from rgbd_detector_training.phases import DetectionPhase, Phase, TransferPhase
from rgbd_detector_training.recipe import Recipe

_CALIBRATION_FRAMES = 32


def train(recipe: Recipe, dataset: Dataset, out: Path, device: str = "auto") -> Scores | None:
    """Write `out/model.safetensors`, and return its scores on the validation frames, if any."""
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty; choose a new folder, so that no run is overwritten")
    chosen = choose_device(device)
    training, validation = map(dataset.subset, dataset.split(recipe.validation))
    description = Description(architecture=recipe.architecture, classes=dataset.classes)
    network = _initial_network(description, recipe.seed).to(chosen)
    cache = FeatureCache(training.samples, recipe, network.streams.colour)

    out.mkdir(parents=True, exist_ok=True)
    (out / "recipe.yaml").write_text(
        yaml.safe_dump(recipe.model_dump(mode="json"), sort_keys=False)
    )
    phases: dict[str, type[Phase]] = {"transfer": TransferPhase, "detection": DetectionPhase}
    if not any(sample.depth for sample in training.samples):
        del phases["transfer"]
    for name, kind in phases.items():
        schedule = getattr(recipe, name)
        if schedule.epochs:
            for loss in run_phase(name, kind(network, recipe), schedule, cache):
                Weights.of(network, description).save(out / "checkpoint.safetensors")
                with (out / "losses.jsonl").open("a") as log:
                    print(json.dumps({"phase": name, "loss": loss}), file=log)

    calibrated(Weights.of(network, description), training).save(out / "model.safetensors")
    if not any(len(sample.boxes) for sample in validation.samples):
        return None
    scores = evaluate(Detector.load(out / "model.safetensors", device), validation)
    (out / "validation.json").write_text(json.dumps(scores.as_json(), indent=2))
    return scores


def calibrated(weights: Weights, dataset: Dataset) -> Weights:
    """The weights with int8 ranges, measured on frames spread over the data set."""
    spread = np.unique(np.linspace(0, len(dataset.samples) - 1, _CALIBRATION_FRAMES).astype(int))
    architecture = weights.description.architecture
    inputs = (prepare(sample.frame(), architecture) for sample in dataset.subset(spread).samples)
    images = (torch.from_numpy(each.rgb)[None] for each in inputs)
    return replace(weights, int8_ranges=measure_ranges(weights.build().streams.colour, images))


def _initial_network(description: Description, seed: int) -> CMAC:
    torch.manual_seed(seed)
    network = CMAC(description.architecture, len(description.classes))
    network.streams.colour.load_published(DINOV2_SMALL.load())
    network.streams.depth.load_published(RESNET18.load())
    network.streams.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network.eval()
