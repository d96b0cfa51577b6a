import re
from pathlib import Path

import pytest
import yaml

from rgbd_detector_ros.drawing.pictures import PICTURES
from rgbd_detector_ros.stream import presets
from rgbd_detector_ros.stream.settings import Settings

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("camera", presets.PRESETS)
def test_every_preset_is_valid_and_recognised_from_its_topics(camera):
    topics = dict(presets.remappings({"camera": camera}))
    assert Path(topics["rgb/camera_info"]) == Path(topics["rgb/image"]).with_name("camera_info")
    settings = Settings().changed(presets.parameters({"camera": camera}))
    assert settings.use_depth == ("depth/image" in topics)
    images = [topic for name, topic in topics.items() if name.endswith("image")]
    assert presets.recognise([*images, f"{images[0]}/compressed"]) == [{"camera": camera}]


def test_the_manual_lists_every_preset():
    section = (ROOT / "docs/launch.md").read_text().split("## Cameras\n")[1].split("\n## ")[0]
    assert re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE) == list(presets.PRESETS)


def test_the_d405_preset_takes_depth_in_millimetres_as_its_driver_sends_it():
    topics = ["/camera/camera/color/image_rect_raw", "/camera/camera/depth/image_rect_raw"]
    assert presets.recognise(topics) == [{"camera": "d405"}]
    assert presets.parameters({"camera": "d405"}) == {}


def test_a_colour_camera_that_is_given_a_depth_topic_uses_it():
    assert "use_depth" not in presets.parameters({"camera": "colour", "depth_topic": "/depth"})


def test_a_camera_without_a_preset_gets_its_topics_as_arguments():
    topics = ["/arm/infra1/image_raw", "/arm/color/image_raw/compressed", "/arm/depth/image_raw"]
    (arguments,) = presets.recognise([*topics, "/arm/aligned_depth_to_color/image_raw"])
    assert arguments["rgb_topic"] == "/arm/color/image_raw"
    assert arguments["depth_topic"] == "/arm/aligned_depth_to_color/image_raw"
    assert presets.recognise(["/web/image"]) == [{"camera": "colour", "rgb_topic": "/web/image"}]
    assert presets.recognise(topics[::2]) == []
    (arguments,) = presets.recognise(["/depth_cam/rgb/image", "/depth_cam/depth/image"])
    assert arguments["rgb_topic"] == "/depth_cam/rgb/image"


def test_the_example_parameter_file_is_valid(detector):
    example = yaml.safe_load((ROOT / "config/detector.yaml").read_text())["/**/rgbd_detector"]
    assert detector.class_mask(Settings().changed(example["ros__parameters"]).classes).sum() == 5


def test_the_rviz_layout_shows_the_pictures_markers_map_and_points():
    layout = yaml.safe_load((ROOT / "config/detector.rviz").read_text())
    displays = layout["Visualization Manager"]["Displays"]
    shown = {display["Topic"]["Value"] for display in displays if "Topic" in display}
    assert shown == {
        f"rgbd_detector/{name}" for name in (*PICTURES, "markers", "objects/markers", "points")
    }


def test_disparity_is_not_suggested_as_depth_or_as_colour():
    assert presets.recognise(["/head/disparity", "/head/image"]) == [
        {"camera": "colour", "rgb_topic": "/head/image"}
    ]
