"""Plays a recorded camera through the same stream that the node uses."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from rgbd_detector_ros.bags.recorded_camera import RecordedCamera
from rgbd_detector_ros.bags.recording import Recording
from rgbd_detector_ros.frames.assembly import load_calibration
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.frames.pose import MAX_TF_DELAY_S
from rgbd_detector_ros.frames.transforms import TransformBuffer
from rgbd_detector_ros.mapping.object_map import ObjectMap
from rgbd_detector_ros.stream.camera_stream import CameraStream
from rgbd_detector_ros.stream.loading import load_workspace
from rgbd_detector_ros.stream.receiver import ImagePair
from rgbd_detector_ros.stream.settings import Settings
from rgbd_detector_ros.stream.target_frame import Stamped

if TYPE_CHECKING:  # it imports torch, which `bag info` does not need
    from rgbd_detector_ros.inference.detector import Detector


class FrameResult(NamedTuple):
    number: int
    """Counts the image pairs from 1, refused ones included."""
    pair: ImagePair
    frame: Frame
    tracks: Stamped
    tracks_3d: Stamped | None
    carried: bool
    """Whether optical flow gave the tracks, and not the detector."""


class Playback:
    def __init__(
        self,
        recording: Recording,
        rgb_topic: str | None = None,
        depth_topic: str | None = None,
        object_map: ObjectMap | None = None,
        **overrides: object,
    ) -> None:
        """`overrides` are `Settings`. They win over what the recording says of itself."""
        self.recording = recording
        self._source = source = RecordedCamera(recording, rgb_topic, depth_topic)
        self.streams, self.rate = source.streams, source.rate
        settings = Settings(max_skew=source.max_skew).changed(overrides)
        settings = settings.changed(
            {
                "use_depth": settings.use_depth and bool(self.streams.depth),
                "depth_units_per_metre": settings.depth_units_per_metre
                or source.depth_units_per_metre,
            }
        )
        camera_file = settings.camera_file
        self.transforms = TransformBuffer()
        self._time, self._first_time = 0.0, math.inf
        self.stream = CameraStream(
            settings,
            self.transforms,
            calibration=load_calibration(camera_file, self.streams.rgb) if camera_file else None,
            workspace=load_workspace(settings),
            object_map=object_map,
            live=False,
            clock=lambda: self._time,
        )
        topics = self.stream.receiver.monitor.topics
        topics.update({name: getattr(self.streams, name) or "" for name in topics})

    @property
    def problems(self) -> list[str]:
        """One line for each kind of problem so far. Each has been logged once."""
        return [problem.text for problem in self.stream.health.history()]

    def pairs(self) -> Iterator[ImagePair]:
        """In order. Each is held back until the recording's TF has reached its stamp."""
        receiver = self.stream.receiver
        held: deque[ImagePair] = deque()
        for name, time, message in self._source.events():
            self._time = time
            if name.startswith("tf"):
                self.transforms.add(message, static=name == "tf_static")
            elif self.stream.settings.use_depth or not name.startswith("depth"):
                held += receiver.receive(name, message)
            while held and not self._waits_for_tf(held[0]):
                yield held.popleft()
        yield from held
        yield from receiver.flush()

    def frame(self, pair: ImagePair) -> Frame | None:
        """None if the colour image is refused."""
        observation = self.stream.assemble(pair)
        return observation.frame if observation else None

    def results(self, detector: Detector, detect_every: int = 1) -> Iterator[FrameResult]:
        """Detect in one frame of so many, and sooner if flow loses an object."""
        stream, due, objects = self.stream, 0, 0
        for number, pair in enumerate(self.pairs(), 1):
            if (observation := stream.assemble(pair)) is None:
                continue
            tracks = stream.carry(observation) if detect_every > 1 else None
            in_3d, carried = stream.carried_3d(), True
            if tracks is None or number >= due or len(tracks.detections) < objects:
                tracks = stream.track(observation, stream.detect(detector, observation))
                in_3d, carried = stream.results_3d(), False
                due, objects = number + detect_every, len(tracks.detections)
            tracks_3d = in_3d[0] if in_3d else None
            yield FrameResult(number, pair, observation.frame, tracks, tracks_3d, carried)

    def _waits_for_tf(self, pair: ImagePair) -> bool:
        settings = self.stream.settings
        frames = (pair.colour.frame_id, settings.optical_frame, settings.target_frame)
        if self._time - pair.time > MAX_TF_DELAY_S:
            return False
        return self._tf_may_start(pair) or any(
            self.transforms.is_behind(frame, pair.colour.stamp) for frame in frames
        )

    def _tf_may_start(self, pair: ImagePair) -> bool:
        """The first images may be recorded before the first sample of a moving link."""
        self._first_time = min(self._first_time, pair.time)
        return bool(self.streams.tf) and self._time - self._first_time < MAX_TF_DELAY_S
