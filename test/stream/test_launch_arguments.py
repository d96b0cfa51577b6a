import re
import subprocess
import sys
from pathlib import Path

import pytest

from rgbd_detector_ros import InputError
from rgbd_detector_ros.stream.launch_arguments import (
    ARGUMENTS,
    detector_node,
    nodes,
    take_arguments,
    unknown_arguments,
)
from rgbd_detector_ros.stream.settings import SETTINGS, Settings

ROOT = Path(__file__).parents[2]
LAYOUT = Path("layout.rviz")
DIRECT = ["ros2", "launch", "rgbd_detector_ros", "detector.launch.py"]
THROUGH_A_PARENT = ["ros2", "launch", "robot", "bringup.launch.py"]


def test_without_arguments_one_node_takes_a_realsense_and_no_parameter_is_overridden():
    (node,) = nodes(take_arguments(dict.fromkeys(ARGUMENTS, ""), []), LAYOUT)
    assert node["parameters"] == [{}]
    assert node["ros_arguments"] == ["--log-level", "info"]
    assert dict(node["remappings"]) == {
        "rgb/image": "/camera/camera/color/image_raw",
        "depth/image": "/camera/camera/depth/image_rect_raw",
        "rgb/camera_info": "/camera/camera/color/camera_info",
        "depth/camera_info": "/camera/camera/depth/camera_info",
    }


@pytest.mark.parametrize("name", SETTINGS)
def test_every_parameter_is_a_launch_argument(name):
    assert detector_node(take_arguments({name: "1"}, []))["parameters"] == [{name: "1"}]


def test_arguments_typed_as_text_become_the_right_settings():
    typed = {"fixed_frame": "map", "threads": "1", "camera_height": "1.2", "autostart": "false"}
    (given,) = detector_node(typed | {"classes": "['bed', night stand]"})["parameters"]
    assert Settings().changed(given) == Settings(
        fixed_frame="map",
        threads=1,
        camera_height=1.2,
        autostart=False,
        classes=("bed", "night stand"),
    )


def test_the_preset_comes_first_then_the_file_then_the_arguments(monkeypatch):
    monkeypatch.setenv("HOME", str(ROOT))
    arguments = {"camera": "gazebo", "namespace": "/r1", "params_file": "~/config/detector.yaml"}
    node = detector_node(arguments | {"threads": "4", "use_sim_time": "True"})
    assert node["ros_arguments"][2:] == ["-p", "optical_frame:=r1/rgbd_camera_optical"]
    file = str(ROOT / "config/detector.yaml")
    assert node["parameters"] == [file, {"threads": "4", "use_sim_time": True}]


def test_a_named_topic_replaces_the_presets_and_brings_its_camera_info():
    topics = dict(detector_node({"rgb_topic": "/left/image/compressed"})["remappings"])
    assert topics["rgb/image"] == "/left/image/compressed"
    assert topics["rgb/camera_info"] == "/left/camera_info"
    assert topics["depth/image"] == "/camera/camera/depth/image_rect_raw"


@pytest.mark.parametrize(
    ("target", "frame"), [({}, "camera_base"), ({"target_frame": "map"}, "map")]
)
def test_rviz_starts_in_the_frame_of_the_output(target, frame):
    _, rviz = nodes({"camera": "azure_kinect", "rviz": "true", **target}, LAYOUT)
    assert rviz["arguments"] == ["--display-config", "layout.rviz", "--fixed-frame", frame]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"camera": "realsence"}, "did you mean realsense"),
        ({"params_file": "gone.yaml"}, "gone.yaml does not exist"),
        ({"use_sim_time": "ture"}, "use_sim_time is 'ture'; give true or false"),
        ({"rviz": "maybe"}, "rviz is 'maybe'; give true or false"),
    ],
)
def test_a_bad_value_stops_the_launch(arguments, message):
    with pytest.raises(InputError, match=message):
        nodes(arguments, LAYOUT)


def test_a_second_include_inherits_nothing_from_the_first():
    first = {"namespace": "left", "camera": "zed", "model": "rja", "rgb_topic": "/left/image"}
    configurations = {**first, "use_sim_time": "true"}
    assert take_arguments(configurations, []) == {**first, "use_sim_time": "true"}
    assert configurations == {**first, "use_sim_time": "true"}  # the parent can still read them

    second = {"namespace": "right", "camera": "zed"}
    configurations |= second
    assert take_arguments(configurations, []) == {**second, "use_sim_time": "true"}


def test_the_command_line_applies_to_each_include_that_does_not_override_it():
    configurations, command_line = {"device": "cuda:1"}, ["device:=cpu", "world:=depot"]
    assert take_arguments(configurations, command_line) == {"device": "cuda:1"}
    assert take_arguments(configurations, command_line) == {"device": "cpu"}


@pytest.mark.parametrize("command", [DIRECT, THROUGH_A_PARENT])
@pytest.mark.parametrize(
    ("typo", "name"), [("score_treshold", "score_threshold"), ("Model", "model")]
)
def test_a_mistyped_argument_gets_the_nearest_name(command, typo, name):
    assert unknown_arguments([typo, "camera"], [*command, f"{typo}:=1"]) == [
        f"ignoring the unknown launch argument {typo}; did you mean {name}?"
    ]


def test_a_parents_own_arguments_are_not_reported():
    names = ["world", "use_rviz", "camera_name", "camera_model", "launch-prefix"]
    typed = [f"{name}:=1" for name in names]
    assert unknown_arguments(names, [*THROUGH_A_PARENT, *typed]) == []
    assert len(unknown_arguments(names, [*DIRECT, *typed])) == 4


def test_the_manual_lists_every_argument_that_is_not_a_parameter():
    page = (ROOT / "docs/launch.md").read_text()
    section = page.split("## Launch arguments\n")[1].split("\n#")[0]
    cells = "".join(re.findall(r"^\| (`.+?) \|", section, re.MULTILINE))
    assert set(re.findall("`(.+?)`", cells)) == ARGUMENTS.keys() - SETTINGS.keys()


def test_launching_needs_nothing_from_the_virtual_environment():
    """`ros2 launch` runs on the system's Python, which has only PyYAML."""
    code = """
import sys
sys.modules.update(dict.fromkeys(["torch", "pydantic", "numpy", "cv2", "rclpy"]))
from rgbd_detector_ros.stream.launch_arguments import nodes
nodes({"camera": "colour", "threads": "2", "rviz": "true"}, "layout.rviz")
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_cameras_own_settings_reach_the_node():
    given = {"cameras": "front,rear", "front.rgb_topic": "/front/image", "rear.rotation": "180"}
    command_line = [*DIRECT, *(f"{name}:={value}" for name, value in given.items())]
    assert detector_node(take_arguments(dict(given), command_line))["parameters"] == [given]
    assert unknown_arguments(given, command_line) == []
    assert unknown_arguments(["rear.rotaton"], [*DIRECT, "rear.rotaton:=90"])
