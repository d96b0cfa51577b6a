"""Cameras as their drivers publish them, over real DDS."""

import array
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
from builtin_interfaces.msg import Time
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, CompressedImage
from tf2_msgs.msg import TFMessage

from rgbd_detector_ros import Detector
from rgbd_detector_ros.frames.camera_info import camera_from_matrices
from rgbd_detector_ros.frames.decoding import decode_colour, decode_depth
from rgbd_detector_ros.frames.lens import Lens
from rgbd_detector_ros.frames.registration import register
from rgbd_detector_ros.messages.vision import read_detections
from rgbd_detector_ros.ros.outputs import LATCHED
from rgbd_detector_ros.stream import presets


def positions(entries):
    return np.array([entry["position"] or [np.nan] * 3 for entry in entries])


def test_compressed_transports_are_found_without_a_setting(
    start_detector, messages, frame, detector, encode_rvl
):
    def compressed(form, data):
        return CompressedImage(header=messages[0].header, format=form, data=array.array("B", data))

    png = cv2.imencode(".png", frame.rgb[..., ::-1])[1].tobytes()
    rvl = bytes(12) + encode_rvl(np.round(1000 * frame.depth))
    colour = compressed("rgb8; png compressed bgr8", png)
    depth = compressed("16UC1; compressedDepth rvl", rvl)
    expected = detector.detect(frame.rgb, frame.depth, frame.camera)
    with start_detector() as harness:
        harness.wait_for_node(120)
        for publisher in (harness.colour, harness.depth):
            harness.node.destroy_publisher(publisher)
        harness.colour = harness.node.create_publisher(CompressedImage, "rgb/image/compressed", 3)
        harness.depth = harness.node.create_publisher(
            CompressedImage, "depth/image/compressedDepth", 3
        )
        harness.wait_for_node()
        found = harness.detect((colour, depth, messages[2]))
        assert positions(found) == pytest.approx(expected.positions, abs=1e-3)

        raw = harness.node.create_publisher(type(messages[0]), "rgb/image", 3)
        harness.spin_until(raw.get_subscription_count)
        assert harness.set("image_transport", "compressed").successful
        # The CameraInfo was not latched and is not sent again, so the node must have kept it.
        assert harness.detect((colour, depth, None))[0]["position"]


def test_a_latched_camera_info_is_used_and_a_change_takes_effect(
    harness, messages, frame, detector
):
    colour, depth, info = messages
    harness.node.destroy_publisher(harness.info)
    harness.info = harness.node.create_publisher(CameraInfo, "rgb/camera_info", LATCHED)
    info.distortion_model, info.d = "plumb_bob", [-0.4, 0.1, 0.0, 0.0, 0.0]
    for camera in (replace(frame.camera, lens=Lens.named("", info.d)), frame.camera):
        harness.info.publish(info)
        harness.spin_until(harness.info.get_subscription_count)
        harness.detect((colour, depth, None))
        expected = detector.detect(frame.rgb, frame.depth, camera).positions
        assert positions(harness.detect((colour, depth, None))) == pytest.approx(expected, abs=0.03)
        info.d = []


def play_stamped(harness, messages, stamps, depth_delay=0.0, depth_every=1):
    """Send a frame for each stamp, wait for the last one's detections, and return them all."""
    colour, depth, info = messages
    start = len(harness.heard["detections"])
    for number, stamp in enumerate(stamps):
        for publisher, message, at in (
            (harness.depth, depth, stamp + depth_delay),
            (harness.colour, colour, stamp),
        ):
            message.header.stamp = Time(sec=int(at), nanosec=round(at % 1 * 1e9))
            if message is colour or number % depth_every == 0:
                publisher.publish(message)
        harness.info.publish(info)
        due = time.monotonic() + 0.1
        harness.spin_until(lambda due=due: time.monotonic() > due)
    harness.spin_until(lambda: harness.heard["detections"][-1].header == colour.header)
    return harness.heard["detections"][start:]


def test_a_looped_bag_with_depth_at_half_rate_starts_new_tracks_in_each_loop(harness, messages):
    harness.detect(messages)
    loops = [
        play_stamped(harness, messages, 1000 + np.arange(11) / 10, depth_every=2) for _ in range(3)
    ]
    assert all(read_detections(message)[0]["position"] for loop in loops for message in loop)
    ids = [loop[-1].detections[0].id for loop in loops]
    assert len(set(ids)) == 3
    assert ids[2] in [detection.id for detection in loops[2][0].detections]


