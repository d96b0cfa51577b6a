"""The real node, in its own process, over real DDS."""

import copy
import signal
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
import pytest
import yaml
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo
from vision_msgs.msg import LabelInfo

from rgbd_detector_ros import Detector
from rgbd_detector_ros.drawing.pictures import PICTURES
from rgbd_detector_ros.frames.decoding import decode_colour, decode_depth
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.ros.bridge import image_message
from rgbd_detector_ros.ros.messages import read_detections
from rgbd_detector_ros.ros.outputs import LATCHED
from rgbd_detector_ros.ros.rig import camera_messages, start_rig
from rgbd_detector_ros.ros.settings import Settings


@pytest.fixture(scope="module")
def launch(tmp_path_factory, detector):
    @contextmanager
    def start(**parameters):
        path = tmp_path_factory.mktemp("node") / "log"
        with path.open("w") as log, start_rig({"device": "cpu", **parameters}, log) as rig:
            rig.log = path.read_text
            yield rig
        assert "Traceback" not in path.read_text()

    return start


@pytest.fixture(scope="module")
def rig(launch):
    with launch() as rig:
        rig.wait_for_node(120)
        yield rig


@pytest.fixture
def messages(sample):
    return camera_messages(*sample)


@pytest.fixture
def frame(messages, sample):
    """The sample as it arrives, with depth in whole millimetres."""
    return Frame(sample[0], decode_depth(messages[1]), sample[2])


def detect(rig, messages):
    """The detections of a frame sent once the node has settled on these messages."""
    for _ in range(2):
        start = rig.node.get_clock().now().to_msg()

        def answered(start=start):
            stamps = [each.header.stamp for each in rig.heard["detections"][-1:]]
            return any((each.sec, each.nanosec) > (start.sec, start.nanosec) for each in stamps)

        rig.play(messages, answered, rate=5)
    return read_detections(rig.heard["detections"][-1])


def call(rig, kind, name, **fields):
    client = rig.node.create_client(kind, f"rgbd_detector/{name}")
    rig.spin_until(client.service_is_ready)
    future = client.call_async(kind.Request(**fields))
    rig.spin_until(future.done)
    return future.result()


def set_parameter(rig, name, value):
    parameter = Parameter(name, value=value).to_parameter_msg()
    return call(rig, SetParameters, "set_parameters", parameters=[parameter]).results[0]


def assert_same(entries, expected):
    assert [each["class"] for each in entries] == expected.class_names
    np.testing.assert_allclose([each["score"] for each in entries], expected.scores, atol=1e-4)
    np.testing.assert_allclose([each["box"] for each in entries], expected.boxes, atol=0.01)
    positions = [each["position"] or [np.nan] * 3 for each in entries]
    np.testing.assert_allclose(positions, expected.positions, atol=1e-4)


def test_publishes_what_python_detects_under_the_colour_header(rig, messages, frame, detector):
    assert_same(detect(rig, messages), detector.detect(frame.rgb, frame.depth, frame.camera))
    header = rig.send(*messages)
    rig.spin_until(lambda: rig.heard["detections"][-1].header == header)
    assert all(each.header == header for each in rig.heard["detections"][-1].detections)


def test_bgr_and_float_depth_give_the_same(rig, messages, frame, detector):
    colour, depth, info = messages
    bgr = image_message(np.ascontiguousarray(frame.rgb[..., ::-1]), "bgr8", colour.header)
    metres = image_message(np.where(frame.depth > 0, frame.depth, np.nan), "32FC1", depth.header)
    assert_same(
        detect(rig, (bgr, metres, info)), detector.detect(frame.rgb, frame.depth, frame.camera)
    )


def test_pictures_are_those_that_python_draws(rig, messages, frame, detector):
    detect(rig, messages)
    for name in PICTURES:
        rig.listen(name)
    rig.play(messages, lambda: all(rig.heard[name] for name in PICTURES), rate=5)
    found = detector.detect(frame.rgb, frame.depth, frame.camera)
    for name, draw in PICTURES.items():
        message = rig.heard[name][-1]
        assert message.header.frame_id == messages[0].header.frame_id
        assert np.abs(decode_colour(message) - draw(frame, found).astype(int)).mean() < 0.1


def test_a_late_listener_gets_the_labels(rig, detector):
    rig.listen("label_info", LabelInfo, LATCHED)
    rig.spin_until(lambda: rig.heard["label_info"])
    assert (
        tuple(each.class_name for each in rig.heard["label_info"][0].class_map) == detector.classes
    )


def test_a_bad_frame_is_refused_once_and_the_next_is_processed(rig, messages):
    broken = copy.copy(messages[0])
    broken.data = broken.data[:1000]
    rig.play((broken, *messages[1:]), lambda: "rgb/image: 1000 bytes" in rig.log())
    assert detect(rig, messages)
    assert rig.log().count("1000 bytes") == 1


@pytest.mark.parametrize(
    ("fault", "line"),
    [
        ("absent", "remap depth/image"),
        ("8-bit", "'mono8' cannot be read"),
        ("unregistered", "not registered to colour"),
        ("uncalibrated", "or set camera_file"),
    ],
)
def test_colour_goes_on_when_depth_fails(rig, messages, sample, detector, fault, line):
    colour, depth, info = copy.deepcopy(messages)
    if fault == "absent":
        depth = None
    elif fault == "8-bit":
        depth.encoding = "mono8"
    elif fault == "unregistered":
        depth.header.frame_id = "depth_optical_frame"
    else:
        info = CameraInfo(width=info.width, height=info.height)
    assert_same(detect(rig, (colour, depth, info)), detector.detect(sample[0]))
    assert rig.heard["detections"][-1].detections[0].results[0].pose.covariance[0] == -1
    assert line in rig.log()
    assert detect(rig, messages)[0]["position"]


