"""`cameras`, over real DDS."""

import copy
import json

import pytest
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import GetParameters, ListParameters
from std_srvs.srv import Trigger

from rgbd_detector_ros.testing.fake_camera import camera_messages


@pytest.fixture(scope="module")
def rig(start_detector, sample):
    """Two running cameras, and one that sends broken images."""
    parameters = {
        "cameras": ["front", "rear", "broken"],
        "rear.rgb_topic": "back/rgb/image",
        "rear.depth_topic": "back/depth/image",
        "rear.score_threshold": 1,
        "side.rotation": 90,
    }
    with start_detector(model="cmac-fast", score_threshold=0.2, **parameters) as harness:
        front, rear, back, broken = map(harness.named, ("front", "rear", "back", "broken"))
        messages = camera_messages(*sample)
        colour = copy.deepcopy(messages[0])
        colour.encoding = "unheard-of"
        for camera in (front, back, broken):
            camera.wait_for_node()

        def send():
            front.send(*messages), back.send(*messages), broken.send(colour, *messages[1:])

        harness.node.create_timer(0.2, send)
        yield harness, front, rear


def test_each_camera_has_its_own_topics_settings_and_diagnostics(rig):
    harness, front, rear = rig
    statuses = {}

    def on_diagnostics(message):
        statuses[message.status[0].name.partition("/rgbd_detector")[2]] = message.status[0].message

    harness.node.create_subscription(DiagnosticArray, "/diagnostics", on_diagnostics, 10)
    harness.listen("front/points")
    harness.spin_until(lambda: "frame refused" in statuses.get("/broken: detection", ""))
    harness.spin_until(lambda: all(len(c.heard["detections"]) > 2 for c in (front, rear)))
    harness.spin_until(lambda: harness.heard["front/points"])
    assert front.heard["detections"][-1].detections
    assert not rear.heard["detections"][-1].detections
    assert not harness.heard["detections"]
    assert "frame refused" not in statuses["/front: detection"]
    assert "broken: frame refused" in harness.log()
    assert "unknown parameter side.rotation; add side to cameras" in harness.log()
    assert harness.log().count("loaded cmac-fast") == 1


def test_a_request_asks_one_camera_or_all(rig):
    harness = rig[0]
    assert harness.set("request_timeout", 60).successful
    assert json.loads(harness.call(Trigger, "front/detect").message)["objects"]
    assert harness.set("request_timeout", 1).successful
    response = harness.call(Trigger, "broken/detect")
    assert not response.success
    assert response.message.startswith("broken: no detection within 1 s")
    assert harness.set("broken.rgb_topic", "front/rgb/image").successful
    assert harness.set("request_timeout", 60).successful
    answers = json.loads(harness.call(Trigger, "detect").message)["cameras"]
    assert [bool(answer["objects"]) for answer in answers.values()] == [True, False, True]


def test_a_cameras_own_setting_can_be_added_while_the_node_runs(rig):
    harness, front, _ = rig
    assert "front: rotation is 45" in harness.set("front.rotation", 45).reason
    assert "all cameras share model" in harness.set("front.model", "rja").reason
    assert "no class unheard_of" in harness.set("front.classes", "unheard of").reason
    assert "restart" in harness.set("cameras", ["front"]).reason
    assert "front.rotation" not in harness.call(ListParameters, "list_parameters").result.names
    assert harness.set("front.score_threshold", 1.0).successful
    values = harness.call(GetParameters, "get_parameters", names=["front.score_threshold"]).values
    assert values[0].double_value == 1
    harness.spin_until(lambda: not front.heard["detections"][-1].detections)
