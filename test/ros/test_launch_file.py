"""The launch file under ROS's own `launch`, where that is installed.

test/stream/test_launch_arguments.py tests its logic everywhere.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("ros2launch", reason="needs a ROS installation")

LAUNCH_FILE = Path(__file__).parents[2] / "launch/detector.launch.py"
ROS2_LAUNCH = """
import sys
from ros2launch.api import launch_a_launch_file
sys.exit(launch_a_launch_file(launch_file_path=sys.argv[1], launch_file_arguments=sys.argv[2:]))
"""
# Takes the place of detector_node, and saves the settings and the topic that it was given.
REPORTING_NODE = """
import dataclasses, json, pathlib, rclpy
from rgbd_detector_ros.ros.parameters import declare_settings

rclpy.init()
node = rclpy.create_node("unnamed")
report = dataclasses.asdict(declare_settings(node, node._parameter_overrides).shared)
report["use_sim_time"] = node.get_parameter("use_sim_time").value
report["topic"] = node.resolve_topic_name("rgb/image")
pathlib.Path(f"node{node.get_namespace().replace('/', '_')}.json").write_text(json.dumps(report))
"""
TWO_CAMERAS = f"""
<launch>
  <arg name="model" default="cmac-fast"/>
  <include file="{LAUNCH_FILE}">
    <arg name="namespace" value="front"/>
    <arg name="rgb_topic" value="/front/image"/>
    <arg name="model" value="rja"/>
    <arg name="threads" value="1"/>
  </include>
  <include file="{LAUNCH_FILE}">
    <arg name="namespace" value="rear"/>
    <arg name="camera" value="oak"/>
  </include>
  <arg name="params_file" default="nav2.yaml"/>
  <executable cmd="touch $(var params_file) $(var model)"/>
</launch>
"""


@pytest.fixture
def ros2_launch(tmp_path):
    """Returns the output, and each node's report by its namespace."""
    index = tmp_path / "share/ament_index/resource_index/packages"
    executable = tmp_path / "lib/rgbd_detector_ros/detector_node"
    for folder in (index, executable.parent, tmp_path / "share/rgbd_detector_ros"):
        folder.mkdir(parents=True)
    (index / "rgbd_detector_ros").touch()
    executable.write_text(f"#!{sys.executable}{REPORTING_NODE}")
    executable.chmod(0o755)
    environment = os.environ | {
        "AMENT_PREFIX_PATH": f"{tmp_path}:{os.environ.get('AMENT_PREFIX_PATH', sys.prefix)}",
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_LOCALHOST_ONLY": "1",
        "ROS_LOG_DIR": str(tmp_path),
    }

    def run(*words):
        process = subprocess.run(
            [sys.executable, "-c", ROS2_LAUNCH, *map(str, words)],
            cwd=tmp_path,
            env=environment,
            text=True,
            stdout=subprocess.PIPE,
            check=False,
        )
        assert process.returncode == 0, process.stdout
        reports = tmp_path.glob("node_*.json")
        return process.stdout, {path.stem[5:]: json.loads(path.read_text()) for path in reports}

    return run


@pytest.mark.parametrize(("namespace", "key"), [("", "rgbd_detector"), ("r1", "/**/rgbd_detector")])
def test_arguments_override_the_file_which_overrides_the_preset(
    ros2_launch, tmp_path, namespace, key
):
    parameters = {"model": "rja-fast", "threads": 2, "max_rate": 5, "use_sim_time": True}
    (tmp_path / "params.yaml").write_text(json.dumps({key: {"ros__parameters": parameters}}))
    output, reports = ros2_launch(
        LAUNCH_FILE,
        *("camera:=colour", "params_file:=params.yaml", "threads:=1", "camera_height:=1.2"),
        *("fixed_frame:=123", "classes:=chair, night stand", "score_treshold:=0.9"),
        *([f"namespace:={namespace}"] if namespace else []),
    )
    expected = parameters | {"threads": 1, "camera_height": 1.2, "fixed_frame": "123"}
    expected |= {"classes": ["chair", "night stand"], "use_depth": False, "topic": "/image_raw"}
    assert {name: reports[namespace][name] for name in expected} == expected
    assert "score_treshold; did you mean score_threshold?" in output


def test_two_includes_are_independent_and_leave_other_arguments_alone(ros2_launch, tmp_path):
    (tmp_path / "robot.launch.xml").write_text(TWO_CAMERAS)
    output, reports = ros2_launch("robot.launch.xml", "device:=cpu", "world:=depot")
    names = ("topic", "model", "threads", "device")
    assert [reports["front"][name] for name in names] == ["/front/image", "rja", 1, "cpu"]
    assert [reports["rear"][name] for name in names] == ["/oak/rgb/image_raw", "cmac", 0, "cpu"]
    assert (tmp_path / "nav2.yaml").exists()
    assert (tmp_path / "rja").exists()
    assert "unknown" not in output
