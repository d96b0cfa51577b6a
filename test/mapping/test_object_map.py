from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from rgbd_detector_ros import InputError
from rgbd_detector_ros.mapping import object_map
from rgbd_detector_ros.mapping.files import load_map, save_map
from rgbd_detector_ros.mapping.objects import level_axes
from rgbd_detector_ros.testing.blocks import Thing, looking

TABLE = Thing("table", (2, 0, 0.35), (0.8, 1.2, 0.7))
CUP = Thing("cup", (1.8, 0.2, 0.75), (0.08, 0.08, 0.1))
CHAIR = Thing("chair", (2.5, -1.1, 0.45), (0.5, 0.5, 0.9))
SCENE = [TABLE, CUP, CHAIR]
AHEAD, AWAY = looking((0, 0, 1.3), (2, -0.3, 0.6)), looking((0, 0, 1.3), (-2, 0, 0.6))
IDS = [(1, "table"), (2, "cup"), (3, "chair")]


def motion(shift=(0, 0, 0), degrees=0):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_euler("z", degrees, degrees=True).as_matrix(), shift
    return pose


def assert_placed(objects, things, pose=None, tolerance=0.1):
    """One view gives a box that is not as deep as the thing, and so a little nearer."""
    for mapped, thing in zip(objects, things, strict=True):
        expected = (motion() if pose is None else pose) @ (*thing.centre, 1)
        assert mapped.position == pytest.approx(expected[:3], abs=tolerance)


def test_objects_keep_their_ids_when_the_robot_looks_away_and_comes_back(robot):
    robot.see(SCENE, AHEAD)
    robot.see(SCENE, AWAY, seconds=10)
    assert robot.ids == IDS
    assert_placed(robot.see(SCENE, looking((0.3, -2, 1.3), TABLE.centre)), SCENE)
    assert robot.ids == IDS


@pytest.mark.parametrize("angles", [range(0, 360, 30), (0, 180)])
def test_a_box_grows_to_its_true_depth(robot, angles):
    crate = Thing("crate", (0, 0, 0.6), (0.6, 0.7, 1.2))
    views = [
        looking((2.5 * np.cos(a), 2.5 * np.sin(a), 0.8), crate.centre) for a in np.radians(angles)
    ]
    assert robot.see([crate], views[0])[0].size[0] < 0.1
    for pose in views[1:]:
        robot.see([crate], pose, seconds=0.4)
    assert_placed(robot.objects, [crate])
    assert robot.objects[0].size == pytest.approx(crate.size, abs=0.1)
    assert robot.objects[0].yaw == pytest.approx(0, abs=0.1)


def test_the_class_is_that_of_most_views(robot):
    robot.see([CHAIR._replace(name="sofa")], AHEAD)
    assert robot.ids == [(1, "sofa")]
    robot.see([CHAIR], AWAY, seconds=3)
    robot.see([CHAIR], AHEAD, seconds=2)
    assert robot.ids == [(1, "chair")]
    assert robot.objects[0].score == pytest.approx(0.7)


def test_neighbours_of_one_class_stay_apart(robot):
    cups = [CUP._replace(centre=(1.8, y, 0.75)) for y in (0.2, 0.08, -0.04)]
    robot.see([TABLE, *cups], AHEAD)
    robot.see([TABLE, *cups], AWAY, seconds=3)
    assert_placed(
        robot.see([TABLE, *cups], looking((0.4, 0.8, 1.3), CUP.centre))[1:], cups, None, 0.02
    )


def test_people_and_passing_detections_are_not_mapped(robot):
    robot.see([CHAIR._replace(name="person"), TABLE._replace(name="pedestrian")], AHEAD)
    for _ in range(3):
        robot.see([CHAIR], AHEAD, seconds=0.2)
        robot.see([CHAIR._replace(name="")], AHEAD, seconds=3)
    assert robot.ids == []


@pytest.mark.parametrize("bleed", [0, 2])
@pytest.mark.parametrize("taken", [CUP, CHAIR])
def test_an_object_that_is_taken_away_is_gone_within_two_seconds(robot, taken, bleed):
    robot.see(SCENE, AHEAD, bleed=bleed)
    rest = [thing for thing in SCENE if thing is not taken]
    robot.see(rest, AWAY, seconds=5)
    assert robot.ids == IDS
    robot.see(rest, AHEAD, seconds=1, bleed=bleed)
    assert robot.ids == [entry for entry in IDS if entry[1] != taken.name]
    robot.see(SCENE, AHEAD)
    assert robot.ids[-1] == (4, taken.name)


