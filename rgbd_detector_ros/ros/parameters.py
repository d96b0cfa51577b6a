"""The settings as ROS parameters."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rcl_interfaces.srv import SetParameters, SetParametersAtomically
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from rclpy.parameter import Parameter

from rgbd_detector_ros.ros.background import Background
from rgbd_detector_ros.stream.node_settings import NodeSettings
from rgbd_detector_ros.stream.parameter_files import unmatched_sections
from rgbd_detector_ros.stream.settings import SETTINGS, Setting

_TOPIC = Setting("topic", "", "One of the camera's topics.", None, ())
_Current = Callable[[], NodeSettings]
_Preloader = Callable[[Mapping[str, object]], Callable[[], None] | None]
_Request: TypeAlias = "SetParameters.Request | SetParametersAtomically.Request"

_log = logging.getLogger(__name__)


def declare_settings(node: Node, overrides: Mapping[str, Parameter]) -> NodeSettings:
    """Declare a parameter for each setting, and return the values that the node started with.

    A camera's own setting is a parameter only once it is given, since it has no default.
    """
    # `classes: []` arrives without a value.
    values = {name: given.value for name, given in overrides.items() if given.value is not None}
    settings = NodeSettings().changed({name: values[name] for name in SETTINGS if name in values})
    names = settings.names()
    # Unknown names are not refused: a `/**` section may hold parameters for other nodes.
    for name in sorted(overrides.keys() - set(names)):
        if not node.has_parameter(name):
            _log.warning("ignoring the unknown parameter %s; %s", name, settings.remedy(name))
    for warning in unmatched_sections(sys.argv, node.get_fully_qualified_name()):
        _log.warning("%s", warning)

    settings = settings.changed({name: values[name] for name in names if name in values})
    shared = {name: getattr(settings.shared, name) for name in SETTINGS}
    for name, value in {**shared, **settings.own}.items():
        if isinstance(value, tuple):
            value = list(value) or [""]  # ROS cannot tell the type of an empty list
        _declare(node, name, value)
    return settings


def make_requests_atomic(node: Node, settings: _Current, preloader: _Preloader) -> None:
    """Make `set_parameters` apply all of a request or none. rclpy applies what it can.

    `preloader` returns any slow work that a request's values need first. That runs in the
    background, so the node goes on meanwhile, and later requests wait their turn.
    """
    background, group = Background(node), MutuallyExclusiveCallbackGroup()

    async def apply(request: _Request) -> SetParametersResult:
        try:
            changes = map(Parameter.from_parameter_msg, request.parameters)
            if preload := preloader({change.name: change.value for change in changes}):
                await background.run(preload)
        except Exception as error:  # rclpy would let it end the process
            return SetParametersResult(successful=False, reason=str(error))
        return _set_all(node, settings(), request)

    async def on_set(request: _Request, response: Any) -> Any:
        response.results = [await apply(request)] * len(request.parameters)
        return response

    async def on_set_atomically(request: _Request, response: Any) -> Any:
        response.result = await apply(request)
        return response

    callbacks = {SetParameters: on_set, SetParametersAtomically: on_set_atomically}
    for service in node.services:
        if service.srv_type in callbacks:
            service.callback, service.callback_group = callbacks[service.srv_type], group
            group.add_entity(service)


def _set_all(node: Node, settings: NodeSettings, request: _Request) -> SetParametersResult:
    changes, names = [], settings.names()
    for parameter in map(Parameter.from_parameter_msg, request.parameters):
        name = parameter.name
        if name not in names and not node.has_parameter(name):
            reason = f"there is no parameter {name}; {settings.remedy(name)}"
            return SetParametersResult(successful=False, reason=reason)
        # The output of `ros2 param dump` repeats rclpy's read-only parameters, and must load.
        if name in names or parameter.value != node.get_parameter(name).value:
            changes.append(parameter)
    if not changes:
        return SetParametersResult(successful=True)
    new = {change.name for change in changes if not node.has_parameter(change.name)}
    for name in new:
        _declare(node, name, None)
    result = node.set_parameters_atomically(changes)
    for name in () if result.successful else new:
        node.undeclare_parameter(name)
    return result


def _declare(node: Node, name: str, value: object) -> None:
    setting = SETTINGS.get(name.rpartition(".")[2], _TOPIC)
    node.declare_parameter(name, value, _describe(setting), ignore_override=True)


def _describe(setting: Setting) -> ParameterDescriptor:
    # With static typing ROS would refuse `score_threshold:=1`. Settings checks the types instead.
    descriptor = ParameterDescriptor(description=setting.description, dynamic_typing=True)
    if setting.limits:
        low, high = setting.limits
        if isinstance(setting.default, int):
            limits = IntegerRange(from_value=int(low), to_value=int(high), step=1)
            descriptor.integer_range = [limits]
        else:
            limits = FloatingPointRange(from_value=float(low), to_value=float(high))
            descriptor.floating_point_range = [limits]
    return descriptor
