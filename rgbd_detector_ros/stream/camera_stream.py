"""One camera's path from messages to tracks. The node, the bag commands and the doctor use it."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.frames.assembly import with_depth
from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.decoding import decode_colour
from rgbd_detector_ros.frames.frame import Frame, clean_depth
from rgbd_detector_ros.frames.pairing import MAX_WAIT_S
from rgbd_detector_ros.frames.pose import MAX_TF_DELAY_S, CameraPose
from rgbd_detector_ros.frames.transforms import TransformBuffer, frame_name
from rgbd_detector_ros.mapping.object_map import ObjectMap
from rgbd_detector_ros.mapping.views import View
from rgbd_detector_ros.stream.follower import Follower, Observation
from rgbd_detector_ros.stream.health import Health
from rgbd_detector_ros.stream.map_feed import MapFeed
from rgbd_detector_ros.stream.optical_frame import OpticalFrameResolver
from rgbd_detector_ros.stream.pose_source import PoseSource
from rgbd_detector_ros.stream.receiver import ImagePair, ImageReceiver
from rgbd_detector_ros.stream.settings import Settings
from rgbd_detector_ros.stream.target_frame import Stamped, TargetFrameQueue
from rgbd_detector_ros.tracking.flow_tracker import FlowTracker

if TYPE_CHECKING:  # these import torch, which `bag info` does not need
    from rgbd_detector_ros.geometry.ground import Ground
    from rgbd_detector_ros.inference.detections import Detections
    from rgbd_detector_ros.inference.detector import Detector
    from rgbd_detector_ros.inference.selection import ScoredBoxes
    from rgbd_detector_ros.inference.stopwatch import Stopwatch
    from rgbd_detector_ros.inference.workspace import Workspace

_TF_DISCOVERY_S, _RETRY_S = 1.0, 0.05
_REFUSALS_FOR_ERROR = 3
_MIN_MARKER_LIFETIME_S = 2.0
_SOURCES = {"depth": "depth", "previous": "an earlier frame's depth", "assumed": "assumed"}


@dataclass(frozen=True, eq=False)
class CameraObservation(Observation):
    """An observation that came from messages. Its `frame.frame_id` is the optical frame."""

    header_stamp: Any
    axes_checked: bool
    """False if the images' frame may not be optical, and TF was not there to tell."""
    number: int
    """Counts the assembled frames from 1."""

    def stamped(self, found: Detections) -> Stamped:
        return Stamped(found, self.header_stamp, self.frame.frame_id, self.number)


