import threading
from pathlib import Path

import pytest
import rclpy
import yaml
from sensor_msgs.msg import CameraInfo, Image, RegionOfInterest
from std_msgs.msg import Header

from rgbd_detector_ros import Camera, InputError
from rgbd_detector_ros.drawing.pictures import PICTURES
from rgbd_detector_ros.ros import presets
from rgbd_detector_ros.ros.inputs import camera_from_info
from rgbd_detector_ros.ros.outputs import Outputs
from rgbd_detector_ros.ros.rig import private_node
from rgbd_detector_ros.ros.settings import Settings
from rgbd_detector_ros.ros.worker import NewestOnlyWorker

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "config"


def test_the_worker_skips_to_the_newest_job_and_survives_a_failure(caplog):
    started, release, finished = threading.Event(), threading.Event(), threading.Event()
    skipped = []

    def slow_then_failing():
        started.set()
        release.wait(10)
        raise RuntimeError("out of memory")

    worker = NewestOnlyWorker("test")
    worker.submit(slow_then_failing)
    assert started.wait(10)
    worker.submit(lambda: skipped.append(True))
    worker.submit(finished.set)
    release.set()
    assert finished.wait(10)
    worker.stop()
    assert not skipped
    assert "out of memory" in caplog.text


def test_intrinsics_follow_rectification_and_the_region_of_interest():
    k, p = [400.0, 0, 320, 0, 400, 240, 0, 0, 1], [300.0, 0, 320, 0, 0, 300, 240, 0, 0, 0, 1, 0]
    info = CameraInfo(width=640, height=480, k=[*map(float, k)], p=[*map(float, p)])
    assert camera_from_info(info, "/director/image_raw") == Camera(640, 480, 400, 400, 320, 240)
    info.roi = RegionOfInterest(x_offset=300, y_offset=40, width=320, height=240)
    assert camera_from_info(info, "/camera/image_rect_color") == Camera(320, 240, 300, 300, 20, 200)


def test_only_pictures_with_a_subscriber_are_drawn(monkeypatch):
    drawn = set()
    for name in PICTURES:
        monkeypatch.setitem(PICTURES, name, lambda *_, name=name: drawn.add(name))
    with private_node("painter") as node:
        outputs = Outputs(node)
        outputs.publish_pictures(None, None, Header())
        assert not drawn
        node.create_subscription(Image, "~/attention", lambda _: None, 1)
        executor = rclpy.executors.SingleThreadedExecutor(context=node.context)
        for _ in range(10):
            rclpy.spin_once(node, executor=executor, timeout_sec=0.05)
            outputs.publish_pictures(None, None, Header())
    assert drawn == {"attention"}


@pytest.mark.parametrize("camera", presets.camera_names(CONFIG))
def test_every_preset_keeps_camera_info_beside_its_image(camera):
    topics = dict(presets.remappings(CONFIG, {"camera": camera}))
    assert Path(topics["rgb/camera_info"]) == Path(topics["rgb/image"]).with_name("camera_info")
    assert topics["depth/image"].startswith("/")


def test_launch_arguments_win_over_the_preset_and_the_file():
    arguments = {"camera": "realsense", "rgb_topic": "/left/image", "depth_topic": "", "model": ""}
    topics = dict(presets.remappings(CONFIG, arguments))
    assert topics["rgb/image"] == "/left/image"
    assert "aligned_depth_to_color" in topics["depth/image"]
    file = str(CONFIG / "detector.yaml")
    arguments |= {"params_file": file, "score_threshold": "0.5", "classes": "[bed, sofa]"}
    assert presets.parameters(arguments) == [
        file,
        {"score_threshold": 0.5, "classes": ["bed", "sofa"]},
    ]
    with pytest.raises(InputError, match="does not exist"):
        presets.parameters({"params_file": "gone.yaml"})


def test_the_example_parameters_and_the_rviz_layout_name_what_exists(detector):
    example = yaml.safe_load((CONFIG / "detector.yaml").read_text())["/**/rgbd_detector"]
    assert example["ros__parameters"].keys() <= Settings.model_fields.keys()
    assert detector.class_mask(Settings().changed(example["ros__parameters"]).classes).sum() == 5
    displays = yaml.safe_load((CONFIG / "detector.rviz").read_text())["Visualization Manager"][
        "Displays"
    ]
    assert [each["Topic"]["Value"] for each in displays] == [
        f"rgbd_detector/{name}" for name in PICTURES
    ]


def test_the_manual_lists_every_parameter():
    manual = (ROOT / "docs/node.md").read_text()
    assert [name for name in Settings.model_fields if f"| `{name}` |" not in manual] == []


def test_the_launch_file_loads():
    pytest.importorskip("launch_ros", reason="needs a ROS installation")
    from launch.launch_description_sources import get_launch_description_from_python_launch_file

    description = get_launch_description_from_python_launch_file(
        str(ROOT / "launch/detector.launch.py")
    )
    assert {"camera", "rviz", "model"} <= {each.name for each in description.get_launch_arguments()}
