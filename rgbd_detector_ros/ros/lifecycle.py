"""The lifecycle node: `configure` loads the model, and `activate` subscribes to the cameras."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

from rcl_interfaces.msg import SetParametersResult
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_ros.inference.memory import free_memory
from rgbd_detector_ros.ros.bond import Bond
from rgbd_detector_ros.ros.camera_pipeline import CameraMemory, Search
from rgbd_detector_ros.ros.detect_service import DetectService
from rgbd_detector_ros.ros.inputs import load_calibration
from rgbd_detector_ros.ros.map_server import MapServer
from rgbd_detector_ros.ros.outputs import Outputs
from rgbd_detector_ros.ros.parameters import declare_settings, make_requests_atomic
from rgbd_detector_ros.ros.pipeline import Pipeline
from rgbd_detector_ros.ros.reporting import RosLogHandler
from rgbd_detector_ros.ros.topics import InputTopics
from rgbd_detector_ros.stream.loading import check_detector, load_workspace
from rgbd_detector_ros.stream.node_settings import NodeSettings
from rgbd_detector_ros.stream.settings import (
    DETECTOR_SETTINGS,
    INPUT_SETTINGS,
    SETTINGS,
    WORKSPACE_SETTINGS,
    Settings,
)

_log = logging.getLogger(__name__)
_package_log = logging.getLogger("rgbd_detector_ros")


class _Configured(NamedTuple):
    searches: dict[str, Search]
    calibrations: dict[str, Camera | None]
    outputs: Outputs
    map_server: MapServer

    @property
    def shared(self) -> Search:
        """For the detector and the labels, which all cameras have in common."""
        return next(iter(self.searches.values()))


class DetectorNode(LifecycleNode):
    def __init__(self, **options: Any) -> None:
        super().__init__("rgbd_detector", **options)
        self._log_handler = RosLogHandler(self)
        _package_log.addHandler(self._log_handler)
        _package_log.setLevel(logging.INFO)
        _package_log.propagate = False
        self._configured: _Configured | None = None
        self._preloaded: dict[tuple[Detector, tuple[str, ...]], Detector] = {}
        self._bond: Bond | None = None
        self._pipeline: Pipeline | None = None
        self.settings = declare_settings(self, self._parameter_overrides)
        self._memories = {name: CameraMemory() for name in self.settings.cameras}
        self._detect_service = DetectService(
            self, self.settings.cameras, lambda: self.settings.shared.request_timeout
        )
        self.add_on_set_parameters_callback(self._on_parameters)
        make_requests_atomic(self, lambda: self.settings, self._preloader)

    def start(self) -> bool:
        """Configure and activate; false if that failed."""
        success = TransitionCallbackReturn.SUCCESS
        return self.trigger_configure() == success and self.trigger_activate() == success

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        settings = self.settings
        try:
            calibrations = {name: self._calibration(settings, name) for name in settings.cameras}
            searches = _searches(_load(settings.shared), settings, {})
            map_server = MapServer(self, settings.shared.map_file)
        except Exception as error:  # rclpy would discard it without a message
            _log.error("cannot configure: %s", error, exc_info=not isinstance(error, InputError))
            return TransitionCallbackReturn.FAILURE
        outputs = Outputs(self, settings.cameras)
        self._configured = _Configured(searches, calibrations, outputs, map_server)
        outputs.publish_labels(self._configured.shared.labels, settings.shared.score_threshold)
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        try:
            self._start_pipeline(self.settings)
        except Exception as error:
            _log.exception("cannot activate: %s", error)
            return TransitionCallbackReturn.FAILURE
        if not self.settings.shared.autostart:
            self._bond = Bond(self)
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._deactivate()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def destroy_node(self) -> None:
        self._release()
        _package_log.removeHandler(self._log_handler)
        super().destroy_node()

    def _LifecycleNodeMixin__change_state(self, transition: int) -> TransitionCallbackReturn:
        # Before Kilted, a transition that is invalid in the current state ends the process.
        try:
            return super()._LifecycleNodeMixin__change_state(transition)
        except rclpy_implementation.RCLError:
            _log.warning(
                "transition %d is not possible now; a managed node needs autostart:=false",
                transition,
            )
            return TransitionCallbackReturn.FAILURE

    def _start_pipeline(self, settings: NodeSettings) -> None:
        assert self._configured is not None
        self._pipeline = Pipeline(
            self, settings, *self._configured, self._detect_service, self._memories
        )

    def _stop_pipeline(self) -> None:
        if self._pipeline is not None:
            self._pipeline.close()
            self._pipeline = None

    def _deactivate(self) -> None:
        self._stop_pipeline()
        if self._configured is not None:
            self._detect_service.deactivate()
            self._configured.map_server.save_changes()
            self._configured.map_server.publish()
        if self._bond is not None:
            self._bond.close()
            self._bond = None

    def _release(self) -> None:
        self._deactivate()
        if self._configured is not None:
            self._configured.outputs.close()
            self._configured.map_server.close()
            self._configured, self._preloaded = None, {}
            free_memory()

    def _preloader(self, values: Mapping[str, object]) -> Callable[[], None] | None:
        """The slow part of setting new prompts, which may download OWL-ViT and build its engine.

        It runs on another thread before the values are set, and changes nothing that is in use.
        """
        self._preloaded = preloaded = {}
        previous = self.settings.shared
        settings = previous.changed({name: values[name] for name in SETTINGS if name in values})
        changed = settings.differences(previous)
        if self._configured is None or "prompts" not in changed or changed & DETECTOR_SETTINGS:
            return None
        detector = self._configured.shared.detector

        def preload() -> None:
            preloaded[detector, settings.prompts] = detector.with_prompts(settings.prompts)

        return preload

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        names = self.settings.names()
        values = {
            change.name: change.value
            for change in parameters
            # A camera's own setting is declared without a value, just before it is first set.
            if change.name in names
            and (change.value is not None or self.has_parameter(change.name))
        }
        try:
            settings = self.settings.changed(values)
            if settings.cameras != self.settings.cameras:
                raise InputError("cameras cannot change while the node runs; restart it")
            if self._configured is not None:
                self._apply(settings, self._configured)
        except Exception as error:  # rclpy would let it end the process
            return SetParametersResult(successful=False, reason=str(error))
        previous, self.settings = self.settings, settings
        if settings.shared.differences(previous.shared) & DETECTOR_SETTINGS:
            free_memory()
        return SetParametersResult(successful=True)

    def _apply(self, settings: NodeSettings, old: _Configured) -> None:
        """Loading and checking come first, so that a failure leaves the node as it was."""
        previous, changed, resubscribe = self.settings, set(), False
        detector, (searches, calibrations, outputs, map_server) = old.shared.detector, old
        for name in settings.cameras:
            differences = settings.of(name).differences(previous.of(name))
            if "camera_file" in differences:
                calibrations = calibrations | {name: self._calibration(settings, name)}
            changed |= differences
            resubscribe |= settings.topics(name) != previous.topics(name)
        if changed & DETECTOR_SETTINGS:
            detector = _load(settings.shared)
        elif "prompts" in changed:
            prompts = settings.shared.prompts
            preloaded = self._preloaded.get((detector, prompts))
            detector = preloaded or detector.with_prompts(prompts)
        searches = _searches(detector, settings, searches)
        if "map_file" in changed:
            map_server.use_file(settings.shared.map_file)
            map_server.publish()

        self._configured = _Configured(searches, calibrations, outputs, map_server)
        outputs.publish_labels(self._configured.shared.labels, settings.shared.score_threshold)
        if "prompts" in changed and not changed & DETECTOR_SETTINGS:  # `load` has logged them
            _log.info("%s", detector.prompts or "no prompts: reporting the model's classes")
        if self._pipeline is None:
            return
        if resubscribe or changed & (DETECTOR_SETTINGS | INPUT_SETTINGS):
            self._stop_pipeline()
            self._start_pipeline(settings)
        else:
            self._pipeline.update(settings, searches)

    def _calibration(self, settings: NodeSettings, name: str) -> Camera | None:
        return load_calibration(InputTopics(self, name, settings.topics(name)), settings.of(name))


def _searches(
    detector: Detector, settings: NodeSettings, old: Mapping[str, Search]
) -> dict[str, Search]:
    """For each camera; InputError if its settings do not fit the detector or each other."""
    labels = detector.labels(any(settings.of(name).unknown_objects for name in settings.cameras))
    searches = {}
    for name in settings.cameras:
        own = settings.of(name)
        with blame(name) if name else nullcontext():
            check_detector(detector, own)
            same = name in old and not own.differences(old[name].settings) & WORKSPACE_SETTINGS
            workspace = old[name].workspace if same else load_workspace(own)
        searches[name] = Search(detector, own, workspace, labels)
    return searches


def _load(settings: Settings) -> Detector:
    detector = Detector.load(**settings.detector_options(), prompts=settings.prompts)
    _log.info("loaded %s: %s", settings.model, detector.engine.name)
    return detector
