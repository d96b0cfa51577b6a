"""Pixels in, boxes out."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from rgbd_detector_ros.defaults import MODEL, SCORE_THRESHOLD
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.geometry.positions import locate
from rgbd_detector_ros.inference.detections import CmacAttention, Detections, RjaAttention
from rgbd_detector_ros.inference.engines import Engine, create_engine
from rgbd_detector_ros.inference.inputs import blank_input, prepare
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.inference.suppression import suppress
from rgbd_detector_ros.inference.weights import Description, Weights
from rgbd_detector_ros.names import class_name


class Detector:
    """Keeps no state between frames. Threads may share one; they take turns at the network."""

    def __init__(self, description: Description, engine: Engine) -> None:
        self.classes = description.classes
        self.architecture = description.architecture
        self.uses_depth = self.architecture.depth is not None
        self.engine = engine
        self._turn = threading.Lock()
        engine.run(blank_input(self.architecture), Stopwatch())  # the first run is the slow one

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
        stopwatch: Stopwatch | None = None,
    ) -> Detections:
        """Find objects in uint8 RGB and, if given, in float metres of depth registered to it.

        `classes` limits what is reported. `up` (in the optical frame) and `camera_height` (metres)
        are fitted to the depth image unless given.
        """
        if not 0 <= score_threshold <= 1:
            raise InputError(f"score_threshold is {score_threshold}; give a number from 0 to 1")
        wanted = self.class_mask(classes)
        stopwatch = stopwatch or Stopwatch()
        frame = Frame(rgb, depth_m, camera)
        seen = frame if self.uses_depth else Frame(rgb)
        inputs = prepare(seen, self.architecture, up, camera_height, stopwatch)
        with self._turn:
            boxes, class_scores, *looked = self.engine.run(inputs, stopwatch)

        def in_pixels(fractions: np.ndarray) -> np.ndarray:
            return (fractions * inputs.canvas_extent).clip(0, frame.size * 2).astype(np.float32)

        boxes = in_pixels(boxes)
        visible = (boxes[:, 2:] - boxes[:, :2] >= 1).all(1, keepdims=True)
        chosen, labels, scores = suppress(boxes, class_scores * visible, score_threshold, wanted)
        if depth_m is None or camera is None:
            positions = np.full((len(chosen), 3), np.nan, np.float32)
        else:
            positions = locate(boxes[chosen], depth_m, camera.resized(*frame.size))
        span = (float(inputs.canvas_extent[0]), float(inputs.canvas_extent[1]))
        attention: CmacAttention | RjaAttention
        if self.architecture.network == "rja":
            joint, edges = looked
            attention = RjaAttention(joint, len(edges) * edges[np.ix_(chosen, chosen)], span)
        else:
            context, parts = looked
            attention = CmacAttention(context[chosen], in_pixels(parts[chosen]), span)
        stopwatch.lap("suppress, locate")
        return Detections(
            boxes=boxes[chosen],
            scores=scores,
            class_names=[self.classes[label] for label in labels],
            positions=positions,
            attention=attention,
            ground=inputs.ground,
        )

    def class_mask(self, names: Iterable[str]) -> np.ndarray:
        """Which of the model's classes are named; all of them if none is."""
        if isinstance(names, str):
            names = [names]
        wanted = set(map(class_name, names)) - {""}
        if unknown := wanted.difference(self.classes):
            raise InputError(
                f"no class {', '.join(sorted(unknown))}; choose from {', '.join(self.classes)}"
            )
        return np.array([not wanted or name in wanted for name in self.classes])
