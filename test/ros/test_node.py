"""The real node, in its own process, over real DDS."""

import copy
import signal
from dataclasses import asdict, replace

import numpy as np
import pytest
import yaml
from lifecycle_msgs.srv import GetState
from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo

from rgbd_detector_ros import Detector
from rgbd_detector_ros.drawing.pictures import PICTURES
from rgbd_detector_ros.frames.decoding import decode_colour
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.ros.bridge import image_message
from rgbd_detector_ros.stream.settings import SETTINGS, Settings
from rgbd_detector_ros.testing.fake_camera import camera_messages


def with_ids(harness, found):
    return replace(found, ids=[int(item.id) for item in harness.heard["detections"][-1].detections])


def assert_same(entries, expected):
    assert [entry["class"] for entry in entries] == expected.class_names
    np.testing.assert_allclose([entry["score"] for entry in entries], expected.scores, atol=1e-4)
    np.testing.assert_allclose([entry["box"] for entry in entries], expected.boxes, atol=0.01)
    positions = [entry["position"] or [np.nan] * 3 for entry in entries]
    np.testing.assert_allclose(positions, expected.positions, atol=1e-4)


def test_detections_match_python_and_have_the_colour_header(harness, messages, frame, detector):
    assert_same(harness.detect(messages), detector.detect(frame.rgb, frame.depth, frame.camera))
    header = harness.send(*messages)
    harness.spin_until(lambda: harness.heard["detections"][-1].header == header)
    assert all(item.header == header for item in harness.heard["detections"][-1].detections)


def test_bgr_and_float_depth_give_the_same_detections(harness, messages, frame, detector):
    colour, depth, info = messages
    bgr = image_message(np.ascontiguousarray(frame.rgb[..., ::-1]), "bgr8", colour.header)
    metres = image_message(np.where(frame.depth > 0, frame.depth, np.nan), "32FC1", depth.header)
    assert_same(
        harness.detect((bgr, metres, info)), detector.detect(frame.rgb, frame.depth, frame.camera)
    )


def test_pictures_match_those_drawn_in_python(harness, messages, frame, detector):
    harness.detect(messages)
    for name in PICTURES:
        harness.listen(name)
    harness.play(messages, lambda: all(harness.heard[name] for name in PICTURES), rate=5)
    found = with_ids(harness, detector.detect(frame.rgb, frame.depth, frame.camera))
    for name, draw in PICTURES.items():
        message = harness.heard[name][-1]
        assert message.header.frame_id == messages[0].header.frame_id
        assert np.abs(decode_colour(message) - draw(frame, found).astype(int)).mean() < 0.1


def test_label_info_is_latched(harness, detector):
    harness.listen("label_info")
    harness.spin_until(lambda: harness.heard["label_info"])
    assert (
        tuple(label.class_name for label in harness.heard["label_info"][0].class_map)
        == detector.classes
    )


def test_a_bad_frame_is_refused_once_and_the_next_is_processed(harness, messages):
    broken = copy.copy(messages[0])
    broken.data = broken.data[:1000]
    harness.play((broken, *messages[1:]), lambda: "rgb/image: 1000 bytes" in harness.log())
    assert harness.detect(messages)
    assert harness.log().count("1000 bytes") == 1


@pytest.mark.parametrize(
    ("fault", "line"),
    [
        ("absent", "remap depth/image"),
        ("8-bit", "'mono8' holds no distances"),
        ("unregistered", "not registered to colour"),
        ("uncalibrated", "or set camera_file"),
    ],
)
def test_colour_goes_on_when_depth_fails(harness, messages, sample, detector, fault, line):
    colour, depth, info = copy.deepcopy(messages)
    if fault == "absent":
        depth = None
    elif fault == "8-bit":
        depth.encoding = "mono8"
    elif fault == "unregistered":
        depth.header.frame_id = "depth_optical_frame"
    else:
        info = CameraInfo(width=info.width, height=info.height)
    assert_same(harness.detect((colour, depth, info)), detector.detect(sample[0]))
    assert harness.heard["detections"][-1].detections[0].results[0].pose.covariance[0] == -1
    harness.play((colour, depth, info), lambda: line in harness.log(), rate=5)
    assert harness.detect(messages)[0]["position"]


def test_a_burst_ends_with_its_newest_frame_and_skips_others(harness, messages):
    harness.detect(messages)
    before = len(harness.heard["detections"])
    newest = [harness.send(*messages) for _ in range(30)][-1]
    harness.spin_until(lambda: harness.heard["detections"][-1].header == newest)
    assert len(harness.heard["detections"]) - before < 30


