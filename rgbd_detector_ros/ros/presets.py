"""What launch/detector.launch.py does with its arguments.

`ros2 launch` runs on the system's Python, so this imports neither torch nor ROS.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import yaml

from rgbd_detector_ros.errors import InputError

TOPIC_ARGUMENTS = {
    "rgb_topic": "rgb/image",
    "depth_topic": "depth/image",
    "camera_info_topic": "rgb/camera_info",
}
PARAMETER_ARGUMENTS = ("model", "device", "score_threshold", "classes", "use_sim_time")


def camera_names(config: Path) -> list[str]:
    return sorted(path.stem for path in (config / "cameras").glob("*.yaml"))


def remappings(config: Path, arguments: Mapping[str, str]) -> list[tuple[str, str]]:
    """The topics of the chosen camera, but for those that are named outright."""
    camera = arguments["camera"]
    if camera not in camera_names(config):
        raise InputError(f"no camera {camera!r}; choose from {', '.join(camera_names(config))}")
    preset = yaml.safe_load((config / "cameras" / f"{camera}.yaml").read_bytes())
    return [(name, arguments.get(key) or preset[key]) for key, name in TOPIC_ARGUMENTS.items()]


def parameters(arguments: Mapping[str, str]) -> list[str | dict[str, object]]:
    """The parameter file if there is one, then the arguments that were given, which win."""
    given = {
        name: yaml.safe_load(arguments[name]) for name in PARAMETER_ARGUMENTS if arguments.get(name)
    }
    file = arguments.get("params_file")
    if file and not Path(file).is_file():
        raise InputError(f"params_file {file} does not exist; check the path")
    return [file, given] if file else [given]
