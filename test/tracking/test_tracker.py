from collections import defaultdict
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rgbd_detector_ros import Camera
from rgbd_detector_ros.frames.files import find_images, read_frame
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.frames.pose import CameraPose
from rgbd_detector_ros.geometry.cuboids import Cuboids
from rgbd_detector_ros.geometry.ground import Ground
from rgbd_detector_ros.stream.follower import Follower
from rgbd_detector_ros.testing.room import VGA_CAMERA, render_room
from rgbd_detector_ros.tracking.shapes import ShapeFilter
from rgbd_detector_ros.tracking.tracker import MAX_AGE_S, Tracker

CAMERA = VGA_CAMERA.resized(160, 120)


def see(tracker, stamp, *places, names=None, with_depth=True):
    """Objects half a metre wide, at x and z in the optical frame."""
    x, z = np.reshape(places, (-1, 2)).T
    boxes = 320 + 500 * np.stack([x - 0.25, 0 * x - 0.25, x + 0.25, 0 * x + 0.25], 1) / z[:, None]
    positions = np.stack([x, 0 * x, z], 1) * (1 if with_depth else np.nan)
    return tracker.update(stamp, names or ["chair"] * len(x), boxes, positions, 0.5 + 0 * x)


@pytest.mark.parametrize("with_depth", [True, False])
@pytest.mark.parametrize("rate", [5, 30])
def test_two_that_cross_keep_their_ids_through_missed_frames(rate, with_depth):
    tracker, random = Tracker(), np.random.default_rng(0)
    for stamp in np.arange(0, 3, 1 / rate):
        places = np.array([(stamp - 1.5, 3), (1.5 - stamp, 4)]) + random.normal(0, 0.02, (2, 2))
        shown = [0] if abs(stamp - 1.5) < 0.3 else [0, 1]
        ids = see(tracker, stamp, *places[shown], with_depth=with_depth)
        assert ids == [1 + index for index in shown]


def test_an_id_outlives_a_new_name_and_a_loss_of_depth_but_not_a_long_absence():
    tracker = Tracker()
    assert see(tracker, 0, (0, 3), names=["desk"]) == [1]
    assert see(tracker, 0.1, (0, 3), names=["table"]) == [1]
    assert see(tracker, 0.2, (0.1, 3), names=["table"], with_depth=False) == [1]
    assert see(tracker, 0.3, (0.4, 3), names=["person"]) == [2]
    assert see(tracker, 0.4) == []
    assert see(tracker, 0.3 + MAX_AGE_S, (0.1, 3), names=["table"]) == [3]


def test_depth_tells_an_object_from_one_behind_it():
    tracker = Tracker()
    assert see(tracker, 0, (0, 2)) == [1]
    assert see(tracker, 0.1, (0, 4)) == [2]


@pytest.mark.parametrize("rate", [5, 30])
def test_a_block_crossing_behind_an_obstacle_keeps_its_id_and_does_not_lag(locate_boxes, rate):
    obstacle, tracker, ids, lags = ((-0.3, 0, 2), (0.3, 1.8, 2.1)), Tracker(), [], []
    empty, _, up = render_room(CAMERA, 1, 10, furniture=[obstacle])
    for stamp in np.arange(0, 2.8, 1 / rate):
        x = stamp - 1.4
        block = ((x - 0.15, 0, 3), (x + 0.15, 1, 3.2))
        depth = render_room(CAMERA, 1, 10, furniture=[obstacle, block])[0]
        rows, columns = np.nonzero(depth < empty)
        if len(set(columns)) < 5:  # less than a third of it shows
            continue
        box = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1.0]])
        positions, cuboids, *_ = locate_boxes(box, depth, CAMERA, Ground(up, 1))
        ids += tracker.update(stamp, ["box"], box, positions, cuboids.sizes.max(1))
        lags.append(abs(x - cuboids.centres[0, 0]))
    assert len(ids) <= 2.2 * rate
    assert set(ids) == {1}
    print(f"largest lag at {rate} Hz: {100 * max(lags):.1f} cm")
    assert max(lags) < 0.15


def test_a_follower_keeps_ids_until_time_jumps_back(detector, sample):
    follow = partial(Follower().follow, detector, Frame(*sample), score_threshold=0.2)
    first = follow(100).ids
    assert len(set(first)) == len(first) > 1
    assert follow(100.1, CameraPose("odom", None)).ids == first
    assert set(follow(90).ids).isdisjoint(first)


def test_with_the_cameras_pose_ids_survive_a_sudden_turn(detector, sample):
    found, follower = detector.detect(*sample), Follower()
    turned = np.array([[0.8, 0, 0.6, 0], [0, 1, 0, 0], [-0.6, 0, 0.8, 0], [0, 0, 0, 1]])
    after = replace(found.moved(turned.T), boxes=found.boxes - (400, 0, 400, 0))
    ids = [
        follower.follow(
            SimpleNamespace(detect_frame=lambda *_, result=result, **__: result),
            Frame(*sample),
            stamp,
            CameraPose("odom", pose),
        ).ids
        for stamp, result, pose in ((1, found, np.eye(4)), (1.2, after, turned))
    ]
    assert ids[0] == ids[1]


def test_a_boxs_shape_is_steadied_across_a_quarter_turn_while_it_moves_freely():
    shapes = ShapeFilter()
    for step in range(30):
        sign, position = (-1) ** step, np.array([[step / 10, 0, 0]])
        axes = Rotation.from_euler("z", 42 * sign, degrees=True).as_matrix()
        size = np.array([[0.4, 1, 0.7] if sign > 0 else [1, 0.4, 0.9]])
        box = shapes.update(
            step / 30, [7], position, Cuboids(position + 0.1 * sign, axes[None], size)
        )
    assert box.centres == pytest.approx(position, abs=0.01)
    assert box.sizes[0] == pytest.approx([1, 0.4, 0.8], abs=0.01)
    assert Rotation.from_matrix(box.axes[0]).as_rotvec(degrees=True) == pytest.approx(
        [0, 0, -45], abs=1
    )


def test_objects_in_a_real_clip_keep_their_ids_and_places(detector, real_data):
    clip, follower, places = real_data / "kitchen_clip", Follower(), defaultdict(list)
    for number, (rgb, depth) in enumerate(find_images(clip / "rgb", clip / "depth")[::3]):
        frame = read_frame(rgb, depth, Camera.load(clip / "camera.json"))
        found = follower.follow(detector, frame, number / 5)
        in_world = found.moved(np.loadtxt(clip / f"pose/{rgb.stem}.txt")).positions
        for track, place in zip(found.ids, in_world, strict=True):
            places[track].append(place)
    whole = np.array([path for path in places.values() if len(path) == 10])
    assert np.sum(np.linalg.norm(whole - whole.mean(1, keepdims=True), axis=2).max(1) < 0.05) >= 3


def test_a_follower_takes_up_as_detect_does(detector, sample):
    found = Follower().follow(detector, Frame(*sample), 1.0, up=(0, -2, 0))
    assert (found.ground.up.tolist(), found.ground.up_source) == ([0, -1, 0], "given")