def test_parameters_are_described_checked_and_applied(harness, messages):
    names = list(SETTINGS)
    described = harness.call(DescribeParameters, "describe_parameters", names=names).descriptors
    assert all(descriptor.description for descriptor in described)
    assert described[names.index("score_threshold")].floating_point_range[0].to_value == 1

    usual = harness.detect(messages)
    bad_thresholds = [("score_threshold", value) for value in (1.5, 2, True)]
    for name, value in [*bad_thresholds, ("model", "other"), ("classes", None)]:
        assert name in harness.set(name, value).reason
    assert "choose from 182 classes" in harness.set("classes", ["unicorn"]).reason
    assert harness.detect(messages) == usual

    assert harness.set("classes", ["Box", "night stand"]).successful
    assert {entry["class"] for entry in harness.detect(messages)} <= {"box"}
    assert harness.set("classes", ["Motorcycle", "night stand"]).successful
    assert harness.detect(messages) == [entry for entry in usual if entry["class"] == "motorbike"]
    assert harness.set("score_threshold", 1).successful
    assert harness.detect(messages) == []
    assert harness.set("classes", "").successful
    assert harness.set("score_threshold", Settings().score_threshold).successful
    assert harness.detect(messages) == usual


def test_an_impossible_transition_is_refused_and_survived(harness, messages):
    assert not harness.transition("configure")
    assert harness.detect(messages)


def test_without_autostart_a_manager_drives_the_lifecycle(start_detector, messages):
    with start_detector(autostart=False, model="missing") as harness:
        assert harness.call(GetState, "get_state").current_state.label == "unconfigured"
        assert not harness.transition("configure")
        assert harness.set("model", "cmac").successful
        for _ in range(2):
            assert harness.transition("configure")
            assert harness.transition("activate")
            assert harness.detect(messages)
            assert harness.transition("deactivate")
            harness.spin_until(lambda: harness.colour.get_subscription_count() == 0)
            assert harness.transition("cleanup")


def test_a_best_effort_camera_that_starts_late_is_received(start_detector, sample, tmp_path):
    rgb, depth, camera = sample
    small = rgb[::5, ::5].copy(), depth[::5, ::5], camera.resized(149, 100)
    colour, depth, _ = camera_messages(*small)
    (tmp_path / "camera.yaml").write_text(yaml.safe_dump(asdict(camera)))
    with start_detector(camera_file=str(tmp_path / "camera.yaml"), score_threshold=0) as harness:
        for publisher in (harness.colour, harness.depth):
            harness.node.destroy_publisher(publisher)
        harness.spin_until(lambda: "start the camera" in harness.log(), 120)
        harness.colour = harness.node.create_publisher(
            type(colour), "rgb/image", qos_profile_sensor_data
        )
        harness.depth = harness.node.create_publisher(
            type(depth), "depth/image", qos_profile_sensor_data
        )
        assert harness.detect((colour, depth, None))[0]["position"]


def test_rja_gives_positions_once_the_camera_sends_depth(start_detector, messages, frame):
    rja, colour = Detector.load("rja-fast", "cpu"), (messages[0], None, None)
    with start_detector(model="rja-fast") as harness:
        harness.wait_for_node(120)
        found = rja.detect(frame.rgb)
        assert_same(harness.detect(colour), found)
        harness.listen("attention")
        harness.play(colour, lambda: harness.heard["attention"], rate=5)
        drawn = PICTURES["attention"](Frame(frame.rgb), with_ids(harness, found)).astype(int)
        assert np.abs(decode_colour(harness.heard["attention"][-1]) - drawn).mean() < 0.1
        assert "WARN" not in harness.log()

        expected = rja.detect(frame.rgb, frame.depth, frame.camera)
        assert np.isfinite(expected.positions).any()
        assert_same(harness.detect(messages), expected)
        assert harness.set("use_depth", False).successful
        harness.spin_until(lambda: harness.depth.get_subscription_count() == 0)
        assert_same(harness.detect(messages), found)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_mid_stream_ends_it_cleanly(start_detector, messages, stop):
    with start_detector() as harness:
        harness.listen("overlay")
        harness.play(messages, lambda: harness.heard["overlay"], timeout=120)
        harness.process.send_signal(stop)
        assert harness.process.wait(30) == 0


@pytest.mark.parametrize(
    ("parameters", "line"),
    [({"model": "yolo"}, "choose cmac"), ({"score_threshold": 1.5}, "score_threshold is 1.5")],
)
def test_a_node_that_cannot_start_logs_the_cause_and_exits(start_detector, parameters, line):
    with start_detector(**parameters) as harness:
        assert harness.process.wait(60) == 1
        assert line in harness.log()
