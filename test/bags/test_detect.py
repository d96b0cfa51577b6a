"""`detect BAG` with the node's settings, TF and failures."""

import resource
from contextlib import contextmanager
from copy import deepcopy

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from rosbags.rosbag2 import Reader, Writer
from scipy.spatial.transform import Rotation

from rgbd_detector_ros import Detector, Frame, InputError
from rgbd_detector_ros.bags.playback import Playback
from rgbd_detector_ros.bags.recording import Recording
from rgbd_detector_ros.bags.types import typestore
from rgbd_detector_ros.frames.orientation import Orientation
from rgbd_detector_ros.frames.stamps import seconds
from rgbd_detector_ros.testing.recordings import MESSAGE_TYPES as TYPES
from rgbd_detector_ros.testing.recordings import recorded_frame, write_bag

PITCHED = Rotation.from_euler("y", 15, degrees=True)
OPTICAL = Rotation.from_quat([-0.5, 0.5, -0.5, 0.5])


@pytest.fixture(scope="module")
def fast():
    return Detector.load("cmac-fast", "cpu")


@pytest.fixture
def detect(run, fast, monkeypatch):
    monkeypatch.setattr(Detector, "load", lambda **_: fast)  # loading takes seconds
    return lambda bag, *words: run("detect", bag, "--json", "--score-threshold", 0.2, *words)


def transform(parent, child, translation, rotation=None, stamp=0):
    x, y, z, w = (0, 0, 0, 1) if rotation is None else rotation.as_quat()
    message = TYPES.TransformStamped(child_frame_id=child)
    message.header.frame_id, message.header.stamp.sec = parent, stamp
    message.transform.translation = TYPES.Vector3(**dict(zip("xyz", translation, strict=True)))
    message.transform.rotation = TYPES.Quaternion(x=x, y=y, z=z, w=w)
    return TYPES.TFMessage(transforms=[message])


def record(folder, *entries):
    """Each entry is a time of recording, a topic and a message."""
    with Writer(folder, version=8) as writer:
        connections = {}
        for time, topic, message in entries:
            name = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=typestore())
            data = typestore().serialize_cdr(message, name)
            writer.write(connections[topic], round(1e9 * time), data)
    return folder


def images(arrays, stamp=5, frame_id="optical"):
    for topic, message in recorded_frame(*arrays, stamp):
        message.header.frame_id = frame_id
        yield stamp, topic, message


def positions(line):
    return np.array([entry["position"] for entry in line["detections"]], float)


def test_classes_are_filtered_and_an_unknown_one_is_refused(detect, sample, tmp_path):
    bag = record(tmp_path / "bag", *images(sample))
    found = detect(bag)[0]["detections"]
    assert len({entry["class"] for entry in found}) > 1
    filtered = detect(bag, "--classes", found[0]["class"].upper())[0]["detections"]
    assert {entry["class"] for entry in filtered} == {found[0]["class"]}
    with pytest.raises(InputError, match="unicorn"):
        detect(bag, "--classes", "unicorn")


@pytest.mark.parametrize("x_forward", [False, True])
def test_positions_are_in_the_target_frame_even_if_odom_is_recorded_late(
    detect, sample, tmp_path, x_forward
):
    mount = transform("base_link", "camera", (0, 0, 1), PITCHED if x_forward else PITCHED * OPTICAL)
    odom = [
        (time + 1.5, "/tf", transform("odom", "base_link", (time, 0, 0), stamp=time))
        for time in (4, 5, 6)
    ]
    bag = record(tmp_path / "bag", (1, "/tf_static", mount), *images(sample, 5, "camera"), *odom)
    (in_camera,) = detect(bag)
    expected = (PITCHED * OPTICAL).apply(positions(in_camera)) + np.array([5, 0, 1])
    (line,) = detect(bag, "--target-frame", "odom", "--mcap", tmp_path / "results")
    assert line["frame"] == "odom"
    assert positions(line) == pytest.approx(expected, abs=3e-3)
    rotation = (PITCHED * OPTICAL).as_matrix()
    before, after = (np.array(one["detections"][0]["covariance"]) for one in (in_camera, line))
    assert np.linalg.eigvalsh(before).min() > 0
    assert after == pytest.approx(rotation @ before @ rotation.T, abs=1e-3 * before.max())
    with Reader(tmp_path / "results") as reader:
        assert ("/tf_static" in reader.topics) == x_forward


