"""The detector: images in, detections out."""

from __future__ import annotations

import copy
import logging
import threading
from collections.abc import Iterable, Mapping
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rgbd_detector_ros.defaults import MODEL, SCORE_THRESHOLD
from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.checks import drop_implausible_depth
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.frames.rotation import Rotation
from rgbd_detector_ros.geometry.clouds import Clouds
from rgbd_detector_ros.geometry.ground import Ground, estimate_ground
from rgbd_detector_ros.inference.detections import CmacAttention, Detections, RjaAttention
from rgbd_detector_ros.inference.engines import Engine, create_engine
from rgbd_detector_ros.inference.inputs import NetworkInput, blank_input, prepare
from rgbd_detector_ros.inference.locating import Locations, locate
from rgbd_detector_ros.inference.owlvit.loading import LazyOwlVit
from rgbd_detector_ros.inference.owlvit.regions import Regions
from rgbd_detector_ros.inference.prompts import PromptSet, Router, Way, parse_prompts
from rgbd_detector_ros.inference.segmenting import (
    blank_features,
    blank_prompts,
    box_angles,
    make_prompts,
    segmenter_labels,
    segmenter_path,
)
from rgbd_detector_ros.inference.selection import NO_BOXES, ScoredBoxes, Selector, as_list
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.inference.unknown import UNKNOWN_CLASS, add_unknown_objects
from rgbd_detector_ros.inference.weights import Description, Weights
from rgbd_detector_ros.networks.segmenter.network import read_classes

_log = logging.getLogger(__name__)


class Preprocessed(NamedTuple):
    """A frame on its way through `Detector.preprocess`, `infer` and `postprocess`."""

    frame: Frame
    ground: Ground | None
    inputs: NetworkInput
    stopwatch: Stopwatch
    prompts: PromptSet = PromptSet()
    """Those of when the frame set out, so that `set_prompts` affects no frame half way."""


class Detector:
    """Keeps no state between frames. Threads may share one; they run the network one at a time."""

    def __init__(
        self, description: Description, engine: Engine, owlvit: LazyOwlVit | None = None
    ) -> None:
        self.model_classes = description.classes
        self._selector = Selector(description)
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
        return tuple(compress(self.classes, self.class_mask(())))

    def labels(self, unknown_objects: bool = False) -> tuple[str, ...]:
        """The names in the order of their ids: `classes`, and last that of unknown objects."""
        classes = self.classes
        added = unknown_objects and UNKNOWN_CLASS not in classes
        return (*classes, UNKNOWN_CLASS) if added else classes

    def set_prompts(self, prompts: Iterable[str], way: Way = "auto") -> None:
        """Report these things only; none restores the model's classes.

        `auto` leaves to OWL-ViT what the model lacks or has off by default. OWL-ViT is loaded here,
        on first use, while other threads go on detecting. After an error the old prompts stay.
        """
        with self._prompts_lock:
            self.prompts = self._router.prompt_set(prompts, way, self._owlvit.load)
            if self.prompts:
                _log.info("%s", self.prompts)

    def with_prompts(self, prompts: Iterable[str]) -> Detector:
        """A detector with other prompts, which shares the networks. This one does not change."""
        other = copy.copy(self)
        with self._prompts_lock:
            other.prompts = self._router.prompt_set(prompts, "auto", self._owlvit.load)
        return other

    def needs_owlvit(self, classes: Iterable[str] = ()) -> bool:
        """Whether OWL-ViT answers any of the prompts that `classes` selects."""
        return bool(self._selector.for_owlvit(self.prompts, classes))

    def detect(
        self,
        rgb: np.ndarray,
        depth_m: np.ndarray | None = None,
        camera: Camera | None = None,
        score_threshold: float = SCORE_THRESHOLD,
        *,
        classes: Iterable[str] = (),
        unknown_objects: bool = False,
        up: ArrayLike | None = None,
        camera_height: float | None = None,
        previous_ground: Ground | None = None,
        rotation: int = 0,
        stopwatch: Stopwatch | None = None,
    ) -> Detections:
        """Find objects in uint8 RGB and, if given, in float metres of depth registered to it.

        `unknown_objects` also reports things without a class that stand on a floor or a table.
        `preprocess` and `postprocess` describe the other options.
        """
        return self.detect_frame(
            Frame(rgb, depth_m, camera),
            score_threshold,
            classes=classes,
            unknown_objects=unknown_objects,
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
        unknown_objects: bool = False,
        owlvit: bool | ScoredBoxes = True,
        **options: Any,
    ) -> Detections:
        """`detect` for a `Frame`: the steps below, in order.

        `owlvit=False` skips OWL-ViT's prompts. Boxes from `owlvit_boxes`, moved into this frame,
        may be given in place of running it.
        """
        prepared, classes = self.preprocess(frame, **options), as_list(classes)
        outputs = self.infer(prepared)
        boxes = owlvit if isinstance(owlvit, ScoredBoxes) else NO_BOXES
        if boxes is not owlvit and owlvit and prepared.prompts.by_owlvit:
            boxes = self.owlvit_boxes(prepared, score_threshold, classes=classes)
            prepared.stopwatch.lap("owlvit")
        found = self._report(prepared, outputs, score_threshold, classes, boxes)
        if unknown_objects:
            return add_unknown_objects(self, prepared, outputs, found, score_threshold)
        return found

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
        prepared, classes = prepared._replace(stopwatch=Stopwatch()), as_list(classes)
        boxes = self.owlvit_boxes(prepared, score_threshold, classes=classes)
        return self._report(prepared, outputs, score_threshold, classes, boxes, by_model=False)

    def owlvit_boxes(
        self,
        prepared: Preprocessed,
        score_threshold: float = SCORE_THRESHOLD,
        *,
        classes: Iterable[str] = (),
    ) -> ScoredBoxes:
        """`detect_owlvit` without masks and 3D, so the model need not run."""
        classes = as_list(classes)
        regions = self.infer_owlvit(prepared, classes)
        return self._selector.select_regions(
            regions, prepared.inputs.letterbox, prepared.prompts, score_threshold, classes
        )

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
        if not self._selector.for_owlvit(prepared.prompts, classes):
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
        classes = as_list(classes)
        boxes = self._selector.select_regions(
            regions, prepared.inputs.letterbox, prepared.prompts, score_threshold, classes
        )
        return self._report(prepared, outputs, score_threshold, classes, boxes)

    def _report(
        self,
        prepared: Preprocessed,
        outputs: Mapping[str, np.ndarray],
        threshold: float,
        classes: list[str],
        by_owlvit: ScoredBoxes,
        by_model: bool = True,
    ) -> Detections:
        letterbox, prompts = prepared.inputs.letterbox, prepared.prompts
        (boxes, scores, names), attention, neighbours = self._selector.select(
            outputs, letterbox, prompts, threshold, classes, by_owlvit, by_model
        )
        prepared.stopwatch.lap("nms")
        return self.outline(prepared, outputs, boxes, scores, names.tolist(), attention, neighbours)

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
        frame, ground, inputs, stopwatch, asked = prepared
        features = outputs.get("mask_features", blank_features(self.architecture))
        words = dict(zip(asked.names, asked.words, strict=True))
        labels = segmenter_labels(map(words.get, names, names), self._segmenter_classes)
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
        return self._selector.wanted(self.prompts, names)
