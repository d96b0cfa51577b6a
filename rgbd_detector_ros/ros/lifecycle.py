"""The lifecycle node: `configure` loads the model, `activate` subscribes, and each is undone."""

from __future__ import annotations

import gc
import logging
from typing import Any, NamedTuple

import torch
from rcl_interfaces.msg import SetParametersResult
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_ros.ros.outputs import Outputs
from rgbd_detector_ros.ros.pipeline import Pipeline
from rgbd_detector_ros.ros.settings import LIVE, Settings, declare_settings

_log = logging.getLogger(__name__)


class _Configured(NamedTuple):
    detector: Detector
    calibration: Camera | None
    outputs: Outputs


class DetectorNode(LifecycleNode):
    def __init__(self, **options: Any) -> None:
        super().__init__("rgbd_detector", **options)
        self._configured: _Configured | None = None
        self._pipeline: Pipeline | None = None
        self.settings = declare_settings(self, self._parameter_overrides)
        self.add_on_set_parameters_callback(self._on_parameters)

    def start(self) -> bool:
        """Configure and activate; false if that failed."""
        success = TransitionCallbackReturn.SUCCESS
        return self.trigger_configure() == success and self.trigger_activate() == success

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        settings = self.settings
        try:
            calibration = Camera.load(settings.camera_file) if settings.camera_file else None
            options = settings.model_dump(include={"device", "engine", "precision", "threads"})
            detector = Detector.load(settings.model, **options)
            detector.class_mask(settings.classes)
        except Exception as error:  # rclpy would swallow it without a word
            _log.error("cannot configure: %s", error, exc_info=not isinstance(error, InputError))
            return TransitionCallbackReturn.FAILURE
        self._configured = _Configured(detector, calibration, Outputs(self))
        self._configured.outputs.publish_labels(detector.classes, settings.score_threshold)
        _log.info("loaded %s: %s", settings.model, detector.engine.name)
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._configured is not None
        self._pipeline = Pipeline(self, self.settings, *self._configured)
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._stop()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def destroy_node(self) -> None:
        self._release()
        super().destroy_node()

    def _LifecycleNodeMixin__change_state(self, transition: int) -> TransitionCallbackReturn:
        # rclpy lets a request that is invalid in the current state end the process.
        try:
            return super()._LifecycleNodeMixin__change_state(transition)
        except rclpy_implementation.RCLError:
            _log.warning(
                "transition %d is not possible now; a managed node needs autostart:=false",
                transition,
            )
            return TransitionCallbackReturn.FAILURE

    def _stop(self) -> None:
        if self._pipeline is not None:
            self._pipeline.close()
            self._pipeline = None

    def _release(self) -> None:
        self._stop()
        if self._configured is not None:
            self._configured.outputs.close()
            self._configured = None
            gc.collect()
            torch.cuda.empty_cache()

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            settings = self.settings.changed({each.name: each.value for each in parameters})
            if self._configured is not None:
                self._apply_while_configured(settings, self._configured)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)

    def _apply_while_configured(self, settings: Settings, configured: _Configured) -> None:
        for name in Settings.model_fields:
            if name not in LIVE and getattr(settings, name) != getattr(self.settings, name):
                raise InputError(f"{name} is in use; deactivate and clean up the node, then set it")
        configured.detector.class_mask(settings.classes)
        configured.outputs.publish_labels(configured.detector.classes, settings.score_threshold)
        if self._pipeline is not None:
            self._pipeline.settings = settings
