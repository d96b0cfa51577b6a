"""`map BAG`."""

import pytest
from PIL import Image

from rgbd_detector_ros import Detector, InputError
from rgbd_detector_ros.mapping.files import load_map, summary
from rgbd_detector_ros.testing.recordings import MESSAGE_TYPES as TYPES
from rgbd_detector_ros.testing.recordings import recorded_frame, write_bag


@pytest.fixture(scope="module")
def fast():
    return Detector.load("cmac-fast", "cpu")


@pytest.fixture
def record(sample, tmp_path, fast, monkeypatch):
    monkeypatch.setattr(Detector, "load", lambda **_: fast)  # loading takes seconds

    def bag(parent, frames):
        link = TYPES.TransformStamped(
            header=TYPES.Header(frame_id=parent), child_frame_id="optical"
        )
        link.transform.translation = TYPES.Vector3(x=10.0, y=0.0, z=1.0)
        link.transform.rotation = TYPES.Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)
        tf = [("/tf_static", TYPES.TFMessage(transforms=[link]))] if parent else []
        images = (m for n in range(frames) for m in recorded_frame(*sample, 5 + n / 5))
        write_bag(tmp_path / "bag", [*tf, *images])
        return tmp_path / "bag"

    return bag


def test_the_map_is_printed_drawn_and_saved_but_never_overwritten(run, record, tmp_path):
    bag, out = record("map", 7), tmp_path / "out"
    (printed,) = run("map", bag, "--json", "--out", out, "--score-threshold", 0.2)
    first = printed["objects"][0]
    assert printed["frame"] == "map"
    assert [*first] == ["id", "class", "score", "position", "size", "yaw"]
    assert 11 < first["position"][0] < 16
    assert summary(load_map(out / "objects.json")) == printed
    assert max(Image.open(out / "objects.png").size) == 1280
    with pytest.raises(InputError, match=r"objects\.json exists, and is kept"):
        run("map", bag, "--out", out)


@pytest.mark.parametrize("parent", ["", "base_link"])
def test_a_bag_without_a_fixed_frame_is_refused(run, record, tmp_path, parent):
    with pytest.raises(InputError, match="there is no fixed frame"):
        run("map", record(parent, 1), "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
