"""The detector: images in, detections out."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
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


class Preprocessed(NamedTuple):
    """A frame on its way through `Detector.preprocess`, `infer` and `postprocess`."""

    frame: Frame
    ground: Ground | None
    inputs: NetworkInput
    stopwatch: Stopwatch


class Detector:
    """Keeps no state between frames. Threads may share one; they run the network one at a time."""

    def __init__(self, description: Description, engine: Engine) -> None:
        self.classes = description.classes
        self._on_by_default = ~np.isin(self.classes, description.off_by_default)
        self.default_classes = tuple(compress(self.classes, self._on_by_default))
        """Those that are reported unless `classes` names others."""
        self._spellings = np.array([*map(class_name, self.classes)])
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
        engine: str = "auto",
        precision: str = "auto",
        threads: int = 0,
    ) -> Detector:
        """Load a shipped model by name, or a weights file. `auto` takes the fastest choice.

        `threads` other than 0 (all cores) also sets PyTorch's thread count for the process.
        """
        weights = Weights.load(model)
        return cls(weights.description, create_engine(weights, device, engine, precision, threads))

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
        **options: Any,
    ) -> Detections:
        """`detect` for a `Frame`: the three steps below, in order."""
        prepared = self.preprocess(frame, **options)
        return self.postprocess(prepared, self.infer(prepared), score_threshold, classes=classes)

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
        return Preprocessed(frame, ground, inputs, stopwatch)

    def infer(self, prepared: Preprocessed) -> dict[str, np.ndarray]:
        """Run the network. docs/onnx.md lists the outputs; `mask_features` stands for `masks`."""
        with self._network_lock:
            return self.engine.run(prepared.inputs, prepared.stopwatch)

    def postprocess(
        self,
        prepared: Preprocessed,
        outputs: Mapping[str, np.ndarray],
        score_threshold: float = SCORE_THRESHOLD,
        *,
        classes: Iterable[str] = (),
    ) -> Detections:
        """Apply NMS, outline the objects and locate them. `classes` limits what is reported."""
        if not 0 <= score_threshold <= 1:
            raise InputError(f"score_threshold is {score_threshold}; give a number from 0 to 1")
        letterbox = prepared.inputs.letterbox
        all_boxes = letterbox.boxes_to_pixels(outputs["boxes"])
        in_image = (all_boxes[:, 2:] - all_boxes[:, :2] >= 1).all(1, keepdims=True)
        nms = SoftNms(
            all_boxes, outputs["scores"] * in_image, min(score_threshold, NEIGHBOUR_SCORE)
        )
        selected = nms.select(score_threshold, self.class_mask(classes))
        rows, labels, scores = (column[:MAX_DETECTIONS] for column in selected)
        boxes, names = all_boxes[rows], [self.classes[label] for label in labels]
        attention = _attention(outputs, rows, letterbox)
        neighbours = all_boxes[nms.select(NEIGHBOUR_SCORE, self._on_by_default).proposals]
        prepared.stopwatch.lap("nms")
        return self.outline(prepared, outputs, boxes, scores, names, attention, neighbours)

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
        frame, ground, inputs, stopwatch = prepared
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
        if isinstance(names, str):
            names = [names]
        masks = {name: self._mask_of(name) for name in map(class_name, names) if name}
        if unknown := sorted(name for name, mask in masks.items() if not mask.any()):
            choices = f"choose from {listed(self.classes)}"
            nearest = suggestion(unknown[0], self.classes)
            remedy = choices if nearest == choices else f"{nearest} Otherwise {choices}"
            raise InputError(f"no class {', '.join(unknown)}; {remedy}")
        return np.any([*masks.values()], 0) if masks else self._on_by_default

    def _mask_of(self, name: str) -> np.ndarray:
        """The class with exactly this name, or else those that it is a synonym of."""
        exact = self._spellings == name
        if exact.any():
            return exact
        meanings = names_of_label(name)
        return np.array([canonical_name(own) in meanings for own in self.classes])


def _attention(
    outputs: Mapping[str, np.ndarray], rows: np.ndarray, letterbox: Letterbox
) -> CmacAttention | RjaAttention:
    if "joint" in outputs:
        maps, span = letterbox.maps_to_image(outputs["joint"][None])
        return RjaAttention(maps[0], outputs["edges"], span).select(rows)
    maps, span = letterbox.maps_to_image(outputs["context"][rows])
    maps = maps / maps.sum((1, 2), keepdims=True).clip(min=1e-12)
    return CmacAttention(maps, letterbox.boxes_to_pixels(outputs["parts"][rows]), span)
