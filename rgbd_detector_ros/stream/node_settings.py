"""The node's settings, with those that single cameras have of their own, as `NAME.setting`.

`ros2 launch` reads it on the system's Python, so importing it needs the standard library alone.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from rgbd_detector_ros.errors import InputError, blame, suggestion
from rgbd_detector_ros.stream.settings import SETTINGS, SHARED_SETTINGS, Settings, declared

MAX_CAMERAS = 16
TOPIC_SETTINGS = {
    "rgb_topic": "rgb/image",
    "depth_topic": "depth/image",
    "camera_info_topic": "rgb/camera_info",
    "depth_camera_info_topic": "depth/camera_info",
}
"""Each setting or launch argument that names a topic, and the node's topic that it replaces."""
CAMERA_SETTINGS = (*TOPIC_SETTINGS, *(name for name in SETTINGS if name not in SHARED_SETTINGS))
_WORD = "[A-Za-z_][A-Za-z0-9_]*"


@dataclass(frozen=True)
class NodeSettings:
    shared: Settings = field(default_factory=Settings)
    own: Mapping[str, Any] = field(default_factory=dict)
    """The values of the `NAME.setting` that have been given."""

    @property
    def cameras(self) -> tuple[str, ...]:
        """Without `cameras` there is one, whose name is empty."""
        return self.shared.cameras or ("",)

    def names(self) -> list[str]:
        """Of all parameters that can be given."""
        own = (f"{camera}.{name}" for camera in self.shared.cameras for name in CAMERA_SETTINGS)
        return [*SETTINGS, *own]

    def of(self, camera: str) -> Settings:
        own = {name: self.own[key] for name in SETTINGS if (key := f"{camera}.{name}") in self.own}
        return replace(self.shared, **own)

    def topics(self, camera: str) -> dict[str, str]:
        """The topics that have been named, by the node's topics that they replace."""
        return {
            replaced: topic
            for name, replaced in TOPIC_SETTINGS.items()
            if (topic := self.own.get(f"{camera}.{name}"))
        }

    def changed(self, values: Mapping[str, object]) -> NodeSettings:
        """A copy with these values, which may be text. One bad name or value refuses them all."""
        shared = self.shared.changed({key: values[key] for key in values if "." not in key})
        _check_cameras(shared.cameras)
        settings, own = NodeSettings(shared), dict(self.own)
        for key in (key for key in values if "." in key):
            if key not in settings.names():
                raise InputError(f"there is no setting {key}; {settings.remedy(key)}")
            camera, _, name = key.partition(".")
            with blame(camera):
                own[key] = _parse(name, values[key])
        return NodeSettings(shared, own)

    def remedy(self, unknown: str) -> str:
        """For a parameter that does not exist."""
        camera, _, name = unknown.partition(".")
        if name in SHARED_SETTINGS:
            return f"all cameras share {name}, so set it without a camera's name"
        if name in CAMERA_SETTINGS:
            return f"add {camera} to cameras, which has {', '.join(self.shared.cameras) or 'none'}"
        if camera in self.shared.cameras:
            return suggestion(name, CAMERA_SETTINGS)
        return suggestion(unknown, [*SETTINGS, "use_sim_time"])


def _parse(name: str, value: object) -> object:
    if name not in TOPIC_SETTINGS:
        return declared(name).parse(value)
    if not isinstance(value, str) or not re.fullmatch(f"(/?{_WORD}(/{_WORD})*)?", value):
        raise InputError(f"{name} is {value!r}; give a topic's name, such as /camera/image_raw")
    return value


def _check_cameras(names: tuple[str, ...]) -> None:
    if len(names) > MAX_CAMERAS:
        raise InputError(f"cameras has {len(names)} names; give at most {MAX_CAMERAS}")
    for name in names:
        # ~/objects/markers is the map's.
        if not re.fullmatch(_WORD, name) or name == "objects" or names.count(name) > 1:
            raise InputError(
                f"cameras has {name!r}; give different names of ASCII letters, digits and "
                "underscores that start with no digit, other than objects"
            )
