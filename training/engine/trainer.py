"""From a recipe and data sets to trained weights."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, repeat

import torch

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.inference.memory import free_memory
from rgbd_detector_ros.inference.weights import Description, Weights
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.backbones import TwoStreams
from rgbd_detector_ros.networks.network import Network
from rgbd_detector_ros.networks.predictors import EmbeddingPredictor
from rgbd_detector_training.data.backbone import Backbone, int8_ranges
from rgbd_detector_training.data.batches import LabelledViews, MixedSampler, Source
from rgbd_detector_training.data.blanks import blank_frames
from rgbd_detector_training.data.cache_limit import CacheLease
from rgbd_detector_training.data.class_matching import model_names
from rgbd_detector_training.data.class_matrix import class_matrix
from rgbd_detector_training.data.dataset import Dataset
from rgbd_detector_training.data.features import FeatureCache
from rgbd_detector_training.data.labels import Vocabulary
from rgbd_detector_training.data.mosaics import with_mosaics
from rgbd_detector_training.data.taught import taught_classes, with_teacher_labels
from rgbd_detector_training.engine import finetune
from rgbd_detector_training.engine.checkpoint import Checkpoint
from rgbd_detector_training.engine.distributed import ProcessGroup
from rgbd_detector_training.engine.loop import run_phase
from rgbd_detector_training.engine.phases import AdditionPhase, DetectionPhase, Phase, TransferPhase
from rgbd_detector_training.engine.selection import select_data
from rgbd_detector_training.engine.warm_start import inherited
from rgbd_detector_training.recipes.recipe import Recipe
from rgbd_detector_training.recipes.unused_keys import DataSummary, unused_key_warnings

_BLANK_SHARE = 0.02


class Trainer:
    """Iterate over `steps` to train, and then call `weights`.

    `legacy` resumes a run of the first release, which knew neither review states nor synonyms.
    `base` takes the place of the model that the recipe names.
    """

    def __init__(
        self,
        recipe: Recipe,
        datasets: Sequence[Dataset],
        group: ProcessGroup,
        legacy: bool = False,
        base: Weights | None = None,
    ) -> None:
        free_memory()  # parsing a large set's labels leaves hundreds of megabytes behind
        base = base or (Weights.load(recipe.base) if recipe.base else None)
        kept = finetune.kept_classes(base.description, recipe.drop) if base else []
        if base:
            kept = finetune.without_relearned(
                base.description, kept, datasets, recipe.use_proposals
            )
        for path in recipe.teacher_labels:
            datasets = with_teacher_labels(datasets, path)
        self.data = select_data(datasets, recipe, kept, legacy)
        sets = [dataset.classes for dataset in self.data.training]
        self._vocabulary = Vocabulary(sets, not legacy, taught_classes(self.data.training))
        classes = self._vocabulary.classes
        if base:
            matches = model_names(classes, () if legacy else kept)
            self._description = finetune.extended(base.description, kept, matches)
            if recipe.architecture not in (Architecture(), self._description.architecture):
                raise InputError("the base model decides the architecture; remove those keys")
        else:
            self._description = Description(architecture=recipe.architecture, classes=classes)
        if recipe.architecture.predictor == "softmax":
            _check_fully_labelled(self.data.training)

        self._requested = recipe
        self.recipe = recipe.model_copy(update={"architecture": self._description.architecture})
        self._group = group
        self._initial_tensors = base.tensors if base else _pretrained_depth_stream(recipe)
        self._start = Weights.load(recipe.start_from) if recipe.start_from else None
        self._base_ranges = base.int8_ranges if base else {}
        self._sources = self._create_sources(self.data.training)
        self._network = self._create_network()

    def digest(self) -> str:
        """A hash of the training data, the initial weights and the number of processes.

        Runs store it to recognise their inputs, so it must never change for the same inputs.
        """
        digest = hashlib.sha256(repr((self._group.size, self._description.classes)).encode())
        for features in self._labelled_caches():
            classes = features.dataset.classes
            columns = self._vocabulary.coverage(classes).columns
            for hashes, sample in zip(features.hashes, features.dataset.samples, strict=True):
                arrays = (sample.boxes, columns[sample.labels], sample.crowd)
                labels = [array.tolist() for array in arrays]
                if sample.unreviewed:
                    labels.append(sorted(sample.unreviewed))
                if teacher := sample.teacher:
                    labels += [teacher.names, teacher.boxes.tolist(), teacher.unsure.tolist()]
                camera = sample.depth and sample.camera and sample.camera.as_json()
                digest.update(repr((hashes, camera, labels, classes)).encode())
        for _, tensor in sorted(self._initial_tensors.items()):
            digest.update(tensor.numpy().tobytes())
        if self._start:
            digest.update(self._start.fingerprint().encode())
        return digest.hexdigest()

    def unused_key_warnings(self) -> list[str]:
        summary = DataSummary(
            sets=len(self.data.training),
            has_depth=any(dataset.has_depth for dataset in self.data.training),
            frames_per_epoch=sum(source.frames_per_epoch for source in self._sources),
            validation_frames=len(self.data.validation.samples),
            views=max(features.views for features in self._labelled_caches()),
            steps_per_epoch={
                name: self._sampler(sources).steps_per_epoch
                for name, sources in self._sources_by_phase().items()
            },
        )
        return unused_key_warnings(self._requested, self.recipe.architecture, summary)

    def steps(self, checkpoint: Checkpoint) -> Iterator[Checkpoint]:
        """Continue from this checkpoint, and yield it whenever it is due to be saved."""
        with CacheLease() as lease:
            phases = self._sources_by_phase()
            entries = [source.cache.fill(self._group) for source in self._sources if phases]
            lease.trim(keep=set().union(*entries))
            # Building the backbone draws random numbers, and only an empty cache builds it.
            torch.manual_seed(self.recipe.seed)
            for name, sources in phases.items():
                if name == "transfer" and "detection" in checkpoint.losses:
                    continue
                views, sampler = LabelledViews(sources, self._vocabulary), self._sampler(sources)
                phase = self._create_phase(name)
                yield from run_phase(name, phase, views, sampler, checkpoint, self._group)

    def weights(self) -> Weights:
        weights = Weights.of(self._network, self._description)
        architecture = self.recipe.architecture
        if not architecture.frozen_colour:
            return weights
        return replace(weights, int8_ranges=self._base_ranges or int8_ranges(architecture))

    def _labelled_caches(self) -> list[FeatureCache]:
        """All but that of the blank frames, whose bytes depend on library versions."""
        return [source.cache for source in self._sources if source.cache.dataset.classes]

    def _sources_by_phase(self) -> dict[str, list[Source]]:
        """The phases that the recipe and the data call for, in order."""
        recipe, phases = self.recipe, {}
        with_depth = [
            source
            for source in self._sources
            if source.cache.dataset.classes and source.cache.dataset.has_depth
        ]
        if (
            recipe.architecture.depth
            and not self._has_depth_stream()
            and recipe.transfer.epochs
            and with_depth
        ):
            phases["transfer"] = with_depth
        if recipe.detection.epochs:
            phases["detection"] = self._sources
        return phases

    def _has_depth_stream(self) -> bool:
        """Whether another model supplies a trained one."""
        inherited_kind = self._start and self._start.description.architecture.depth
        return bool(self._initial_tensors) or inherited_kind == self.recipe.architecture.depth

    def _sampler(self, sources: Sequence[Source]) -> MixedSampler:
        batches_per_step = self.recipe.accumulate * self._group.size
        return MixedSampler(sources, self.recipe.batch, batches_per_step, self.recipe.seed)

    def _create_phase(self, name: str) -> Phase:
        if name == "transfer":
            return TransferPhase(self._network, self.recipe)
        phase_type = AdditionPhase if self.recipe.base else DetectionPhase
        return phase_type(self._network, self.recipe, self._vocabulary)

    def _create_sources(self, datasets: Sequence[Dataset]) -> list[Source]:
        recipe = self.recipe
        if recipe.mosaic_below:
            datasets = [with_mosaics(dataset, recipe.mosaic_below) for dataset in datasets]
        first = len(datasets[0].samples)
        multiples = chain(recipe.other_sets, repeat(recipe.other_sets[-1]))
        counts = [first] + [
            min(len(dataset.samples), math.ceil(multiple * first))
            for dataset, multiple in zip(datasets[1:], multiples, strict=False)
        ]
        if recipe.augment and (blank_count := round(_BLANK_SHARE * sum(counts))):
            blanks = blank_frames()
            if not any(dataset.has_depth for dataset in datasets):
                blanks = blanks.without_depth()
            datasets, counts = [*datasets, blanks], [*counts, blank_count]
        frozen = recipe.architecture.frozen_colour
        backbone = Backbone(recipe.architecture, self._group.device) if frozen else None
        return [
            Source(FeatureCache(dataset, recipe, backbone), count)
            for dataset, count in zip(datasets, counts, strict=True)
        ]

    def _create_network(self) -> Network:
        torch.manual_seed(self.recipe.seed)
        network = Network(self._description.architecture, len(self._description.classes))
        streams, classes = network.streams, self._description.classes
        streams.colour.load_published(streams.colour.published.load())
        if (
            isinstance(streams, TwoStreams)
            and streams.depth.published
            and not self._has_depth_stream()
        ):
            streams.depth.load_published(streams.depth.published.load())
        for predictor in network.modules():
            if isinstance(predictor, EmbeddingPredictor) and not self.recipe.base:
                predictor.set_class_matrix(class_matrix(classes))
        state = network.state_dict()
        if self._start:
            state |= inherited(state, classes, self._start)
        network.load_state_dict(state | self._initial_tensors)
        streams.to(memory_format=torch.channels_last)
        return network.eval()


def _check_fully_labelled(datasets: Sequence[Dataset]) -> None:
    """A softmax has one background class, so it cannot leave a single class out of a frame."""
    if len({dataset.classes for dataset in datasets}) > 1:
        raise InputError("a softmax needs every class labelled in every set; train on one set")
    if any(sample.unreviewed for dataset in datasets for sample in dataset.samples):
        raise InputError(
            "a softmax needs every class reviewed in every frame that it trains on; "
            "review the remaining classes, or use the quality predictor"
        )


def _pretrained_depth_stream(recipe: Recipe) -> dict[str, torch.Tensor]:
    if not (recipe.depth_from and recipe.architecture.depth):
        return {}
    weights = Weights.load(recipe.depth_from)
    if weights.description.architecture.depth != recipe.architecture.depth:
        raise InputError(f"{recipe.depth_from} has another kind of depth stream; unset depth_from")
    tensors = weights.tensors.items()
    return {name: tensor for name, tensor in tensors if name.startswith("streams.depth.")}
