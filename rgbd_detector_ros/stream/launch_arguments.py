"""What launch/detector.launch.py does with its arguments, testable without `launch_ros`.

`ros2 launch` runs on the system's Python, so this imports neither torch nor ROS.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from rgbd_detector_ros.errors import InputError, suggestion
from rgbd_detector_ros.stream import presets
from rgbd_detector_ros.stream.node_settings import CAMERA_SETTINGS, TOPIC_SETTINGS
from rgbd_detector_ros.stream.settings import SETTINGS

ARGUMENTS = {
    "camera": f"A preset: {', '.join(presets.PRESETS)}. Default: {presets.DEFAULT_CAMERA}.",
    **{
        argument: f"The topic for {topic}, in place of the preset's."
        for argument, topic in TOPIC_SETTINGS.items()
    },
    "rviz": "true also starts rviz.",
    "namespace": "The node's namespace.",
    "params_file": "A ROS parameter file; see config/detector.yaml.",
    "log_level": "debug, info, warn or error.",
    "use_sim_time": "true takes the time from /clock.",
    **{
        name: setting.description + (f" Default: {setting.default}." if setting.default else "")
        for name, setting in SETTINGS.items()
    },
}
"""Each launch argument's description. An empty value means that it was not given."""
_LAUNCH_FILE = "detector.launch.py"
_SHARED_BY_INCLUDES = ("use_sim_time", "log_level")
_READ_BY_LAUNCH = ("launch-prefix", "launch-prefix-filter", "sigterm_timeout", "sigkill_timeout")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False, "": False}


class _Taken(str):
    """A launch configuration's value that an earlier include of the launch file has used."""


def take_arguments(
    configurations: MutableMapping[str, Any], command_line: Sequence[str]
) -> dict[str, str]:
    """The arguments of this include of the launch file.

    `launch` leaves an include's arguments set, so the next include would inherit them. They cannot
    be removed, since the parent launch file may read them too. They are marked as taken instead,
    and setting one again replaces the mark. Those on the command line apply to every include.
    """
    arguments = {name: value for name, value in _assignments(command_line) if _is_ours(name)}
    for name in [*filter(_is_ours, configurations)]:
        value = configurations[name]
        if not isinstance(value, _Taken):
            arguments[name] = value
            if name not in _SHARED_BY_INCLUDES:
                configurations[name] = _Taken(value)
    return {name: value for name, value in arguments.items() if value}


def unknown_arguments(names: Iterable[str], command_line: Sequence[str]) -> list[str]:
    """A warning for each launch configuration that seems meant for this launch file, but is not.

    A parent launch file has arguments of its own, so under one only near misses are reported.
    """
    has_parent = not any(word.endswith(_LAUNCH_FILE) for word in command_line)
    typed = {} if has_parent else dict(_assignments(command_line))
    return [
        f"ignoring the unknown launch argument {name}; {suggestion(name, ARGUMENTS)}"
        for name in names
        if not (_is_ours(name) or name in _READ_BY_LAUNCH)
        and (name in typed or get_close_matches(name.lower(), ARGUMENTS, cutoff=0.87))
    ]


def detector_node(arguments: Mapping[str, str]) -> dict[str, Any]:
    """The keyword arguments of the detector's `launch_ros` Node.

    The parameter file overrides the preset, and launch arguments override both.
    """
    preset = [f"{name}:={value}" for name, value in presets.parameters(arguments).items()]
    given: dict[str, object] = {
        name: value for name, value in arguments.items() if name in SETTINGS or _is_of_camera(name)
    }
    return {
        "package": "rgbd_detector_ros",
        "executable": "detector_node",
        "name": "rgbd_detector",
        "namespace": arguments.get("namespace", ""),
        "remappings": presets.remappings(arguments),
        "parameters": [*_parameter_files(arguments), given | _sim_time(arguments)],
        "ros_arguments": [
            *("--log-level", arguments.get("log_level", "info")),
            *(word for assignment in preset for word in ("-p", assignment)),
        ],
        "output": "screen",
    }


def rviz_node(arguments: Mapping[str, str], layout: Path) -> dict[str, Any]:
    """The keyword arguments of rviz's `launch_ros` Node."""
    frame = arguments.get("target_frame") or presets.chosen_preset(arguments).frame
    return {
        "package": "rviz2",
        "executable": "rviz2",
        "namespace": arguments.get("namespace", ""),
        "arguments": ["--display-config", str(layout), "--fixed-frame", frame],
        "parameters": [_sim_time(arguments)],
    }


def nodes(arguments: Mapping[str, str], rviz_layout: Path) -> list[dict[str, Any]]:
    """The keyword arguments of each Node to start."""
    rviz = [rviz_node(arguments, rviz_layout)] if _boolean(arguments, "rviz") else []
    return [detector_node(arguments), *rviz]


def _is_ours(name: str) -> bool:
    return name in ARGUMENTS or _is_of_camera(name)


def _is_of_camera(name: str) -> bool:
    """As `front.rotation`. The node checks the camera's name, which a file may give."""
    return name.partition(".")[2] in CAMERA_SETTINGS


def _assignments(command_line: Sequence[str]) -> list[tuple[str, str]]:
    parts = (word.partition(":=") for word in command_line)
    return [(name, value) for name, separator, value in parts if separator]


def _parameter_files(arguments: Mapping[str, str]) -> list[str]:
    if "params_file" not in arguments:
        return []
    path = Path(arguments["params_file"]).expanduser()  # shells leave ~ alone after :=
    if not path.is_file():  # launch_ros would start the node without it
        raise InputError(f"params_file {path} does not exist; check the path")
    return [str(path)]


def _sim_time(arguments: Mapping[str, str]) -> dict[str, object]:
    given = "use_sim_time" in arguments
    return {"use_sim_time": _boolean(arguments, "use_sim_time")} if given else {}


def _boolean(arguments: Mapping[str, str], name: str) -> bool:
    text = arguments.get(name, "")
    if text.lower() not in _BOOLEANS:
        raise InputError(f"{name} is {text!r}; give true or false")
    return _BOOLEANS[text.lower()]
