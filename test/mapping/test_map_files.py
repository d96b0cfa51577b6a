import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbd_detector_ros import InputError
from rgbd_detector_ros.drawing.colours import class_colour
from rgbd_detector_ros.drawing.top_down import draw_top_down
from rgbd_detector_ros.mapping.files import MAX_BYTES, load_map, save_map, summary
from rgbd_detector_ros.mapping.object_map import Snapshot
from rgbd_detector_ros.testing.blocks import Thing, looking

SCENE = [Thing("gerät", (2, 0.5, 0.3), (0.4, 0.5, 0.6)), Thing("007", (2, -0.5, 0.2), (0.3,) * 3)]
POSE = looking((0, 0, 1.3), (2, 0, 0.3))


@pytest.fixture(scope="module")
def saved(new_robot, tmp_path_factory):
    robot, path = new_robot(), tmp_path_factory.mktemp("map") / "objects.json"
    robot.see(SCENE, POSE)
    save_map(path, robot.map.snapshot())
    return robot.map.snapshot(), path


def test_a_loaded_map_goes_on_where_it_stopped(saved, robot):
    snapshot, path = saved
    robot.map.restore(load_map(path))
    assert summary(robot.map.snapshot()) == summary(snapshot)
    robot.see(SCENE[:1], POSE)
    assert robot.ids == [(1, "gerät")]
    robot.see(SCENE, POSE)
    assert robot.ids == [(1, "gerät"), (3, "007")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_has_saved_loads(saved, tmp_path, encoding):
    snapshot, path = saved
    (tmp_path / "map").write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    assert summary(load_map(tmp_path / "map")) == summary(snapshot)


def test_the_printed_json_with_a_version_is_a_map_file(saved, tmp_path, robot):
    (tmp_path / "map").write_text(json.dumps({"version": 1} | summary(saved[0])))
    robot.map.restore(load_map(tmp_path / "map"))
    robot.see(SCENE[:1], POSE)
    assert robot.ids == [(1, "gerät"), (2, "007")]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "format version is 2"),
        ('"version": 1, ', "", "no format version"),
        ('"id": 2', '"id": 1', "same id"),
        ('"frame": "map"', '"frame": ""', "names no frame"),
        ('"score": 0.7', '"score": NaN', "objects.0.score"),
        ('"size": [', '"size": [1, ', "objects.0.size"),
        ('"yaw"', '"yaw_deg"', "objects.0.yaw"),
        ('"surface": "', '"surface": "AAAA', "objects.0.surface"),
        ("\n]}", "", "line 4"),
        ("{", "[" * 100_000, "cannot be read"),
    ],
    ids=lambda value: value[:20],
)
def test_a_damaged_file_is_refused_with_the_cause(saved, tmp_path, old, new, cause):
    text = saved[1].read_text("utf-8").replace(old, new, 1)
    (tmp_path / "map").write_text(text, "utf-8")
    with pytest.raises(InputError, match=cause):
        load_map(tmp_path / "map")
    assert (tmp_path / "map").read_text("utf-8") == text


@given(place=st.floats(0, 1), length=st.integers(0, 50), noise=st.binary(max_size=4))
def test_any_damage_gives_a_map_or_a_refusal(saved, place, length, noise):
    data, path = saved[1].read_bytes(), saved[1].with_name("damaged")
    start = int(place**3 * len(data))
    path.write_bytes(data[:start] + noise + data[start + length :])
    try:
        snapshot = load_map(path)
    except InputError:
        return
    assert json.dumps(summary(snapshot), allow_nan=False)


def test_a_huge_file_and_a_pipe_are_refused_unread(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    os.mkfifo(tmp_path / "pipe")
    for name, cause in (("huge", "larger than 64 MiB"), ("pipe", "not a file")):
        with pytest.raises(InputError, match=cause):
            load_map(tmp_path / name)


def test_saving_through_a_link_keeps_the_link(saved, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    save_map(tmp_path / "link", saved[0])
    assert (tmp_path / "link").is_symlink()
    assert len(load_map(tmp_path / "real").objects) == 2


def test_the_picture_has_x_to_the_right_and_y_to_the_top(saved):
    picture = draw_top_down(saved[0], [POSE[:3, 3]])
    left, right = ((picture == class_colour(t.name)).all(2).nonzero() for t in SCENE)
    assert left[0].mean() < picture.shape[0] / 2 < right[0].mean()
    assert left[1].min() > picture.shape[1] / 2
    assert draw_top_down(Snapshot()).ndim == 3