@pytest.mark.parametrize(
    "things",
    [
        [*SCENE, Thing("", (1, 0, 1), (0.05, 3, 2))],
        [TABLE, CHAIR, Thing("", (1.6, 0.2, 0.9), (0.05, 0.4, 0.4))],
        [thing._replace(name="") for thing in SCENE],
    ],
    ids=["behind a screen", "gone, but its place is hidden", "missed by the detector"],
)
def test_an_object_whose_place_is_not_seen_to_be_empty_is_kept(robot, things):
    robot.see(SCENE, AHEAD)
    robot.see(things, AHEAD, seconds=10)
    assert robot.ids == IDS


def test_one_frame_with_a_wrong_pose_removes_nothing(robot):
    robot.see(SCENE, AHEAD)
    for _ in range(4):
        robot.see([], AHEAD, seconds=0.2)
        robot.see([thing._replace(name="") for thing in SCENE], AHEAD)
    assert robot.ids == IDS


def test_a_decisive_frame_adds_and_removes_at_once(robot):
    robot.see(SCENE, AHEAD, seconds=0.2, decisive=True)
    assert robot.ids == IDS
    robot.see(SCENE[:2], AHEAD, seconds=0.2, decisive=True)
    assert robot.ids == IDS[:2]


def test_an_object_that_is_moved_in_view_keeps_its_id(robot):
    for y in np.arange(-1.1, 0.5, 0.1):
        chair = CHAIR._replace(centre=(2.5, y, 0.45))
        robot.see([chair], AHEAD, seconds=0.2)
    assert [mapped.id for mapped in robot.see([chair], AHEAD)] == [1]
    assert_placed(robot.objects, [chair], tolerance=0.15)


@settings(max_examples=8, phases=[Phase.generate])
@given(heading=st.floats(0, 6.3), degrees=st.sampled_from([-3, 3]))
def test_drift_makes_no_duplicates(new_robot, heading, degrees):
    robot, drift = new_robot(), motion((0.1 * np.cos(heading), 0.1 * np.sin(heading), 0), degrees)
    robot.see(SCENE, AHEAD)
    robot.see(SCENE, AWAY, seconds=3)
    cup = robot.see(SCENE, AHEAD, seconds=2, drift=drift)[1]
    assert robot.ids == IDS
    assert cup.size.max() < 0.15


@pytest.mark.parametrize("in_view", [True, False])
def test_objects_just_seen_move_with_a_jump_of_the_map(robot, in_view):
    jump = motion((1, -0.7, 0), 20)
    robot.see(SCENE, AHEAD)
    assert_placed(robot.see(SCENE, AHEAD if in_view else AWAY, correction=jump), SCENE, jump)
    robot.see(SCENE, AHEAD, seconds=2, correction=jump)
    assert robot.ids == IDS


@pytest.mark.parametrize("distance", [0, 4], ids=["turning on the spot", "a long loop"])
@pytest.mark.parametrize("seen_before_closing", [False, True])
def test_closing_a_loop_leaves_each_object_once_in_its_place(robot, distance, seen_before_closing):
    drift = motion((-0.3, 0.9, 0), 5)
    robot.see(SCENE, AHEAD)
    robot.see(SCENE, motion((-distance, 0, 0)) @ AWAY, seconds=3)
    robot.see(SCENE, AWAY, drift=drift)
    if seen_before_closing:
        robot.see(SCENE, AHEAD, seconds=0.4, drift=drift)
    robot.see(SCENE, AHEAD, seconds=2, drift=drift, correction=np.linalg.inv(drift))
    assert robot.ids == IDS
    assert_placed(robot.objects, SCENE)


def test_objects_in_view_survive_a_jump_without_odometry(robot):
    robot.see(SCENE, AHEAD, odometry=None)
    jump = motion((-0.8, 0.5, 0))
    robot.see(SCENE, AHEAD, seconds=2, drift=jump, odometry=None)
    assert robot.ids == IDS
    assert_placed(robot.objects, SCENE, jump)


def test_a_map_in_odom_moves_into_map_but_not_back(robot):
    start = motion((10, 5, 0), 90)
    robot.see(SCENE, AHEAD, frame_id="odom", odometry=None)
    assert_placed(robot.see(SCENE, AWAY, correction=start), SCENE, start)
    assert robot.map.snapshot().frame_id == "map"
    with pytest.raises(InputError, match="is in map, but TF places the camera in odom"):
        robot.see([], AHEAD, frame_id="odom", odometry=None)
    assert robot.ids == IDS


