"""The node's parameters, with their descriptions and ranges."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from pydantic.fields import FieldInfo
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from rgbd_detector_ros.defaults import MODEL, SCORE_THRESHOLD
from rgbd_detector_ros.errors import InputError

LIVE = ("score_threshold", "classes", "camera_height")
"""These take effect on the next frame. The others are read when the node is configured."""


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True)

    model: str = Field(MODEL, description="A shipped model's name, or the path of a weights file.")
    device: str = Field("auto", description="auto, cpu, cuda or cuda:N.")
    engine: str = Field("auto", description="auto, openvino (CPU only) or torch.")
    precision: str = Field("auto", description="auto, int8, bf16, fp16 or fp32.")
    threads: int = Field(0, ge=0, le=256, description="CPU threads for the network; 0 for all.")
    score_threshold: float = Field(
        SCORE_THRESHOLD, ge=0, le=1, description="The lowest score that is published."
    )
    # A list must hold something for ROS to know its type.
    classes: list[str] = Field([""], description="The classes to publish; empty for all.")
    camera_height: float = Field(
        0.0, ge=0, le=20, description="Metres above the floor; 0 to fit the floor in each frame."
    )
    camera_file: str = Field("", description="A calibration file to use in place of CameraInfo.")
    max_skew: float = Field(
        0.05, ge=0, le=1, description="The most seconds between the stamps of a pair."
    )
    autostart: bool = Field(True, description="Configure and activate on start.")

    @field_validator("classes", mode="before")
    @classmethod
    def _split_at_commas(cls, value: object) -> object:
        return value.split(",") if isinstance(value, str) else value

    @field_validator("threads", "score_threshold", "camera_height", "max_skew", mode="before")
    @classmethod
    def _refuse_booleans(cls, value: object) -> object:
        if isinstance(value, bool):
            raise ValueError("give a number")
        return value

    def changed(self, values: Mapping[str, Any]) -> Settings:
        """A checked copy. Names that are not ours, such as use_sim_time, are passed over."""
        try:
            return Settings.model_validate(self.model_dump() | dict(values))
        except ValidationError as error:
            problem = error.errors()[0]
            name = problem["loc"][0]
            raise InputError(f"{name} is {problem['input']!r}: {problem['msg'].lower()}") from error


def declare_settings(node: Node, overrides: Mapping[str, Parameter]) -> Settings:
    # `classes: []` arrives without a value.
    given = {name: each.value for name, each in overrides.items() if each.value is not None}
    settings = Settings().changed(given)
    for name, field in Settings.model_fields.items():
        node.declare_parameter(
            name, getattr(settings, name), _describe(field), ignore_override=True
        )
    return settings


def _describe(field: FieldInfo) -> ParameterDescriptor:
    # ROS would refuse `score_threshold:=1` for its type; Settings checks types instead.
    descriptor = ParameterDescriptor(description=field.description, dynamic_typing=True)
    if field.metadata:
        low, high = field.metadata[0].ge, field.metadata[1].le
        if field.annotation is int:
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
        else:
            limits = FloatingPointRange(from_value=float(low), to_value=float(high))
            descriptor.floating_point_range = [limits]
    return descriptor
