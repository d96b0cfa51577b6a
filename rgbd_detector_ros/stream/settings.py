"""The one declaration of each setting.

The node's parameters, the launch arguments and the command options are derived from it.
`ros2 launch` reads it on the system's Python, so importing it needs the standard library alone.
"""

from __future__ import annotations

import os
import string
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, NamedTuple

from rgbd_detector_ros.defaults import MAX_SKEW_S, MODEL, SCORE_THRESHOLD
from rgbd_detector_ros.errors import InputError, suggestion

DETECTOR_SETTINGS = frozenset({"model", "device", "engine", "precision", "threads"})
"""The arguments of `Detector.load`. Changing one loads the model again."""
INPUT_SETTINGS = frozenset(
    {"camera_file", "use_depth", "max_skew", "depth_time_offset", "image_transport"}
)
"""Changing one of these subscribes again. All other settings are read for each frame."""
WORKSPACE_SETTINGS = frozenset({"ignore_mask", "min_depth", "max_depth"})
"""The arguments of `Workspace.load`."""
_WHOLE_NODE = frozenset({"cameras", "request_timeout", "map_file", "publish_tf", "autostart"})
NODE_SETTINGS = _WHOLE_NODE | {"image_transport", "on_request"}
"""These mean nothing for a bag. Every other setting is an option of `detect`."""
SHARED_SETTINGS = _WHOLE_NODE | DETECTOR_SETTINGS | {"prompts"}
"""These hold for all cameras. Each camera may have its own value of every other setting."""
_PATHS = ("model", "camera_file", "ignore_mask", "map_file")


def _setting(
    default: object,
    description: str,
    limits: tuple[float, float] | None = None,
    choices: tuple[object, ...] = (),
) -> Any:
    return field(
        default=default, metadata={"description": description, "limits": limits, "choices": choices}
    )


@dataclass(frozen=True)
class Settings:
    """Make one from a user's values with `Settings().changed(values)`, which checks them."""

    score_threshold: float = _setting(SCORE_THRESHOLD, "The lowest score to report.", (0, 1))
    classes: tuple[str, ...] = _setting(
        (), "The classes to report, separated by commas; empty for the model's default ones."
    )
    prompts: tuple[str, ...] = _setting(
        (), 'What to look for, in any English words, with commas: "red mug,drill".'
    )
    unknown_objects: bool = _setting(
        False, "true also reports things without a class on a floor or a table, as object."
    )
    ignore_mask: str = _setting("", "An image that is white where no object is to be reported.")
    min_depth: float = _setting(0.0, "Objects nearer than so many metres are left out.", (0, 1000))
    max_depth: float = _setting(
        0.0, "Objects farther than so many metres are left out; 0 for no limit.", (0, 1000)
    )
    max_rate: float = _setting(
        0.0, "The most frames to detect in per second; 0 for no limit.", (0, 1000)
    )
    target_frame: str = _setting("", "The TF frame of 3D output; empty for the camera's.")
    fixed_frame: str = _setting(
        "", "A TF frame whose z is up; empty to look for odom and the like; none to use no frame."
    )
    optical_frame: str = _setting(
        "", "The camera's optical frame, if the images are stamped with another; empty to detect."
    )
    rotation: int | str = _setting(
        "auto",
        "The clockwise rotation that makes the image upright: 0, 90, 180 or 270; auto follows TF.",
        choices=("auto", 0, 90, 180, 270),
    )
    camera_height: float = _setting(
        0.0, "Metres above the floor; 0 to take it from TF or from depth.", (0, 20)
    )
    camera_file: str = _setting("", "A calibration file to use in place of the colour CameraInfo.")
    use_depth: bool = _setting(True, "true or false: whether to use depth, which gives positions.")
    depth_units_per_metre: float = _setting(
        0.0, "The scale of 16-bit depth, such as 10000 for 0.1 mm; 0 for millimetres.", (0, 1e6)
    )
    max_skew: float = _setting(
        MAX_SKEW_S, "The most seconds between the stamps of a colour and a depth image.", (0, 1)
    )
    depth_time_offset: float = _setting(
        0.0, "Seconds added to the depth stamps before pairing.", (-1e10, 1e10)
    )
    depth_baseline: float = _setting(
        0.0, "Without TF: how many metres the depth camera is right of the colour camera.", (-1, 1)
    )
    image_transport: str = _setting(
        "raw",
        "raw or compressed: which topics to prefer where both are published.",
        choices=("raw", "compressed"),
    )
    cameras: tuple[str, ...] = _setting(
        (), "The names of several cameras that share the model, separated by commas."
    )
    on_request: bool = _setting(False, "true detects only when the service ~/detect is called.")
    request_timeout: float = _setting(5.0, "The seconds after which ~/detect fails.", (0.1, 600))
    map_file: str = _setting("", "A JSON file that keeps the object map between runs.")
    publish_tf: bool = _setting(False, "true gives each object of the map a TF frame.")
    model: str = _setting(MODEL, "A shipped model's name, or the path of a weights file.")
    device: str = _setting("auto", "auto, cpu, cuda or cuda:N.")
    engine: str = _setting("auto", "auto, openvino (CPU only), torch or onnxruntime.")
    precision: str = _setting("auto", "auto, int8, bf16, fp16 or fp32.")
    threads: int = _setting(0, "CPU threads for the network; 0 for all.", (0, 256))
    autostart: bool = _setting(True, "Configure and activate the node on start.")

    def changed(self, values: Mapping[str, object]) -> Settings:
        """A copy with these values, which may be text. One bad name or value refuses them all."""
        values = {name: value for name, value in values.items() if name != "use_sim_time"}
        return replace(self, **{name: declared(name).parse(values[name]) for name in values})

    def differences(self, other: Settings) -> set[str]:
        return {name for name in SETTINGS if getattr(self, name) != getattr(other, name)}

    def detector_options(self) -> dict[str, Any]:
        """The keyword arguments for `Detector.load`."""
        return {name: getattr(self, name) for name in DETECTOR_SETTINGS}


