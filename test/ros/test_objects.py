"""The object map, `~/points`, `~/detect` and the examples, with one node over real DDS."""

import json
import math
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from rclpy.time import Time
from scipy.spatial.transform import Rotation
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from rgbd_detector_ros.mapping.files import load_map
from rgbd_detector_ros.messages.points import POINT
from rgbd_detector_ros.ros.outputs import LATCHED
from rgbd_detector_ros.testing.fake_camera import OPTICAL_FRAME, camera_messages

EXAMPLES = Path(__file__).parents[2] / "examples"
ROBOT = (3, 4, 0)


@pytest.fixture(scope="module")
def map_file(tmp_path_factory):
    return tmp_path_factory.mktemp("map") / "objects.json"


@pytest.fixture(scope="module")
def node(start_detector, map_file, link):
    parameters = {"on_request": True, "request_timeout": 60, "publish_tf": True}
    with start_detector(
        model="cmac-fast", score_threshold=0.2, map_file=str(map_file), **parameters
    ) as harness:
        topics = ("objects", "objects/markers", "points", "tracks", "detections_3d", "label_info")
        for topic in topics:
            harness.listen(topic)
        mount = Rotation.from_euler("y", 0.2) * Rotation.from_quat([-0.5, 0.5, -0.5, 0.5])
        links = [
            link("map", "odom", ROBOT),
            link("odom", "base_link"),
            link("base_link", OPTICAL_FRAME, (0, 0, 1), mount.as_rotvec()),
        ]
        publisher = harness.node.create_publisher(TFMessage, "tf_static", LATCHED)
        publisher.publish(TFMessage(transforms=links))
        harness.wait_for_node()
        points = harness.node.resolve_topic_name("rgbd_detector/points")
        harness.spin_until(lambda: harness.node.count_publishers(points))
        yield harness


def request(node, messages):
    """Call `~/detect` while the camera runs, and wait for that frame's detections."""
    timer = node.node.create_timer(0.2, lambda: node.send(*messages))
    try:
        response = node.call(Trigger, "detect")
    finally:
        node.node.destroy_timer(timer)
    assert response.success, response.message
    answer = json.loads(response.message)
    stamp = Time(seconds=answer["stamp"]["sec"], nanoseconds=answer["stamp"]["nanosec"]).to_msg()
    node.spin_until(lambda: any(m.header.stamp == stamp for m in node.heard["detections"]))
    return answer, stamp


def newest(node, topic, condition):
    node.spin_until(lambda: node.heard[topic] and condition(node.heard[topic][-1]))
    return node.heard[topic][-1]


def mapped(node, messages):
    request(node, messages)
    return newest(node, "objects", lambda message: message.detections)


def xyz(vector):
    return np.array([vector.x, vector.y, vector.z])


def run_example(node, messages, script, name, topic):
    """What the stand-in for Nav2 or MoveIt receives."""
    received = []
    subscription = node.node.create_subscription(PoseStamped, topic, received.append, 1)
    command = [sys.executable, EXAMPLES / script, name, "--timeout", "60"]
    command += ["--ros-args", "-r", f"__ns:={node.node.get_namespace()}"]
    with subprocess.Popen(command) as process:
        node.play(messages, lambda: process.poll() is not None, rate=5, timeout=120)
    assert process.returncode == 0
    node.spin_until(lambda: received)
    node.node.destroy_subscription(subscription)
    return received[0]


def test_nothing_is_detected_until_asked_and_then_once_in_a_later_frame(node, messages):
    node.play(messages, lambda: node.heard["label_info"])
    values = {}
    while not values.get("colour rate (Hz)"):
        level, values = node.diagnose(messages, "waiting for a request")
    assert (level, values["frames published"], node.heard["detections"]) == (0, 0, [])
    asked = node.node.get_clock().now().nanoseconds
    answer, stamp = request(node, messages)
    assert Time.from_msg(stamp).nanoseconds > asked
    detections = newest(node, "tracks", lambda message: message.header.stamp == stamp).detections
    assert answer["frame"] == OPTICAL_FRAME
    assert [(str(item["id"]), item["class"]) for item in answer["objects"]] == [
        (item.id, item.results[0].hypothesis.class_id) for item in detections
    ]
    newest(node, "detections_3d", lambda message: message.header.stamp == stamp)
    node.diagnose(messages, "waiting for a request")
    assert len(node.heard["detections"]) == 1


def test_a_request_without_images_fails_with_the_cause(node):
    assert node.set("request_timeout", 0.5).successful
    response = node.call(Trigger, "detect")
    assert node.set("request_timeout", 60).successful
    assert not response.success
    assert response.message.startswith("no detection within 0.5 s: nothing ")
    assert "rgb/image" in response.message


def test_points_belong_to_the_detections_of_their_stamp(node, messages):
    answer, stamp = request(node, messages)
    cloud = newest(node, "points", lambda message: message.header.stamp == stamp)
    assert [field.name for field in cloud.fields] == ["x", "y", "z", "rgb", "label", "instance"]
    points, first = np.frombuffer(cloud.data, POINT), answer["objects"][0]
    assert (cloud.header.frame_id, cloud.width) == (OPTICAL_FRAME, len(points))
    own = points[points["instance"] == 1]
    assert [own[axis].mean() for axis in "xyz"] == pytest.approx(first["position"], abs=0.15)
    names = {entry.class_id: entry.class_name for entry in node.heard["label_info"][-1].class_map}
    assert {names[label] for label in own["label"]} == {first["class"]}