def test_a_burst_ends_with_its_newest_frame_and_skips_others(rig, messages):
    detect(rig, messages)
    before = len(rig.heard["detections"])
    newest = [rig.send(*messages) for _ in range(30)][-1]
    rig.spin_until(lambda: rig.heard["detections"][-1].header == newest)
    assert len(rig.heard["detections"]) - before < 30


def test_parameters_are_described_checked_and_applied(rig, messages):
    names = list(Settings.model_fields)
    described = call(rig, DescribeParameters, "describe_parameters", names=names).descriptors
    assert all(each.description for each in described)
    assert described[names.index("score_threshold")].floating_point_range[0].to_value == 1

    usual = detect(rig, messages)
    bad_thresholds = [("score_threshold", value) for value in (1.5, 2, True)]
    for name, value in [*bad_thresholds, ("model", "other"), ("classes", None)]:
        assert name in set_parameter(rig, name, value).reason
    assert "choose from aeroplane" in set_parameter(rig, "classes", ["unicorn"]).reason
    assert detect(rig, messages) == usual

    assert set_parameter(rig, "classes", ["Box", "night stand"]).successful
    assert detect(rig, messages) == [each for each in usual if each["class"] == "box"]
    assert set_parameter(rig, "score_threshold", 1).successful
    assert detect(rig, messages) == []
    assert set_parameter(rig, "classes", "").successful
    assert set_parameter(rig, "score_threshold", Settings().score_threshold).successful
    assert detect(rig, messages) == usual


def test_an_impossible_transition_is_refused_and_survived(rig, messages):
    again = Transition(id=Transition.TRANSITION_CONFIGURE)
    assert not call(rig, ChangeState, "change_state", transition=again).success
    assert detect(rig, messages)


def test_without_autostart_a_manager_drives_the_lifecycle(launch, messages):
    def change(transition):
        return call(rig, ChangeState, "change_state", transition=Transition(id=transition)).success

    with launch(autostart=False, model="missing") as rig:
        assert call(rig, GetState, "get_state").current_state.label == "unconfigured"
        assert not change(Transition.TRANSITION_CONFIGURE)
        assert set_parameter(rig, "model", "cmac").successful
        for _ in range(2):
            assert change(Transition.TRANSITION_CONFIGURE)
            assert change(Transition.TRANSITION_ACTIVATE)
            assert detect(rig, messages)
            assert change(Transition.TRANSITION_DEACTIVATE)
            rig.spin_until(lambda: rig.colour.get_subscription_count() == 0)
            assert change(Transition.TRANSITION_CLEANUP)


def test_a_best_effort_camera_that_starts_late_is_heard(launch, sample, tmp_path):
    rgb, depth, camera = sample
    small = rgb[::5, ::5].copy(), depth[::5, ::5], camera.resized(149, 100)
    colour, depth, _ = camera_messages(*small)
    (tmp_path / "camera.yaml").write_text(yaml.safe_dump(asdict(camera)))
    with launch(camera_file=str(tmp_path / "camera.yaml"), score_threshold=0) as rig:
        for publisher in (rig.colour, rig.depth):
            rig.node.destroy_publisher(publisher)
        rig.spin_until(lambda: "start the camera" in rig.log(), 120)
        rig.colour = rig.node.create_publisher(type(colour), "rgb/image", qos_profile_sensor_data)
        rig.depth = rig.node.create_publisher(type(depth), "depth/image", qos_profile_sensor_data)
        assert detect(rig, (colour, depth, None))[0]["position"]


def test_rja_subscribes_to_colour_alone_and_draws_its_attention(launch, messages, sample):
    found = Detector.load("rja", "cpu").detect(sample[0])
    with launch(model="rja") as rig:
        rig.wait_for_node(120, with_depth=False)
        assert_same(detect(rig, (messages[0], None, None)), found)
        rig.listen("attention")
        rig.play((messages[0], None, None), lambda: rig.heard["attention"], rate=5)
        drawn = PICTURES["attention"](Frame(sample[0]), found).astype(int)
        assert np.abs(decode_colour(rig.heard["attention"][-1]) - drawn).mean() < 0.1
        assert rig.depth.get_subscription_count() == rig.info.get_subscription_count() == 0
        assert "colour alone" not in rig.log()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_mid_stream_ends_it_cleanly(launch, messages, stop):
    with launch() as rig:
        rig.listen("overlay")
        rig.play(messages, lambda: rig.heard["overlay"], timeout=120)
        rig.process.send_signal(stop)
        assert rig.process.wait(30) == 0


@pytest.mark.parametrize(
    ("parameters", "line"),
    [({"model": "yolo"}, "choose cmac"), ({"score_threshold": 1.5}, "score_threshold is 1.5")],
)
def test_a_node_that_cannot_start_says_why_and_exits(launch, parameters, line):
    with launch(**parameters) as rig:
        assert rig.process.wait(60) == 1
        assert line in rig.log()