class Setting(NamedTuple):
    name: str
    default: Any
    """Its type is the setting's type."""
    description: str
    limits: tuple[float, float] | None
    choices: tuple[object, ...]

    def parse(self, value: object) -> Any:
        """The value in the setting's type; InputError if it is not allowed."""
        from pydantic import Field, TypeAdapter, ValidationError

        if self.choices:
            return self._choice(value)
        value_type: Any = type(self.default)
        if isinstance(value, bool) and value_type is not bool:
            raise InputError(f"{self.name} is {value}; give a value other than true or false")
        if value_type is tuple:
            value_type, value = tuple[str, ...], _split_names(value)
        elif self.limits:
            value_type = Annotated[value_type, Field(ge=self.limits[0], le=self.limits[1])]
        try:
            parsed = TypeAdapter(value_type).validate_python(value)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].lower()
            raise InputError(f"{self.name} is {value!r}; the {reason}") from error
        if self.name == "depth_units_per_metre" and 0 < parsed < 1:
            raise InputError(
                f"{self.name} is {parsed:g}, which looks like metres per unit; give {1 / parsed:g}"
            )
        # Shells do not expand a ~ that follows ":=".
        return os.path.expanduser(parsed) if self.name in _PATHS else parsed

    def _choice(self, value: object) -> object:
        for choice in self.choices:
            if str(value).strip().lower().removesuffix(".0") == str(choice):
                return choice
        listed = ", ".join(map(str, sorted(self.choices, key=lambda choice: choice == "auto")))
        raise InputError(f"{self.name} is {value!r}; choose {listed}")


SETTINGS = {
    entry.name: Setting(entry.name, entry.default, **entry.metadata) for entry in fields(Settings)
}


def declared(name: str) -> Setting:
    """The setting of this name; InputError, with the nearest right name, if there is none."""
    if name not in SETTINGS:
        raise InputError(f"there is no setting {name}; {suggestion(name, SETTINGS)}")
    return SETTINGS[name]


def _split_names(value: object) -> object:
    """Accept `a,b`, `['a', 'b']` as text, and lists of either."""
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        return value
    # Only at a name's ends, since a prompt may have an apostrophe.
    names = (name.strip(string.whitespace + "[]'\"") for name in ",".join(texts).split(","))
    return tuple(filter(None, names))
