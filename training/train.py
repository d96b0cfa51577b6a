"""One training, from a recipe and data sets to a weights file."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import yaml

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_ros.inference.engines import choose_device
from rgbd_detector_ros.inference.weights import Description, Weights
from rgbd_detector_ros.networks.network import Network
from rgbd_detector_ros.networks.streams import TwoStreams
from rgbd_detector_training.backbone import int8_ranges
from rgbd_detector_training.batches import Batches, Source
from rgbd_detector_training.blanks import blank_frames
from rgbd_detector_training.dataset import Dataset
from rgbd_detector_training.evaluation import Scores, evaluate
from rgbd_detector_training.features import FeatureCache
from rgbd_detector_training.labels import Vocabulary
from rgbd_detector_training.loop import run_phase
from rgbd_detector_training.phases import DetectionPhase, Phase, TransferPhase
from rgbd_detector_training.recipe import Recipe

_BLANK_SHARE = 0.02


def train(
    recipe: Recipe, datasets: Sequence[Dataset], out: Path, device: str = "auto"
) -> Scores | None:
    """Write `out/model.safetensors`; return its scores on the first set's validation frames."""
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty; choose a new folder, so that no run is overwritten")
    if recipe.architecture.predictor == "softmax" and len({each.classes for each in datasets}) > 1:
        raise InputError("a softmax needs every class labelled in every set; train on one set")
    chosen = choose_device(device)
    splits = [tuple(map(each.subset, each.split(recipe.validation))) for each in datasets]
    vocabulary = Vocabulary([each.classes for each in datasets])
    description = Description(architecture=recipe.architecture, classes=vocabulary.classes)
    sources = _sources([training for training, _ in splits], vocabulary, recipe, chosen)
    network = _initial_network(description, recipe).to(chosen)

    out.mkdir(parents=True, exist_ok=True)
    (out / "recipe.yaml").write_text(
        yaml.safe_dump(recipe.model_dump(mode="json"), sort_keys=False)
    )

    def run(name: str, phase: Phase, sources: Sequence[Source]) -> None:
        batches = Batches(sources, recipe.batch, recipe.seed, chosen)
        for loss in run_phase(name, phase, getattr(recipe, name), batches):
            Weights.of(network, description).save(out / "checkpoint.safetensors")
            with (out / "losses.jsonl").open("a") as log:
                print(json.dumps({"phase": name, "loss": loss}), file=log)

    with_depth = [each for each in sources[: len(datasets)] if each.cache.dataset.has_depth]
    if (
        recipe.architecture.depth
        and with_depth
        and recipe.transfer.epochs
        and not recipe.depth_from
    ):
        run("transfer", TransferPhase(network, recipe), with_depth)
    if recipe.detection.epochs:
        run("detection", DetectionPhase(network, recipe, vocabulary), sources)

    weights = Weights.of(network, description)
    if recipe.architecture.frozen_colour:
        weights = replace(weights, int8_ranges=int8_ranges(recipe.architecture))
    weights.save(out / "model.safetensors")
    return _validate(out, splits[0][1], device)


def _sources(
    datasets: Sequence[Dataset], vocabulary: Vocabulary, recipe: Recipe, device: torch.device
) -> list[Source]:
    first = len(datasets[0].samples)
    limit = math.ceil(recipe.other_sets * first)
    counts = [first, *(min(len(each.samples), limit) for each in datasets[1:])]
    if recipe.augment and (blanks := round(_BLANK_SHARE * sum(counts))):
        frames = blank_frames()
        if not any(each.has_depth for each in datasets):
            frames = frames.without_depth()
        datasets, counts = [*datasets, frames], [*counts, blanks]
    return [
        Source(FeatureCache(dataset, recipe, device), vocabulary.coverage(dataset.classes), count)
        for dataset, count in zip(datasets, counts, strict=True)
    ]


def _initial_network(description: Description, recipe: Recipe) -> Network:
    torch.manual_seed(recipe.seed)
    network = Network(description.architecture, len(description.classes))
    streams = network.streams
    streams.colour.load_published(streams.colour.published.load())
    if isinstance(streams, TwoStreams) and recipe.depth_from:
        streams.depth.load_state_dict(_depth_stream(recipe.depth_from, description))
    elif isinstance(streams, TwoStreams) and streams.depth.published:
        streams.depth.load_published(streams.depth.published.load())
    streams.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network.eval()


def _depth_stream(model: Path, description: Description) -> dict[str, torch.Tensor]:
    weights, prefix = Weights.load(model), "streams.depth."
    if weights.description.architecture.depth != description.architecture.depth:
        raise InputError(f"{model} has another kind of depth stream; unset depth_from")
    tensors = weights.tensors.items()
    return {name.removeprefix(prefix): each for name, each in tensors if name.startswith(prefix)}


def _validate(run: Path, validation: Dataset, device: str) -> Scores | None:
    if not any(np.any(~sample.crowd) for sample in validation.samples):
        return None
    detector = Detector.load(run / "model.safetensors", device, threads=torch.get_num_threads())
    scores = evaluate(detector, validation)
    (run / "validation.json").write_text(json.dumps(scores.as_json(), indent=2))
    return scores
