"""The detector: images in, detections out."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rgbd_detector_ros.defaults import MODEL, SCORE_THRESHOLD
from rgbd_detector_ros.errors import InputError, listed, suggestion
from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.checks import drop_implausible_depth
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.frames.rotation import Rotation
from rgbd_detector_ros.geometry.clouds import Clouds
from rgbd_detector_ros.geometry.ground import Ground, estimate_ground
from rgbd_detector_ros.inference.detections import CmacAttention, Detections, RjaAttention
from rgbd_detector_ros.inference.engines import Engine, create_engine
from rgbd_detector_ros.inference.inputs import NetworkInput, blank_input, prepare
from rgbd_detector_ros.inference.letterbox import Letterbox
from rgbd_detector_ros.inference.locating import Locations, locate
from rgbd_detector_ros.inference.nms import MAX_DETECTIONS, SoftNms
from rgbd_detector_ros.inference.owlvit.loading import LazyOwlVit
from rgbd_detector_ros.inference.owlvit.regions import Regions
from rgbd_detector_ros.inference.prompts import PromptSet, Router, Way, parse_prompts
from rgbd_detector_ros.inference.segmenting import (
    NEIGHBOUR_SCORE,
    blank_features,
    blank_prompts,
    box_angles,
    make_prompts,
    segmenter_labels,
    segmenter_path,
)
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.inference.weights import Description, Weights
from rgbd_detector_ros.names import class_name
from rgbd_detector_ros.networks.segmenter.network import read_classes
from rgbd_detector_ros.vocabulary import canonical_name, names_of_label

_NO_PROPOSAL = -1
_RUNNER_UP_FACTOR = 0.5
_log = logging.getLogger(__name__)


class Preprocessed(NamedTuple):
    """A frame on its way through `Detector.preprocess`, `infer` and `postprocess`."""

    frame: Frame
    ground: Ground | None
    inputs: NetworkInput
    stopwatch: Stopwatch
    prompts: PromptSet = PromptSet()
    """Those of when the frame set out, so that `set_prompts` affects no frame half way."""


class _Found(NamedTuple):
    """Boxes after NMS."""

    boxes: np.ndarray
    scores: np.ndarray
    names: np.ndarray
    proposals: np.ndarray
    """The rows of the network's outputs; `_NO_PROPOSAL` for OWL-ViT's boxes."""


class Detector:
    """Keeps no state between frames. Threads may share one; they run the network one at a time."""

    def __init__(
        self, description: Description, engine: Engine, owlvit: LazyOwlVit | None = None
    ) -> None:
        self.model_classes = description.classes
        self._on_by_default = ~np.isin(self.model_classes, description.off_by_default)
        self._taught = np.isin(self.model_classes, description.taught_classes)
        self.prompts = PromptSet()
        """The present prompts, and which way each takes."""
        self._router, self._owlvit = Router(description), owlvit or LazyOwlVit()
        self._prompts_lock = threading.Lock()
        self._segmenter_classes = read_classes(segmenter_path())
        self.architecture = description.architecture
        self.reads_depth = self.architecture.depth is not None
        """Whether the network takes depth. Every model uses depth, if given, for positions."""
        self.engine = engine
        self._network_lock, self._segmenter_lock = threading.Lock(), threading.Lock()
        # An engine's first run is slow.
        engine.run(blank_input(self.architecture), Stopwatch())
        engine.segment(blank_prompts(self.architecture, 1))

    @classmethod
    def load(
        cls,
        model: str | Path = MODEL,
        device: str = "auto",
        *,
        prompts: Iterable[str] = (),
        engine: str = "auto",
        precision: str = "auto",
        threads: int = 0,
    ) -> Detector:
        """Load a shipped model by name, or a weights file. `auto` takes the fastest choice.

        `threads` other than 0 (all cores) also sets PyTorch's thread count for the process.
        """
        weights = Weights.load(model)
        names, options = parse_prompts(prompts), (device, engine, precision, threads)
        detector = cls(weights.description, create_engine(weights, *options), LazyOwlVit(*options))
        detector.set_prompts(names)
        return detector

    @property
    def classes(self) -> tuple[str, ...]:
        """All that can be reported: the prompts, or without any the model's classes."""
        return self.prompts.names or self.model_classes

    @property
    def default_classes(self) -> tuple[str, ...]:
        """Those that are reported unless `classes` names others."""
        return self.prompts.names or tuple(compress(self.model_classes, self._on_by_default))

    def set_prompts(self, prompts: Iterable[str], way: Way = "auto") -> None:
        """Report these things only; none restores the model's classes.

        `auto` leaves to OWL-ViT what the model lacks or has off by default. OWL-ViT is loaded here,
        on first use, while other threads go on detecting. After an error the old prompts stay.
        """
        with self._prompts_lock:
            self.prompts = self._router.prompt_set(prompts, way, self._owlvit.load)
            if self.prompts:
                _log.info("%s", self.prompts)

    def detect(
        self,
        rgb: np.ndarray,
        depth_m: np.ndarray | None = None,
        camera: Camera | None = None,
        score_threshold: float = SCORE_THRESHOLD,
        *,
        classes: Iterable[str] = (),
        up: ArrayLike | None = None,
        camera_height: float | None = None,
        previous_ground: Ground | None = None,
        rotation: int = 0,
        stopwatch: Stopwatch | None = None,
    ) -> Detections:
        """Find objects in uint8 RGB and, if given, in float metres of depth registered to it.

        `preprocess` and `postprocess` describe the options.
        """
        return self.detect_frame(
            Frame(rgb, depth_m, camera),
            score_threshold,
            classes=classes,
            up=up,
            camera_height=camera_height,
            previous_ground=previous_ground,
            rotation=rotation,
            stopwatch=stopwatch,
        )

    def detect_frame(
        self,
        frame: Frame,
        score_threshold: float = SCORE_THRESHOLD,
        *,
        classes: Iterable[str] = (),
        owlvit: bool = True,
        **options: Any,
    ) -> Detections:
        """`detect` for a `Frame`: the steps below, in order. `owlvit=False` skips its prompts."""
        prepared, classes = self.preprocess(frame, **options), _as_list(classes)
        outputs = self.infer(prepared)
        regions = self.infer_owlvit(prepared, classes) if owlvit else None
        if regions is not None:
            prepared.stopwatch.lap("owlvit")
        return self.postprocess(
            prepared, outputs, score_threshold, classes=classes, regions=regions
        )

    def detect_owlvit(
        self,
        prepared: Preprocessed,
        outputs: Mapping[str, np.ndarray],
        score_threshold: float = SCORE_THRESHOLD,
        *,
        classes: Iterable[str] = (),
    ) -> Detections:
        """Only the objects that OWL-ViT finds. It is slow, but makes no call of `infer` wait.

        `outputs` are `infer`'s for this frame, which the masks need. No argument is changed, so
        another thread may postprocess the same frame meanwhile.
        """
        prepared, classes = prepared._replace(stopwatch=Stopwatch()), _as_list(classes)
        regions = self.infer_owlvit(prepared, classes)
        return self._report(prepared, outputs, score_threshold, classes, regions, by_model=False)

    def preprocess(
        self,
        frame: Frame,
        *,
        up: ArrayLike | None = None,
        camera_height: float | None = None,
        previous_ground: Ground | None = None,
        rotation: int = 0,
        stopwatch: Stopwatch | None = None,
    ) -> Preprocessed:
        """Estimate gravity and the floor, and resize the frame for the network.

        `up` (in the optical frame) and `camera_height` (metres) are fitted to the depth image
        unless given. In a stream, pass the last result's `ground` to smooth them. `rotation` is the
        clockwise rotation, in degrees, that makes the image upright. Depth whose range or
        intrinsics cannot be right is dropped, with a logged warning.
        """
        to_upright, stopwatch, ground = Rotation(rotation), stopwatch or Stopwatch(), None
        frame = drop_implausible_depth(frame)
        if frame.depth is not None and frame.camera is not None:
            ground = estimate_ground(
                frame.depth, frame.camera, up, camera_height, to_upright, previous_ground
            )
            stopwatch.lap("gravity, floor")
        visible = frame if self.reads_depth else Frame(frame.rgb)
        inputs = prepare(visible, self.architecture, ground, to_upright)
        stopwatch.lap("resize")
        return Preprocessed(frame, ground, inputs, stopwatch, self.prompts)

    def infer(self, prepared: Preprocessed) -> dict[str, np.ndarray]:
        """Run the network. docs/onnx.md lists the outputs; `mask_features` stands for `masks`."""
        with self._network_lock:
            return self.engine.run(prepared.inputs, prepared.stopwatch)

    def infer_owlvit(self, prepared: Preprocessed, classes: Iterable[str] = ()) -> Regions | None:
        """Run OWL-ViT, unless none of the prompts that `classes` selects needs it."""
        prompts = prepared.prompts
        if not set(compress(prompts.names, self._wanted(prompts, classes))) & {*prompts.by_owlvit}:
            return None
        upright = prepared.inputs.letterbox.rotation.of_image(prepared.frame.rgb)
        return self._owlvit.finder.regions(upright)

    def postprocess(
        self,
        prepared: Preprocessed,
        outputs: Mapping[str, np.ndarray],
        score_threshold: float = SCORE_THRESHOLD,
        *,
        classes: Iterable[str] = (),
        regions: Regions | None = None,
    ) -> Detections:
        """Apply NMS, outline the objects and locate them. `classes` limits what is reported.

        OWL-ViT's prompts are reported only with `regions` from `infer_owlvit`.
        """
        return self._report(prepared, outputs, score_threshold, classes, regions, by_model=True)

    def _report(
        self,
        prepared: Preprocessed,
        outputs: Mapping[str, np.ndarray],
        threshold: float,
        classes: Iterable[str],
        regions: Regions | None,
        by_model: bool,
    ) -> Detections:
        if not 0 <= threshold <= 1:
            raise InputError(f"score_threshold is {threshold}; give a number from 0 to 1")
        letterbox, prompts = prepared.inputs.letterbox, prepared.prompts
        wanted = self._wanted(prompts, classes)
        all_boxes = letterbox.boxes_to_pixels(outputs["boxes"])
        lowest = NEIGHBOUR_SCORE if prompts else min(threshold, NEIGHBOUR_SCORE)
        nms = _nms(all_boxes, outputs["scores"], lowest)
        occluders = self._on_by_default & ~self._taught  # teaching changes no other class's mask
        neighbours = all_boxes[nms.select(NEIGHBOUR_SCORE, occluders).proposals]
        if prompts:
            chosen = [*compress(prompts.names, wanted)]
            names = [name for name in chosen if by_model and name in prompts.by_model]
            scores = np.zeros((len(all_boxes), len(names)), np.float32)
            for column, name in enumerate(names):
                own = [*map(self.model_classes.index, prompts.by_model[name])]
                scores[:, column] = outputs["scores"][:, own].max(1)
            found = _select(all_boxes, scores, names, threshold)
            if regions is not None and prompts.scorer is not None:
                more = _select_regions(regions, prompts, chosen, letterbox, threshold)
                found = _Found(*map(np.concatenate, zip(found, more, strict=True)))
        else:
            rows, labels, scores = nms.select(threshold, wanted & by_model, self._taught)
            found = _Found(all_boxes[rows], scores, np.array(self.model_classes)[labels], rows)
        best = np.argsort(-found.scores, kind="stable")[:MAX_DETECTIONS]
        found = _Found(*(column[best] for column in found))
        attention = _attention(outputs, found, letterbox)
        prepared.stopwatch.lap("nms")
        names = found.names.tolist()
        return self.outline(
            prepared, outputs, found.boxes, found.scores, names, attention, neighbours
        )

    def outline(
        self,
        prepared: Preprocessed,
        outputs: Mapping[str, np.ndarray],
        boxes: np.ndarray,
        scores: np.ndarray,
        names: list[str],
        attention: CmacAttention | RjaAttention,
        neighbours: np.ndarray,
    ) -> Detections:
        """Give masks and 3D to boxes in pixels. `neighbours` are the boxes of all objects."""
        frame, ground, inputs, stopwatch, _ = prepared
        features = outputs.get("mask_features", blank_features(self.architecture))
        labels = segmenter_labels(names, self._segmenter_classes)
        prompts = make_prompts(frame, ground, inputs, boxes, labels, neighbours, features)
        with self._segmenter_lock:
            logits = self.engine.segment(prompts)
        stopwatch.lap("masks")

        located, clouds = Locations.unknown(len(boxes)), None
        if ground is not None:
            located = locate(prompts.points[0], logits, box_angles(prompts), ground.up)
            clouds = Clouds.of(frame, boxes, located.depth_ranges) if len(boxes) else None
            stopwatch.lap("locate")
        return Detections(
            boxes,
            scores,
            names,
            located.positions,
            located.cuboids,
            attention,
            ground,
            image_size=frame.size,
            box_masks=np.rot90(logits, inputs.letterbox.rotation.degrees // 90, (1, 2)),
            covariances=located.covariances,
            clouds=clouds,
        )

    def class_mask(self, names: Iterable[str]) -> np.ndarray:
        """Which classes are named, directly or by a synonym. No names means the default ones."""
        return self._wanted(self.prompts, names)

    def _wanted(self, prompts: PromptSet, names: Iterable[str]) -> np.ndarray:
        classes = prompts.names or self.model_classes
        named = filter(None, map(class_name, _as_list(names)))
        masks = {name: _mask_of(name, classes) for name in named}
        if unknown := sorted(name for name, mask in masks.items() if not mask.any()):
            choices = f"choose from {listed(classes)}"
            nearest = suggestion(unknown[0], classes)
            remedy = choices if nearest == choices else f"{nearest} Otherwise {choices}"
            among = " among the prompts" if prompts else ""
            raise InputError(f"no class {', '.join(unknown)}{among}; {remedy}")
        if masks:
            return np.any([*masks.values()], 0)
        return np.ones(len(prompts), bool) if prompts else self._on_by_default


def _as_list(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else [*names]


@lru_cache(maxsize=4096)
def _mask_of(name: str, classes: tuple[str, ...]) -> np.ndarray:
    """The class with exactly this name, or else those that it is a synonym of."""
    exact = np.array([class_name(own) == name for own in classes])
    if exact.any():
        return exact
    meanings = names_of_label(name)
    return np.array([canonical_name(own) in meanings for own in classes])


def _nms(boxes: np.ndarray, scores: np.ndarray, threshold: float) -> SoftNms:
    in_image = (boxes[:, 2:] - boxes[:, :2] >= 1).all(1, keepdims=True)
    return SoftNms(boxes, scores * in_image, threshold)


def _select(boxes: np.ndarray, scores: np.ndarray, names: list[str], threshold: float) -> _Found:
    """NMS of boxes [N, 4] with scores [N, names]."""
    # Few of OWL-ViT's 576 boxes matter, and NMS compares every pair.
    likely = np.flatnonzero((scores >= threshold).any(1))
    if not len(likely):
        return _Found(boxes[:0], np.zeros(0, np.float32), np.array([], str), likely)
    rows, labels, kept = _nms(boxes[likely], scores[likely], threshold).select(threshold)
    return _Found(boxes[likely[rows]], kept, np.array(names)[labels], likely[rows])


def _select_regions(
    regions: Regions, prompts: PromptSet, chosen: list[str], letterbox: Letterbox, threshold: float
) -> _Found:
    assert prompts.scorer is not None
    stretched = letterbox._replace(extent=np.tile(letterbox.size, 2))
    columns = np.isin(prompts.by_owlvit, chosen)
    scores = prompts.scorer.scores(regions).numpy()[:, columns]
    # A blue mug also scores high for "red mug", so NMS's own factor for a runner-up is too mild.
    scores[scores < scores.max(1, keepdims=True, initial=0)] *= _RUNNER_UP_FACTOR
    names = [*compress(prompts.by_owlvit, columns)]
    found = _select(stretched.boxes_to_pixels(regions.boxes), scores, names, threshold)
    return found._replace(proposals=np.full_like(found.proposals, _NO_PROPOSAL))


def _attention(
    outputs: Mapping[str, np.ndarray], found: _Found, letterbox: Letterbox
) -> CmacAttention | RjaAttention:
    """OWL-ViT's objects have none: an even context, parts equal to the box, and average edges."""
    rows, foreign = found.proposals, found.proposals == _NO_PROPOSAL
    if "joint" in outputs:
        maps, span = letterbox.maps_to_image(outputs["joint"][None])
        edges = outputs["edges"][np.ix_(rows, rows)]
        edges[foreign], edges[:, foreign] = 1, 1
        return RjaAttention(maps[0], edges, span)
    maps, span = letterbox.maps_to_image(outputs["context"][rows])
    parts = letterbox.boxes_to_pixels(outputs["parts"][rows])
    maps[foreign], parts[foreign] = 1, found.boxes[foreign, None]
    return CmacAttention(maps / maps.sum((1, 2), keepdims=True).clip(min=1e-12), parts, span)
