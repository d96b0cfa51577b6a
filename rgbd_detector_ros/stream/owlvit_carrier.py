"""Brings OWL-ViT's slow results into the frames in which the model detects."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import NamedTuple

from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_ros.inference.selection import NO_BOXES, ScoredBoxes
from rgbd_detector_ros.stream.follower import Observation
from rgbd_detector_ros.stream.receiver import ImagePair
from rgbd_detector_ros.stream.settings import Settings
from rgbd_detector_ros.tracking.flow import FlowBoxes, FlowField, OpticalFlow

MAX_FRAMES_BEHIND = 300
"""If one run of OWL-ViT outlasts so many frames, its result and the last one are dropped."""

Finder = Callable[[Observation], ScoredBoxes]


class CarriedBoxes(NamedTuple):
    found: ScoredBoxes = NO_BOXES
    source: ImagePair | None = None
    """The images in which OWL-ViT found them; None before its first result."""
    repeated: frozenset[str] = frozenset()
    """The classes whose boxes were given for an earlier frame too, and so are no new evidence."""


class OwlVitCarrier:
    """For one camera. One thread calls `advance` for each frame, and another calls `refresh`.

    The boxes are moved by optical flow. The detector then outlines and locates them with its own,
    so every result is whole and belongs to one frame.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._flow: tuple[int, OpticalFlow] | None = None  # with the sequence that it follows
        self._newest: tuple[Finder, Observation, ImagePair] | None = None
        self._fields: list[FlowField] | None = None  # since the frame that OWL-ViT works on
        self._result: tuple[CarriedBoxes, FlowBoxes] | None = None

    def reset(self) -> None:
        """Forget all, and the run under way. Call this when frames go by without `advance`."""
        with self._lock:
            self._flow = self._newest = self._fields = self._result = None

    def advance(self, observation: Observation, pair: ImagePair, find: Finder) -> CarriedBoxes:
        """The latest boxes in this frame, on which the next `refresh` will call `find`."""
        with self._lock:
            self._newest, rgb = (find, observation, pair), observation.frame.rgb
            if self._flow is None or self._flow[0] != observation.sequence:
                self._flow = observation.sequence, OpticalFlow(rgb)
                self._fields = self._result = None
                return CarriedBoxes()
            field = self._flow[1].to(rgb)
            if self._fields is not None:
                self._fields.append(field)
                if len(self._fields) > MAX_FRAMES_BEHIND:
                    self._fields = self._result = None
            if self._result is None:
                return CarriedBoxes()
            result, moving = self._result
            self._result = result._replace(repeated=frozenset(result.found.names.tolist())), moving
            moving.move(field)
            boxes = moving.clipped()
            kept = moving.followed & (boxes[:, 2:] - boxes[:, :2] >= 1).all(1)
            return result._replace(found=result.found._replace(boxes=boxes).select(kept))

    def refresh(self) -> None:
        """Run OWL-ViT on the newest frame, unless it has had that one. `advance` goes on."""
        fields: list[FlowField] = []
        with self._lock:
            if self._newest is None:
                return
            (find, observation, pair), self._newest, self._fields = self._newest, None, fields
        try:
            found = find(observation)
        except Exception:
            self.reset()  # old boxes must not be carried for ever
            raise
        with self._lock:
            if self._fields is fields:
                moving = FlowBoxes(found.boxes, observation.frame.size)
                for field in fields:
                    moving.move(field)
                self._fields, self._result = None, (CarriedBoxes(found, pair), moving)


def find_with_owlvit(
    detector: Detector, settings: Settings, observation: Observation
) -> ScoredBoxes:
    """A `Finder`, once it has its first two arguments."""
    prepared = detector.preprocess(Frame(observation.frame.rgb), rotation=observation.rotation)
    return detector.owlvit_boxes(prepared, settings.score_threshold, classes=settings.classes)