class CameraStream:
    """Each step is a call of its own, so that the caller chooses the threads and the frames.

    1. `receiver.receive` and `receiver.poll` turn messages into image pairs.
    2. `assemble` decodes and registers a pair, and looks up the camera's pose.
    3. `detect` runs a detector, which several streams may share.
    4. `track` merges the result into the tracks, even if later frames have been assembled.
    5. `results_3d` returns tracked results in the target frame, once TF allows.
    6. `update_map` adds them to the object map, if there is one, once TF allows.

    Between detections, `carry` moves the latest tracks into each assembled frame by optical flow,
    and `carried_3d` returns those in the target frame.

    Bad input raises nothing here: it is reported in `health`, and the stream goes on.
    """

    def __init__(
        self,
        settings: Settings,
        transforms: TransformBuffer,
        *,
        calibration: Camera | None = None,
        workspace: Workspace | None = None,
        depth_required: bool = True,
        follower: Follower | None = None,
        infos: dict[str, Any] | None = None,
        object_map: ObjectMap | None = None,
        name: str = "",
        live: bool = True,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """Unless `depth_required`, a camera that never sends depth causes no warning or delay.

        `follower` and `infos` (the last CameraInfo messages) may come from an earlier stream of
        this camera. A stream that is not `live` never sleeps, and logs each problem once.
        Streams that share an `object_map` need different names.
        """
        self.transforms = transforms
        self.workspace = workspace
        """From `load_workspace`. It may be replaced at any time."""
        self.health = Health(clock, name=name) if live else Health(clock, math.inf, name)
        self.receiver = ImageReceiver(
            settings, self.health, clock, live, depth_required, {} if infos is None else infos
        )
        self.optical_frames = OpticalFrameResolver(transforms, self.health.note)
        self._optical_of: dict[str, str] = {}  # the last images' frame, and its optical frame
        self._poses = PoseSource(transforms, self.health)
        self._calibration = calibration
        self._follower = follower or Follower()
        self._target_frame_queue = TargetFrameQueue(transforms, self.health)
        self._carried_queue = TargetFrameQueue(transforms, self.health)
        self._map_feed = MapFeed(object_map, transforms, self.health, name) if object_map else None
        self._flow: tuple[int, FlowTracker] | None = None  # with the sequence that it follows
        self._live, self._clock = live, clock
        self._started = time.monotonic()
        self._retry_until = math.inf if live else -math.inf
        self._last_number = self._assembled = self._last_tracked = 0
        self._refused_in_a_row = _REFUSALS_FOR_ERROR  # no frame has been accepted yet

    @property
    def settings(self) -> Settings:
        """May be replaced at any time, unless one of `INPUT_SETTINGS` changes."""
        return self.receiver.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self.receiver.settings = settings

    @property
    def marker_lifetime(self) -> float:
        """Seconds for which a 3D result is shown: long enough for the next one to replace it."""
        period = max(self.health.period("3D"), 1 / (self.settings.max_rate or math.inf))
        return _MIN_MARKER_LIFETIME_S + 2 * period

    def decode_colour(self, pair: ImagePair) -> Frame | None:
        """The colour image alone; None if it is refused."""
        try:
            with blame(pair.colour.topic):
                frame = Frame(decode_colour(pair.colour.image))
        except InputError as error:
            self.report_failure(error)
            return None
        self._refused_in_a_row = 0
        return frame

    def assemble(self, pair: ImagePair) -> CameraObservation | None:
        """None if the colour image is refused. If depth is refused, the frame has colour alone."""
        self.health.tick("frame")
        self.health.count("frames dropped", max(0, pair.number - self._last_number - 1))
        self._last_number = pair.number
        if (colour := self.decode_colour(pair)) is None:
            return None
        frame = colour = replace(colour, stamp=pair.colour.stamp)
        assumed_optical = self._optical_of.get(pair.colour.frame_id, "")
        if pair.depth is not None:
            frame, pair = self._add_depth(colour, pair, assumed_optical)
        elif pair.why_no_depth:
            self.health.warn(f"detecting from colour alone: {pair.why_no_depth}")
        image_frame = pair.colour.frame_id
        optical_frame, axes_checked = self._optical_frame(replace(frame, frame_id=image_frame))
        self._optical_of = {image_frame: optical_frame}
        axes_changed = optical_frame != (assumed_optical or image_frame)
        if axes_changed and pair.depth is not None and pair.depth.frame_id != image_frame:
            # Registration needs the optical axes, but finding them needed depth first.
            frame, pair = self._add_depth(colour, pair, optical_frame)
        frame = replace(frame, frame_id=optical_frame)
        pose, rotation = self._poses.look_up(frame, self.settings)
        observation = self._follower.observe(replace(frame, pose=pose), pair.stamp, pose, rotation)
        self._assembled += 1
        return CameraObservation(
            **vars(observation),
            header_stamp=pair.colour.image.header.stamp,
            axes_checked=axes_checked,
            number=self._assembled,
        )

    def detect(
        self,
        detector: Detector,
        observation: Observation,
        stopwatch: Stopwatch | None = None,
        *,
        settings: Settings | None = None,
        owlvit: bool | ScoredBoxes = True,
    ) -> Detections:
        """The objects in the workspace. `owlvit` is as in `Detector.detect_frame`.

        Give `settings` where another thread may replace them together with the detector.
        """
        settings, workspace = settings or self.settings, self.workspace
        found = self._follower.detect(
            detector,
            observation,
            camera_height=settings.camera_height,
            score_threshold=settings.score_threshold,
            classes=settings.classes,
            unknown_objects=settings.unknown_objects,
            owlvit=owlvit,
            stopwatch=stopwatch,
        )
        return workspace.filter(found) if workspace else found

    def track(
        self,
        observation: CameraObservation,
        found: Detections,
        repeated: frozenset[str] = frozenset(),
    ) -> Stamped:
        """The detections with track ids, in the optical frame. They are also queued for 3D.

        `repeated` names the classes whose boxes were carried from an earlier frame.
        """
        measured, found = found, self._follower.merge(observation, found)
        result = observation.stamped(found)
        if (flow := self._flow_of(observation)) is not None:
            flow.correct(observation.number, observation.frame, observation.stamp, found)
        self.health.count("frames dropped", max(0, observation.number - self._last_tracked - 1))
        self._last_tracked = observation.number
        self.health.tick("detections")
        self.health.count("frames published")
        readings = self._measure_depth(observation.frame)
        if found.ground is not None and readings:
            self._report_ground(found.ground, observation.camera_pose)
            if self._queue_3d(self._target_frame_queue, result, observation.axes_checked):
                self.health.tick("3D")
            if self._map_feed is not None:  # it has its own way to smooth boxes
                unsmoothed = replace(measured, ids=found.ids)
                self._map_feed.add(
                    observation, unsmoothed, self.settings, self._tf_deadline(), repeated
                )
        return result

    def carry(self, observation: CameraObservation) -> Stamped | None:
        """The latest tracks in this frame; None while there is no recent detection.

        Call it for every assembled frame, in order, and before that frame's `track`.
        """
        frame = observation.frame
        if (flow := self._flow_of(observation)) is None:
            self._flow = observation.sequence, FlowTracker(observation.number, frame)
            return None
        if (found := flow.advance(observation.number, frame, observation.stamp)) is None:
            return None
        result = observation.stamped(found)
        self.health.tick("tracks")
        if _valid_share(frame):
            self._queue_3d(self._carried_queue, result, observation.axes_checked)
        return result

    def stop_carrying(self) -> None:
        """Call this when frames go by without `carry`."""
        self._flow = None

    def carried_3d(self) -> list[Stamped]:
        """As `results_3d`, for the results of `carry`."""
        return self._carried_queue.pop_ready(self._clock())

    def results_3d(self) -> list[Stamped]:
        """Call this after `track`, and whenever TF arrives. Frames without depth give nothing."""
        return self._target_frame_queue.pop_ready(self._clock())

    def update_map(self) -> list[View]:
        """Call this as `results_3d`. It returns the views that were added."""
        return self._map_feed.flush(self._clock()) if self._map_feed else []

    def skip(self, pair: ImagePair) -> None:
        """Let a pair go by that nobody has asked for, so that it does not count as dropped."""
        self._last_number = max(self._last_number, pair.number)

    def why_no_result(self, since: float) -> str:
        """Cause and remedy, if no frame that arrived after this time has given a result."""
        now, monitor = self._clock(), self.receiver.monitor
        for problem in self.health.history():
            if problem.level >= logging.ERROR and problem.reported_at >= since:
                return problem.text
        if monitor.silent_for("rgb", now) >= now - since:
            return monitor.why_no_colour(now)
        return "frames arrive, but none was ready in time; raise request_timeout or max_rate"

    def report_failure(self, error: Exception) -> None:
        """Count and explain an exception that cost a frame."""
        if isinstance(error, InputError):
            self.health.count("frames refused")
            self._refused_in_a_row += 1
            all_refused = self._refused_in_a_row >= _REFUSALS_FOR_ERROR
            (self.health.fail if all_refused else self.health.warn)(f"frame refused: {error}")
            return
        import torch

        self.health.count("frames failed")
        remedy = "going on with the next frame"
        if isinstance(error, torch.cuda.OutOfMemoryError):
            torch.cuda.empty_cache()
            remedy = "free some GPU memory, or set device to cpu"
        self.health.fail(f"detection failed: {error!r}; {remedy}", error)

    def _add_depth(
        self, frame: Frame, pair: ImagePair, optical_frame: str
    ) -> tuple[Frame, ImagePair]:
        # The first pair may arrive just ahead of its CameraInfo and TF, so it is tried again.
        self._retry_until = min(self._retry_until, time.monotonic() + MAX_WAIT_S)
        while True:
            assert pair.depth is not None
            try:
                return with_depth(
                    frame,
                    pair.colour,
                    pair.depth,
                    self._calibration,
                    self.transforms,
                    self.settings.depth_baseline,
                    self.settings.depth_units_per_metre,
                    optical_frame,
                ), pair
            except InputError as error:
                if time.monotonic() > self._retry_until:
                    self.health.count("depth refused")
                    self.health.warn(f"depth refused, detecting from colour alone: {error}")
                    return frame, pair
            time.sleep(_RETRY_S)
            pair = self.receiver.with_latest_info(pair)

    def _optical_frame(self, frame: Frame) -> tuple[str, bool]:
        setting, resolver = self.settings.optical_frame, self.optical_frames
        while (needs_tf := resolver.needs_tf(frame.frame_id, setting)) and self._live:
            if time.monotonic() > self._started + _TF_DISCOVERY_S:
                break
            time.sleep(_RETRY_S)
        return resolver.resolve(frame, setting), bool(setting) or not needs_tf

    def _measure_depth(self, frame: Frame) -> bool:
        """Record the share of valid depth; false if there is none."""
        share = _valid_share(frame)
        if self.receiver.monitor.has_received("depth"):
            self.health.measure("valid depth (%)", 100 * share)
        if frame.depth is not None and not share:
            self.health.warn(
                f"no 3D output: {self.receiver.monitor.topics['depth']} has no readings; uncover "
                "the sensor, or move it beyond its minimum range"
            )
        return share > 0

    def _report_ground(self, ground: Ground, pose: CameraPose) -> None:
        given_height = "camera_height" if self.settings.camera_height else "TF (base_footprint)"
        self.health.set_state(
            "up source", _SOURCES.get(ground.up_source, f"TF ({pose.fixed_frame})")
        )
        self.health.set_state(
            "camera height source", _SOURCES.get(ground.height_source, given_height)
        )
        self.health.measure("camera height (m)", ground.camera_height)
        if ground.height_source == "assumed":
            self.health.note(
                "no floor is in view, so the camera's height is assumed; set camera_height, or "
                "publish base_footprint in TF"
            )

    def _tf_deadline(self) -> float:
        return self._clock() + (MAX_TF_DELAY_S if self._live else 0)

    def _flow_of(self, observation: Observation) -> FlowTracker | None:
        sequence, flow = self._flow or (None, None)
        return flow if sequence == observation.sequence else None

    def _queue_3d(self, queue: TargetFrameQueue, result: Stamped, axes_checked: bool) -> bool:
        """False if no object has a position: an empty array must mean that there are none."""
        if len(result.detections) and not np.isfinite(result.detections.positions).any():
            return False
        target = frame_name(self.settings.target_frame) or result.frame_id
        if axes_checked or target == result.frame_id:
            queue.add(result, target, self._tf_deadline())
        else:
            queue.report_missing(f"TF does not connect {result.frame_id} to {target}")
        return True


def _valid_share(frame: Frame) -> float:
    return 0.0 if frame.depth is None else float(np.mean(clean_depth(frame.depth[::4, ::4]) > 0))