def test_masks_are_in_the_json_and_in_a_small_bag(detect, fast, sample, tmp_path):
    (line,) = detect(record(tmp_path / "bag", *images(sample)), "--mcap", tmp_path / "results")
    found = fast.detect(sample[0], np.round(1000 * sample[1]) / 1000, sample[2], 0.2)
    masks = coco_mask.decode([entry["mask"] for entry in line["detections"]]).transpose(2, 0, 1)
    assert masks.any()
    assert np.mean(masks != found.masks) < 1e-4

    with Reader(tmp_path / "results") as reader:
        recorded = {
            connection.topic.rpartition("/")[2]: typestore().deserialize_cdr(
                data, connection.msgtype
            )
            for connection, _, data in reader.messages()
        }
    instances, segmentation = recorded["instances"], recorded["segmentation"]
    assert instances.header == segmentation.header == recorded["detections"].header
    numbers = instances.data.view("<u2")
    assert np.mean(numbers != found.instances().ravel()) < 1e-3
    ids = {label.class_name: label.class_id for label in recorded["label_info"].class_map}
    assert np.array_equal(
        segmentation.data, np.array([255, *map(ids.get, found.class_names)])[numbers]
    )
    size = sum(path.stat().st_size for path in tmp_path.glob("results/*"))
    besides_overlay = size - len(recorded["compressed"].data)  # also the schemas and metadata
    assert besides_overlay < 0.05 * (len(instances.data) + len(segmentation.data))


def test_a_missing_target_frame_gives_no_positions(detect, sample, tmp_path, caplog):
    (line,) = detect(record(tmp_path / "bag", *images(sample)), "--target-frame", "map")
    assert {(entry["position"], entry["covariance"]) for entry in line["detections"]} == {
        (None, None)
    }
    assert "TF does not connect optical to map" in caplog.text


def test_a_camera_on_its_side_gives_the_upright_detections(
    detect, detector, sample, tmp_path, monkeypatch
):
    monkeypatch.setattr(Detector, "load", lambda **_: detector)  # the fast one finds no box

    def bag(name, degrees):
        frame = Orientation.clockwise(-degrees % 360).of_frame(Frame(*sample))
        rotation = PITCHED * OPTICAL * Rotation.from_euler("z", degrees, degrees=True)
        mount = (1, "/tf_static", transform("base_link", "optical", (0, 0, 1), rotation))
        return record(tmp_path / name, mount, *images((frame.rgb, frame.depth, frame.camera)))

    upright, on_side = bag("upright", 0), bag("on side", 90)
    options = ("--target-frame", "base_link", "--classes", "motorbike,box")
    expected, line = detect(upright, *options)[0], detect(on_side, *options)[0]
    assert line["detections"][0]["class"] == expected["detections"][0]["class"]
    # The motorbike's outline varies with resampling, so the positions of a box are compared.
    box = next(entry for entry in expected["detections"] if entry["class"] == "box")
    boxes = positions(line)[[entry["class"] == "box" for entry in line["detections"]]]
    assert np.linalg.norm(boxes - box["position"], axis=1).min() < 0.02
    assert detect(on_side) == detect(on_side, "--rotation", 90) != detect(on_side, "--rotation", 0)


def test_depth_units_are_an_option(detect, sample, tmp_path):
    rgb, depth, camera = sample
    expected = positions(detect(record(tmp_path / "mm", *images(sample)))[0])
    tenths = record(tmp_path / "tenths", *images((rgb, 10 * depth, camera)))
    assert np.isnan(positions(detect(tenths)[0])).all()
    line = detect(tenths, "--depth-units-per-metre", 10000)[0]
    assert positions(line)[0] == pytest.approx(expected[0], abs=0.01)


def test_no_colour_frame_is_lost_in_a_gap_in_depth(clip, tmp_path):
    messages = [
        (topic, message)
        for index, (topic, message) in enumerate(clip(90))
        if "depth" not in topic or not 30 <= index // 3 < 48
    ]
    write_bag(tmp_path / "bag", messages)
    with Recording(tmp_path / "bag") as recording:
        playback = Playback(recording)
        has_depth = [playback.frame(pair).depth is not None for pair in playback.pairs()]
    assert has_depth == [True] * 30 + [False] * 18 + [True] * 42
    assert len(playback.problems) == 1


