"""A textured card in front of a textured wall, with exact boxes and positions."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rgbd_detector_ros import Camera, Frame
from rgbd_detector_ros.frames.pose import CameraPose
from rgbd_detector_ros.geometry.cuboids import Cuboids
from rgbd_detector_ros.inference.detections import Detections, RjaAttention
from rgbd_detector_ros.tracking.flow_tracker import MAX_CARRY_S, FlowTracker

CAMERA, HALF_SIDE_M, PERIOD_S = Camera(640, 480, 500, 500, 319.5, 239.5), 0.25, 1 / 30
COVARIANCES = np.diag([0.01, 0.02, 0.09])[None]


def texture(seed):
    cells = np.random.default_rng(seed).integers(0, 256, (24, 32, 1), np.uint8).repeat(3, 2)
    return cv2.resize(cells, (640, 480), interpolation=cv2.INTER_CUBIC)


def true_box(position):
    x, y, z = position
    sides = np.array([x, y, x, y]) + HALF_SIDE_M * np.array([-1, -1, 1, 1])
    return np.float32(500 * sides / z + (320, 240, 320, 240))


def render(position, seed=0, gain=1, pose=None):
    left, top, right, _ = true_box(position)
    scale = (right - left) / 160
    place = np.float32([[scale, 0, left], [0, scale, top]])
    card = cv2.warpAffine(texture(seed + 1)[:160, :160], place, (640, 480))
    covered = cv2.warpAffine(np.ones((160, 160), np.float32), place, (640, 480)) > 0.99
    rgb = np.uint8(gain * np.where(covered[..., None], card, texture(seed)))
    return Frame(rgb, np.where(covered, position[2], 4).astype(np.float32), CAMERA, pose=pose)


def detected(position):
    positions, box = np.float32([position]), true_box(position).clip(0, (640, 480) * 2)
    cuboids = Cuboids(positions, np.eye(3)[None], np.float32([[0.5, 0.5, 0.02]]))
    attention = RjaAttention(np.ones((1, 1)), np.ones((1, 1)), (640, 480))
    return Detections(box[None], np.ones(1), ["card"], positions, cuboids, attention, None, [7])


def carry(frames, found, late=0):
    """The last frame's tracks, when the first frame's detection arrives `late` frames after it."""
    tracker = FlowTracker(0, frames[0])
    for number, frame in enumerate(frames[1:], 1):
        if number == late + 1:
            tracker.correct(0, frames[0], 0, found)
        tracks = tracker.advance(number, frame, number * PERIOD_S)
        assert (tracks is None) == (number <= late)
    return tracks


@pytest.mark.parametrize("seed", range(5))
def test_a_late_detection_is_carried_to_where_the_object_is_now(seed):
    random = np.random.default_rng(seed)
    start = np.array([*random.uniform(-0.2, 0.2, 2), random.uniform(1.3, 1.7)])
    path = np.linspace(start, start + random.uniform(-0.2, 0.2, 3), 13)
    frames = [render(position, seed) for position in path]
    tracks = carry(frames, detected(start), late=8)
    assert (tracks.ids, tracks.class_names) == ([7], ["card"])
    np.testing.assert_allclose(tracks.boxes[0], true_box(path[-1]), atol=8)
    np.testing.assert_allclose(tracks.positions[0], path[-1], atol=0.02)
    np.testing.assert_allclose(tracks.cuboids.centres, tracks.positions, atol=1e-6)
    np.testing.assert_array_equal(carry(frames, detected(start)).boxes, tracks.boxes)


def test_a_still_object_does_not_drift_when_the_exposure_changes():
    frames = [render((0, 0, 2), gain=gain) for gain in (1, 1, 0.6, 0.6, 1)]
    tracks = carry(frames, detected((0, 0, 2)))
    np.testing.assert_allclose(tracks.boxes[0], true_box((0, 0, 2)), atol=1)
    np.testing.assert_allclose(tracks.positions[0], (0, 0, 2), atol=0.005)


def test_an_object_that_flow_has_lost_is_dropped_for_good():
    here, elsewhere = render((0, 0, 2)), render((0, 0, 2), seed=9)
    assert len(carry([here, elsewhere], detected((0, 0, 2)))) == 0
    assert len(carry([here, elsewhere, here, here], detected((0, 0, 2)))) == 0


def test_an_object_that_leaves_the_view_is_dropped():
    frames = [render((x, 0, 2)) for x in np.arange(1.0, 1.7, 0.025)]
    assert len(carry(frames[:8], detected((1.0, 0, 2)))) == 1
    assert len(carry(frames, detected((1.0, 0, 2)))) == 0


@pytest.mark.parametrize("start", [0.0, 1.0])
def test_a_mask_moves_with_its_object_and_is_cut_off_by_the_images_edge(start):
    left_half = np.tile(np.linspace(1, -1, 16, dtype=np.float32), (1, 16, 1))
    path = [(start + x, 0, 2) for x in np.arange(0, 0.2, 0.025)]
    found = replace(detected(path[0]), box_masks=left_half, image_size=(640, 480))
    tracks = carry([*map(render, path)], found)
    left, _, right, _ = true_box(path[-1])
    columns = np.flatnonzero(tracks.masks[0, 240])
    np.testing.assert_allclose(columns[[0, -1]], (left, (left + right) / 2), atol=4)


@pytest.mark.parametrize("depth", [None, 0.0, 0.5])
def test_no_position_is_kept_from_an_old_frame_or_taken_from_an_occluder(depth):
    first = render((0, 0, 2))
    second = Frame(first.rgb, None if depth is None else np.full((480, 640), depth), CAMERA)
    tracks = carry([first, second], replace(detected((0, 0, 2)), covariances=COVARIANCES))
    assert len(tracks) == 1
    assert np.isnan([tracks.positions, tracks.cuboids.centres]).all()
    assert np.isnan(tracks.covariances).all()


def test_the_3d_box_and_the_covariance_keep_their_orientation_in_the_fixed_frame():
    turned = np.eye(4)
    turned[:3, :3] = Rotation.from_euler("y", 5, degrees=True).as_matrix()
    frames = [render((0, 0, 2), pose=CameraPose("odom", pose)) for pose in (np.eye(4), turned)]
    tracks = carry(frames, replace(detected((0, 0, 2)), covariances=COVARIANCES))
    np.testing.assert_allclose(tracks.moved(turned).covariances, COVARIANCES, atol=1e-6)
    np.testing.assert_allclose(tracks.moved(turned).cuboids.axes[0], np.eye(3), atol=1e-6)


def test_nothing_is_carried_once_the_detector_has_stopped():
    frame = render((0, 0, 2))
    tracker = FlowTracker(0, frame)
    tracker.correct(0, frame, 0, detected((0, 0, 2)))
    assert len(tracker.advance(1, frame, MAX_CARRY_S)) == 1
    assert tracker.advance(2, frame, MAX_CARRY_S + PERIOD_S) is None


@pytest.mark.parametrize("size", [(1, 1), (8, 2000), (1080, 1920)])
def test_any_image_size_and_no_objects(size):
    frame = Frame(np.zeros((*size, 3), np.uint8))
    assert len(carry([frame, frame], detected((0, 0, 2))[:0])) == 0
