"""The camera presets of config/cameras.yaml, and which of them fit a list of topics.

`ros2 launch` runs on the system's Python, so this imports neither torch nor ROS.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rgbd_detector_ros.errors import InputError, suggestion
from rgbd_detector_ros.frames.topic_names import (
    camera_info_beside,
    depth_for,
    is_infrared,
    is_other_measurement,
    raw_topic,
)
from rgbd_detector_ros.stream.node_settings import TOPIC_SETTINGS
from rgbd_detector_ros.yaml_files import read_yaml

DEFAULT_CAMERA = "realsense"
_CAMERA_NAMESPACE = re.compile(r"^/\w*cam\w*(?=/)")  # /depth_cam/rgb/image is not depth
_DEPTH_WORDS = re.compile("depth|stereo/image")


@dataclass(frozen=True)
class Preset:
    driver: str
    rgb_topic: str
    frame: str
    depth_topic: str = ""
    parameters: dict[str, object] = field(default_factory=dict)


PRESETS = {
    name: Preset(**fields)
    for name, fields in read_yaml(Path(__file__).with_name("cameras.yaml")).items()
}


def chosen_preset(arguments: Mapping[str, str]) -> Preset:
    name = arguments.get("camera") or DEFAULT_CAMERA
    if name not in PRESETS:
        raise InputError(f"there is no camera preset {name!r}; {suggestion(name, PRESETS)}")
    return PRESETS[name]


def remappings(arguments: Mapping[str, str]) -> list[tuple[str, str]]:
    """The preset's topics, except where a launch argument names another."""
    preset = chosen_preset(arguments)
    rgb = arguments.get("rgb_topic") or preset.rgb_topic
    depth = arguments.get("depth_topic") or preset.depth_topic
    defaults = (rgb, depth, camera_info_beside(rgb), depth and camera_info_beside(depth))
    return [
        (name, topic)
        for (argument, name), default in zip(TOPIC_SETTINGS.items(), defaults, strict=True)
        if (topic := arguments.get(argument) or default)
    ]


def parameters(arguments: Mapping[str, str]) -> dict[str, object]:
    """The node parameters that the preset needs."""
    preset = chosen_preset(arguments)
    values = dict(preset.parameters)
    if not (preset.depth_topic or arguments.get("depth_topic")):
        values["use_depth"] = False
    namespace = arguments.get("namespace", "").strip("/")
    if namespace and "optical_frame" in values:  # all namespaces share one set of TF frames
        values["optical_frame"] = f"{namespace}/{values['optical_frame']}"
    return values


def recognise(image_topics: Collection[str]) -> list[dict[str, str]]:
    """Launch arguments for each preset whose topics exist, or else for the likeliest camera."""
    topics = sorted({*map(raw_topic, image_topics)})
    fitting = [
        {"camera": name}
        for name, preset in PRESETS.items()
        if {preset.rgb_topic, preset.depth_topic} - {""} <= set(topics)
    ]
    topics = [topic for topic in topics if not is_other_measurement(topic)]
    depths = [topic for topic in topics if _DEPTH_WORDS.search(_CAMERA_NAMESPACE.sub("", topic))]
    colours = [topic for topic in topics if topic not in depths and not is_infrared(topic)]
    if fitting or not colours:
        return fitting
    rgb = max(colours, key=lambda topic: bool(re.search("colou?r|rgb", topic)))
    if depth := depth_for(rgb, depths):
        return [{"camera": DEFAULT_CAMERA, "rgb_topic": rgb, "depth_topic": depth}]
    return [{"camera": "colour", "rgb_topic": rgb}]