@settings(max_examples=10, phases=[Phase.generate])
@given(
    shift=st.tuples(*[st.floats(-5e6, 5e6)] * 3),
    turn=st.sampled_from([(0, 0, 2), (0, 0, -0.5), (1.6, 0, 0), (0, 1.57, 0), (0.4, 0.3, 1)]),
)
def test_boxes_are_upright_and_exact_in_any_frame(new_robot, shift, turn):
    frame = motion(shift)
    frame[:3, :3] = Rotation.from_rotvec(turn).as_matrix()
    objects = new_robot().see(SCENE, AHEAD, correction=frame)
    assert_placed(objects, SCENE, frame)
    for mapped in objects:
        assert mapped.axes[:, 2] == pytest.approx(frame[:3, 2], abs=1e-5)
        assert np.linalg.det(mapped.axes) == pytest.approx(1, abs=1e-5)


@given(st.tuples(*[st.floats(-1, 1)] * 3).filter(lambda up: np.linalg.norm(up) > 0.1))
def test_level_axes_are_a_rotation(up):
    axes = level_axes(np.divide(up, np.linalg.norm(up)))
    assert axes.T @ axes == pytest.approx(np.eye(3), abs=1e-9)
    assert np.linalg.det(axes) == pytest.approx(1)


def test_two_cameras_share_objects(robot, new_robot):
    other = new_robot()
    other.map = robot.map
    for _ in range(5):
        robot.see(SCENE, AHEAD, seconds=0.2, source="front")
        other.see(SCENE[::-1], looking((0.3, -2, 1.3), TABLE.centre), seconds=0.2, source="side")
    assert sorted(name for _, name in robot.ids) == ["chair", "cup", "table"]


def test_ids_are_not_used_again_after_clearing(robot):
    robot.see(SCENE, AHEAD)
    assert robot.map.clear() == 3
    assert [mapped.id for mapped in robot.see(SCENE, AHEAD)] == [4, 5, 6]


def test_a_frame_touches_only_the_objects_in_view(robot):
    cup = robot.see(SCENE, AHEAD)[1]
    far = [
        replace(cup, id=4 + n, position=np.array([20.0 + n // 70, n % 70, 1])) for n in range(5000)
    ]
    snapshot = robot.map.snapshot()
    robot.map.restore(snapshot._replace(objects=[*snapshot.objects, *far], next_id=5004))
    assert robot.see(SCENE, AHEAD)[3:] == far
    assert all(mapped.points.base is None for mapped in robot.objects[:3])


def test_a_full_map_keeps_its_objects_and_says_so(robot, monkeypatch):
    monkeypatch.setattr(object_map, "MAX_OBJECTS", 2)
    robot.see(SCENE[:2], AHEAD)
    with pytest.raises(InputError, match="full"):
        robot.see(SCENE, AHEAD)
    assert robot.ids == IDS[:2]


def test_two_bad_frames_far_apart_remove_nothing(robot):
    robot.see(SCENE, AHEAD)
    robot.see([], AHEAD, seconds=0.2)
    robot.see(SCENE, AWAY, seconds=6)
    robot.see([], AHEAD, seconds=0.2)
    assert robot.ids == IDS


def test_drift_between_two_requests_moves_no_object(robot):
    robot.see(SCENE, AHEAD, 0.2, decisive=True)
    robot.time += 600
    drift = motion((0, 1, 0))
    robot.see(SCENE, AWAY, 0.2, drift=drift, correction=np.linalg.inv(drift), decisive=True)
    assert_placed(robot.objects, SCENE)


def test_a_camera_in_another_frame_is_refused_and_erases_nothing(robot):
    for _ in range(3):
        robot.see(SCENE, AHEAD, 0.2, source="robot")
        with pytest.raises(InputError, match="nothing is mapped"):
            robot.see([], AHEAD, 0.2, source="wall", frame_id="world", odometry=None)
    assert robot.ids == IDS


def test_a_loaded_map_in_odom_does_not_move_into_map(robot, tmp_path):
    robot.see(SCENE, AHEAD, frame_id="odom", odometry=None)
    save_map(tmp_path / "objects.json", robot.map.snapshot())
    robot.map.restore(load_map(tmp_path / "objects.json"))
    with pytest.raises(InputError, match="nothing is mapped"):
        robot.see(SCENE, AWAY, 0.2, correction=motion((10, 5, 0)))
    assert_placed(robot.objects, SCENE)


@pytest.mark.parametrize("name", ["persons", "a_person", "humans", "children", "the_women"])
def test_people_are_not_mapped_under_a_prompts_name(robot, name):
    assert not robot.see([CHAIR._replace(name=name)], AHEAD)