def test_depth_that_is_recorded_late_is_paired_if_camera_info_confirms_its_stamps(clip, tmp_path):
    entries = []
    for topic, message in clip(90):
        time = seconds(message.header.stamp)
        entries.append((time + ("depth" in topic), topic, message))
        if topic.endswith("camera_info"):
            entries.append((time, "/camera/depth/camera_info", message))
    with Recording(record(tmp_path / "bag", *sorted(entries, key=lambda e: e[0]))) as recording:
        pairs = list(Playback(recording).pairs())
    # The first colour images have stopped waiting before any depth arrives.
    assert [pair.depth.stamp for pair in pairs[15:]] == [pair.stamp for pair in pairs[15:]]
    assert len(pairs) == 90


def test_offset_stamps_get_their_remedy_where_depth_shares_the_camera_info(clip, tmp_path):
    entries = []
    for topic, message in clip(60):
        time = seconds(message.header.stamp)
        if "depth" in topic:
            message = deepcopy(message)
            message.header.stamp.sec -= 1
        entries.append((time, topic, message))
    with Recording(record(tmp_path / "bag", *entries)) as recording:
        playback = Playback(recording)
        assert all(playback.frame(pair).depth is None for pair in playback.pairs())
    assert "give --depth-time-offset 1.000" in playback.problems[0]


def test_max_rate_follows_the_recordings_clock(detect, clip, tmp_path):
    write_bag(tmp_path / "bag", clip(60))
    stamps = [line["stamp"] for line in detect(tmp_path / "bag", "--max-rate", 2)]
    assert np.diff(stamps[1:]) == pytest.approx([0.5] * 3, abs=0.04)


def test_a_bag_without_a_usable_frame_is_an_error(detect, sample, tmp_path):
    entries = list(images(sample))
    entries[1][2].encoding = "h264"
    with pytest.raises(InputError, match="no frame can be used"):
        detect(record(tmp_path / "bag", *entries))


@contextmanager
def disk_full_after(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    ("option", "name"), [("--video", "a.mp4"), ("--video", "a.avi"), ("--mcap", "results")]
)
def test_a_full_disk_is_an_error_and_leaves_no_broken_file(detect, sample, tmp_path, option, name):
    bag = record(tmp_path / "bag", *images(sample, 5), *images(sample, 6))
    with pytest.raises(InputError, match="free space"), disk_full_after(100_000):
        detect(bag, option, tmp_path / name)
    assert not (tmp_path / name).exists()


def test_options_for_bags_are_refused_for_files(detect, tmp_path):
    with pytest.raises(InputError, match="options for bags: --target-frame, --depth-time-offset"):
        detect(tmp_path / "a.png", "--target-frame", "map", "--depth-time-offset", 1)


def test_flow_fills_the_frames_between_detections_until_it_loses_an_object(fast, sample, tmp_path):
    rgb, depth, camera = sample
    views = [(np.roll(rgb, 8 * n, 1), np.roll(depth, 8 * n, 1)) for n in range(5)]
    views.append((rgb[::-1].copy(), depth))
    frames = (recorded_frame(*view, camera, 5 + n / 30) for n, view in enumerate(views))
    write_bag(tmp_path / "bag", (message for frame in frames for message in frame))
    with Recording(tmp_path / "bag") as recording:
        results = [*Playback(recording, classes="motorbike").results(fast, detect_every=3)]
    assert [result.carried for result in results] == [False, True, True, False, True, False]
    first, third = (results[index].tracks_3d.detections for index in (0, 2))
    assert third.ids == first.ids
    np.testing.assert_allclose(third.boxes - first.boxes, [[16, 0, 16, 0]], atol=2)
    moved = 16 * first.positions[0, 2] / camera.fx
    np.testing.assert_allclose(third.positions - first.positions, [[moved, 0, 0]], atol=0.01)


def test_detect_every_gives_every_frame_a_line_and_an_overlay(detect, sample, tmp_path):
    frames = (recorded_frame(*sample, 5 + n / 30) for n in range(2))
    write_bag(tmp_path / "bag", (message for frame in frames for message in frame))
    first, second = detect(tmp_path / "bag", "--detect-every", 2, "--out", tmp_path / "out")
    assert first["detections"] == second["detections"] != []
    assert [path.name for path in tmp_path.glob("out/000002*")] == ["000002_overlay.png"]