def test_the_map_is_published_in_map_with_markers_and_frames(node, messages):
    frames = {}

    def on_tf(message):
        frames.update({link.child_frame_id: link for link in message.transforms})

    subscription = node.node.create_subscription(TFMessage, "tf", on_tf, 10)
    objects = mapped(node, messages)
    first = objects.detections[0]
    assert objects.header.frame_id == "map"
    assert 1 < xyz(first.bbox.center.position)[0] - ROBOT[0] < 6
    count = len(objects.detections)
    markers = newest(node, "objects/markers", lambda m: len(m.markers) == 1 + 2 * count).markers
    assert markers[2].text == f"{first.results[0].hypothesis.class_id}#{first.id}"
    name = f"{node.node.get_namespace()[1:]}/object_{first.id}"
    node.spin_until(lambda: name in frames)
    node.node.destroy_subscription(subscription)
    assert frames[name].header.frame_id == "map"
    position = xyz(frames[name].transform.translation)
    assert position == pytest.approx(xyz(first.bbox.center.position), abs=0.1)


def test_the_navigation_example_stops_in_front_of_the_nearest_object(node, messages):
    objects = mapped(node, messages).detections
    name = objects[0].results[0].hypothesis.class_id
    goal = run_example(node, messages, "go_to_nearest.py", name, "goal_pose")
    boxes = [
        o.bbox
        for o in node.heard["objects"][-1].detections
        if o.results[0].hypothesis.class_id == name
    ]
    box = min(boxes, key=lambda box: np.hypot(*(xyz(box.center.position) - ROBOT)[:2]))
    to_box = (xyz(box.center.position) - xyz(goal.pose.position))[:2]
    from_robot = (xyz(box.center.position) - ROBOT)[:2]
    yaw = 2 * math.atan2(goal.pose.orientation.z, goal.pose.orientation.w)
    assert (goal.header.frame_id, goal.pose.position.z) == ("map", 0)
    assert np.hypot(*to_box) == pytest.approx(math.hypot(box.size.x, box.size.y) / 2 + 0.6)
    assert [math.atan2(y, x) for x, y in (to_box, from_robot)] == pytest.approx([yaw, yaw])


def test_the_grasp_example_points_down_at_the_objects_top(node, messages):
    assert node.set("target_frame", "base_link").successful
    name = request(node, messages)[0]["objects"][0]["class"]
    grasp = run_example(node, messages, "grasp_from_above.py", name, "grasp_pose")
    found = newest(node, "detections_3d", lambda m: m.header.stamp == grasp.header.stamp)
    box, turn = found.detections[0].bbox, grasp.pose.orientation
    assert grasp.header.frame_id == "base_link"
    top = xyz(box.center.position) + np.array([0, 0, box.size.z / 2])
    assert xyz(grasp.pose.position) == pytest.approx(top, abs=0.1 + 0.15 * xyz(box.size).max())
    assert Rotation.from_quat([*xyz(turn), turn.w]).apply((0, 0, 1)) == pytest.approx((0, 0, -1))


@pytest.mark.parametrize("degrees", range(-80, 100, 30))
def test_the_fingers_close_across_the_narrow_side(degrees):
    turn = Rotation.from_euler("z", degrees, degrees=True)
    points = turn.apply(np.random.default_rng(0).uniform(-1, 1, (2000, 3)) * (0.1, 0.02, 0.05))
    pose, width = runpy.run_path(EXAMPLES / "grasp_from_above.py")["grasp_pose"](points)
    fingers = Rotation.from_quat([*xyz(pose.orientation), pose.orientation.w]).apply((0, 1, 0))
    assert abs(fingers @ turn.apply((0, 1, 0))) == pytest.approx(1, abs=1e-3)
    assert (width, pose.position.z) == pytest.approx((0.04, 0.03), abs=0.004)


def test_the_map_is_saved_loaded_and_cleared(node, messages, map_file):
    mapped(node, messages)
    assert node.call(Trigger, "objects/save").success
    ids = [str(item.id) for item in load_map(map_file).objects]
    assert ids
    assert all(map(node.transition, ("deactivate", "cleanup")))
    assert "not active" in node.call(Trigger, "detect").message
    node.heard["objects"] = []
    assert all(map(node.transition, ("configure", "activate")))
    assert [item.id for item in newest(node, "objects", bool).detections] == ids

    damaged = map_file.with_name("damaged.json")
    damaged.write_bytes(map_file.read_bytes()[:-9])
    assert "cannot be read as an object map" in node.set("map_file", str(damaged)).reason
    assert "cannot be written" in node.set("map_file", str(damaged / "no/folder")).reason
    assert damaged.read_bytes() == map_file.read_bytes()[:-9]

    assert node.call(Trigger, "objects/clear").message == f"removed {len(ids)} objects"
    newest(node, "objects", lambda message: not message.detections)


def test_without_requests_the_map_fills_by_itself_and_is_saved_on_exit(node, sample, map_file):
    node.wait_for_node()
    assert node.set("on_request", False).successful
    messages = camera_messages(*sample)
    node.play(messages, lambda: any(one.detections for one in node.heard["objects"][-1:]), rate=5)
    assert request(node, messages)[0]["objects"]
    node.process.terminate()
    assert node.process.wait(60) == 0
    assert load_map(map_file).objects