def test_streams_that_never_pair_get_the_offset_that_pairs_them(harness, messages):
    harness.detect(messages)
    alone = play_stamped(harness, messages, 2000 + np.arange(20) / 10, depth_delay=30.7)
    assert read_detections(alone[-1])[0]["position"] is None
    advice = float(harness.log().split("set depth_time_offset to ")[1].split(",")[0])
    assert advice == pytest.approx(-30.7, abs=0.11)
    assert harness.set("depth_time_offset", -30.7).successful
    harness.wait_for_node()
    paired = play_stamped(harness, messages, 3000 + np.arange(15) / 10, depth_delay=30.7)
    assert read_detections(paired[-1])[0]["position"]
    assert harness.set("depth_time_offset", 0).successful


def test_the_gazebo_preset_adds_an_optical_frame(start_detector, messages, frame, detector, link):
    for message in messages:
        message.header.frame_id = "sensor"
    x, y, z = detector.detect(frame.rgb, frame.depth, frame.camera).cuboids.centres[0]
    with start_detector(target_frame="sensor", **presets.PRESETS["gazebo"].parameters) as harness:
        heard = []
        harness.node.create_subscription(TFMessage, "/tf_static", heard.append, LATCHED)
        harness.listen("detections_3d")
        harness.wait_for_node(120)
        centre = harness.detect(messages, "detections_3d").detections[0].bbox.center.position
        assert (centre.x, centre.y, centre.z) == pytest.approx((z, -x, -y), abs=0.02)
        assert harness.heard["detections"][-1].header.frame_id == "rgbd_camera_optical"
        harness.spin_until(lambda: heard)
        assert heard[0].transforms[0].child_frame_id == "rgbd_camera_optical"


def d435(real_data):
    """The recording's colour, depth, their cameras, and the pose of depth in colour's frame."""
    with AnyReader([real_data / "bags/single_depth_color_640x480.bag"]) as bag:
        first = {}
        for connection, _, data in bag.messages():
            stream = "/".join(connection.topic.split("/")[3:])
            if stream.endswith(("image/data", "camera_info", "tf/0")):
                first.setdefault(stream, bag.deserialize(data, connection.msgtype))
    cameras, poses = [], []
    for stream in ("Color_0", "Depth_0"):
        info, extrinsics = first[f"{stream}/info/camera_info"], first[f"{stream}/tf/0"]
        cameras.append(camera_from_matrices(info.width, info.height, info.K, info.P))
        t, q, pose = extrinsics.translation, extrinsics.rotation, np.eye(4)
        pose[:3, :3], pose[:3, 3] = (
            Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix(),
            (t.x, t.y, t.z),
        )
        poses.append(pose)
    images = decode_colour(first["Color_0/image/data"]), decode_depth(first["Depth_0/image/data"])
    return *images, *cameras, poses[0] @ np.linalg.inv(poses[1])


@pytest.mark.parametrize("source", ["d435", "imitation"])
def test_the_realsense_preset_registers_the_drivers_depth(
    start_detector, request, sample, start_realsense, wide_depth, source
):
    camera = d435(request.getfixturevalue("real_data")) if source == "d435" else wide_depth
    with start_detector(
        {"remappings": presets.remappings({"camera": "realsense"})},
        score_threshold=0.2,
        model="rja",
    ) as harness:
        start_realsense(harness.node, *camera)
        harness.spin_until(lambda: len(harness.heard["detections"]) >= 4, 120)
        found = read_detections(harness.heard["detections"][-1])
        assert "colour alone" not in harness.log()
    rgb, depth, colour_camera, depth_camera, pose = camera
    truth = (
        sample[1] if source == "imitation" else register(depth, depth_camera, colour_camera, pose)
    )
    # RJA's boxes do not depend on depth, so the positions differ only by the registration.
    expected = Detector.load("rja", "cpu").detect(rgb, truth, colour_camera, 0.2)
    shifts = np.abs(expected.boxes[:, None] - [entry["box"] for entry in found]).max(2)
    theirs, ours = np.nonzero(shifts < 1.5)
    assert len(ours) >= (3 if source == "imitation" else 1)
    assert positions(found)[ours] == pytest.approx(expected.positions[theirs], abs=0.03)
