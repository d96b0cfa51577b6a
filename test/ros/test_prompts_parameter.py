"""`prompts` and the workspace over real DDS, with OWL-ViT itself answering `wheel`."""

import json
from itertools import pairwise

import numpy as np
import pytest
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter
from rclpy.time import Time
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from rgbd_detector_ros.messages.points import POINT
from rgbd_detector_ros.ros.outputs import LATCHED
from rgbd_detector_ros.testing.fake_camera import OPTICAL_FRAME, camera_messages
from rgbd_detector_ros.tracking.tracker import MAX_AGE_S

BOTH = {"motorcycle", "wheel"}


@pytest.fixture(scope="module")
def node(start_detector, sample, link):
    with start_detector(prompts="motorcycle", request_timeout=100) as harness:
        for topic in ("label_info", "segmentation", "points", "objects", "detections_3d"):
            harness.listen(topic)
        level = link("map", OPTICAL_FRAME, (0, 0, 1), np.array([-1, 1, -1]) * 2 * np.pi / 27**0.5)
        publisher = harness.node.create_publisher(TFMessage, "/tf_static", LATCHED)
        publisher.publish(TFMessage(transforms=[level]))
        harness.wait_for_node()
        messages = camera_messages(*sample)
        harness.node.create_timer(0.5, lambda: harness.send(*messages))
        yield harness


def names(message):
    return [detection.results[0].hypothesis.class_id for detection in message.detections]


def wait_for(node, expected, topic="detections"):
    def arrived():
        return any(set(names(message)) == expected for message in node.heard[topic][-1:])

    node.spin_until(arrived, timeout=120)


def wait_for_labels(node, *expected):
    def listed():
        return [[(c.class_id, c.class_name) for c in m.class_map] for m in node.heard["label_info"]]

    node.spin_until(lambda: listed() == [[*enumerate(expected)]])


def test_detections_go_on_while_owlvit_loads(node):
    wait_for(node, {"motorcycle"})
    wait_for_labels(node, "motorcycle")
    client = node.node.create_client(SetParameters, "rgbd_detector/set_parameters")
    node.spin_until(client.service_is_ready)
    change = Parameter("prompts", value="wheel,motorcycle").to_parameter_msg()
    call = client.call_async(SetParameters.Request(parameters=[change]))
    asked = node.node.get_clock().now().nanoseconds
    node.spin_until(call.done, timeout=600)
    assert call.result().results[0].successful
    assert Time.from_msg(node.heard["detections"][-1].header.stamp).nanoseconds > asked


def test_owlvits_objects_are_in_every_message_with_ids_masks_points_and_the_map(node):
    assert node.set("prompts", "wheel,motorcycle").successful
    wait_for_labels(node, "wheel", "motorcycle")
    wait_for(node, BOTH)
    first = len(node.heard["detections"]) - 1
    wait_for(node, BOTH, "detections_3d")
    node.spin_until(lambda: any("wheel" in names(m) for m in node.heard["objects"]), timeout=120)
    node.spin_until(lambda: len(node.heard["detections"]) > first + 5)
    messages = node.heard["detections"][first:]
    stamps = [Time.from_msg(message.header.stamp).nanoseconds for message in messages]
    assert stamps == sorted(set(stamps))
    wheels = [
        {d.id for d, name in zip(m.detections, names(m), strict=True) if name == "wheel"}
        for m in messages
    ]
    assert all(wheels)
    # On a starved computer, frames may be further apart than any track lives.
    for gap, (before, after) in zip(np.diff(stamps) / 1e9, pairwise(wheels), strict=True):
        assert after == before or gap > MAX_AGE_S
    assert {0, 1, 255} == set(node.heard["segmentation"][-1].data)
    assert {0, 1} == set(np.frombuffer(node.heard["points"][-1].data, POINT)["label"])


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("prompts", "drill,?!", "is not a word"),
        ("prompts", 3, "prompts is 3"),
        ("prompts", "chair", "no class motorcycle, wheel among the prompts"),
        ("ignore_mask", "/missing.png", "no such file"),
    ],
)
def test_a_refused_value_keeps_the_old_prompts(node, name, value, cause):
    assert node.set("prompts", "wheel,motorcycle").successful
    assert node.set("classes", "wheel,motorcycle").successful
    assert cause in node.set(name, value).reason
    assert node.set("classes", "").successful
    (kept,) = node.call(GetParameters, "get_parameters", names=["prompts"]).values
    assert kept.string_value == "wheel,motorcycle"
    wait_for_labels(node, "wheel", "motorcycle")


@pytest.mark.parametrize("on_request", [True, False])
def test_a_request_is_answered_with_both_ways(node, on_request):
    assert node.set("prompts", "wheel,motorcycle").successful
    assert node.set("on_request", on_request).successful
    objects = json.loads(node.call(Trigger, "detect").message)["objects"]
    assert {entry["class"] for entry in objects if entry["position"]} == BOTH


def test_unknown_objects_get_the_last_id_and_the_depth_range_applies(node):
    assert node.set("prompts", "motorcycle").successful
    assert node.set("unknown_objects", True).successful
    wait_for_labels(node, "motorcycle", "object")
    node.spin_until(lambda: "motorcycle" in names(node.heard["detections"][-1]))
    assert node.set("max_depth", 0.5).successful
    assert "min_depth the smaller" in node.set("min_depth", 1).reason
    wait_for(node, set())
