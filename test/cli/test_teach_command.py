import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from teachable import proposed_box, teachable
from typer.testing import CliRunner

from rgbd_detector_ros import Frame, InputError
from rgbd_detector_ros.cli import teach
from rgbd_detector_ros.cli.main import app
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_ros.testing.recordings import recorded_frame, write_bag


@pytest.fixture(scope="module")
def folder(sample, tmp_path_factory):
    """A model, image files, and a bag whose second frame is those images."""
    folder, (rgb, depth, camera) = tmp_path_factory.mktemp("lesson"), sample
    teachable().save(folder / "base")
    cv2.imwrite(str(folder / "rgb.png"), rgb[..., ::-1])
    cv2.imwrite(str(folder / "depth.png"), np.round(1000 * depth).astype(np.uint16))
    (folder / "camera.json").write_text(json.dumps(camera.as_json()))
    images = enumerate((255 - rgb, rgb, 255 - rgb), 1)
    frames = (recorded_frame(image, depth, camera, stamp) for stamp, image in images)
    write_bag(folder / "bag", (message for frame in frames for message in frame))
    return folder


@pytest.fixture
def invoke(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return lambda text: CliRunner().invoke(
        app, f"teach Drill --model base {text}", catch_exceptions=False
    )


def test_files_and_a_bag_teach_the_same(invoke, sample, tmp_path):
    box = ",".join(map(str, proposed_box(teachable(), Frame(*sample))))
    files = f"rgb.png --depth depth.png --camera camera.json --box {box} --out {tmp_path}/new/a"
    assert "to detect drill" in invoke(files).output
    invoke(f"bag --frame 2 --box {box} --out {tmp_path}/b")
    from_files, from_bag = Weights.load(tmp_path / "new/a"), Weights.load(tmp_path / "b")
    assert from_files.description.taught_classes == ("drill",)
    assert from_files.fingerprint() == from_bag.fingerprint()

    with pytest.raises(InputError, match="exists"):
        invoke(files)
    assert Weights.load(tmp_path / "new/a").fingerprint() == from_files.fingerprint()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("rgb.png --box 1,2,3", "give left, top"),
        ("rgb.png" + " --box 0,0,99,99" * 6, "give 1 to 5"),
        ("rgb.png rgb.png --box 0,0,99,99", "2 images for 1 --box"),
        ("rgb.png --depth depth.png --depth depth.png --box 0,0,99,99", "2 --depth for 1 images"),
        ("rgb.png --depth depth.png --box 0,0,99,99", "needs intrinsics"),
        ("rgb.png --box 0,0,999,99", r"rgb\.png: the box 0,0,999,99 reaches outside"),
        ("missing.png --box 0,0,99,99", "no such file"),
        ("rgb.png --frame 1 --box 0,0,99,99", "no recording"),
        ("bag --box 0,0,99,99", "--frame"),
        ("bag --frame 4 --box 0,0,99,99", "no frame 4; choose from its 3"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(arguments, cause, invoke, tmp_path):
    with pytest.raises(InputError, match=cause):
        invoke(f"{arguments} --out {tmp_path}/new/model")
    assert not [*tmp_path.iterdir()]


@given(st.lists(st.floats(0, 8192), min_size=4, max_size=4))
def test_a_box_is_read_as_detect_prints_it(box):
    assert teach._parse_box(json.dumps(box)) == teach._parse_box(",".join(map(str, box))) == box
