import json
import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from rgbd_detector_ros import InputError, encode_hha
from rgbd_detector_ros.cli.main import app
from rgbd_detector_ros.cli.tables import print_table
from rgbd_detector_ros.frames.files import read_frame, write_picture
from rgbd_detector_ros.networks.pretrained import DINOV2_SMALL

PROGRAM = Path(sys.executable).with_name("rgbd-detector")


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout


@pytest.fixture
def stored(sample, tmp_path, monkeypatch):
    """The sample as files in the working directory, with depth in fifths of a millimetre."""
    rgb, depth, camera = sample
    monkeypatch.chdir(tmp_path)
    Path("depth").mkdir()
    units = np.round(5000 * depth).astype(np.uint16)
    for name in "ab":
        write_picture(Path(f"rgb/{name}.png"), rgb)
        cv2.imwrite(f"depth/{name}.png", units)
    Path("camera.json").write_text(json.dumps(asdict(camera) | {"depth_units_per_metre": 5000}))
    return rgb, units.astype(np.float32) / 5000, camera


def test_detect_prints_what_python_returns_and_draws_it(stored, detector):
    output = run("detect rgb --depth depth --camera camera.json --json --out out --device cpu")
    first, second = (json.loads(line)["detections"] for line in output.splitlines())
    expected = detector.detect(*stored)
    assert first == second
    assert [entry["class"] for entry in first] == expected.class_names
    np.testing.assert_allclose([entry["box"] for entry in first], expected.boxes, atol=0.06)
    np.testing.assert_allclose(
        [entry["position"] for entry in first], expected.positions, atol=1e-3
    )
    assert sorted(path.stem for path in Path("out").glob("a_*")) == [
        "a_attention",
        "a_hha",
        "a_overlay",
    ]


def test_a_damaged_file_is_reported_and_the_rest_are_processed(stored):
    Path("rgb/a.png").write_bytes(b"damaged")
    result = CliRunner().invoke(app, ["detect", "rgb", "--json"])
    assert json.loads(result.stdout)["file"] == "rgb/b.png"
    assert "a.png: damaged" in str(result.exception)


def test_an_unknown_position_is_null(stored):
    assert json.loads(run("detect rgb/a.png --json"))["detections"][0]["position"] is None
    assert "unknown" in run("detect rgb/a.png")


def test_hha_writes_the_encoding(stored):
    run("hha depth/a.png --camera camera.json --out hha.png")
    assert np.array_equal(read_frame(Path("hha.png")).rgb, encode_hha(*stored[1:]))


def test_the_depth_units_option_replaces_the_camera_files(stored):
    run("hha depth/a.png --camera camera.json --out hha.png --depth-units-per-metre 10000")
    assert np.array_equal(read_frame(Path("hha.png")).rgb, encode_hha(stored[1] / 2, stored[2]))


def test_hha_replaces_its_own_picture_but_keeps_a_photograph(stored):
    for _ in range(2):
        run("hha depth/a.png --camera camera.json --out hha.png")
    photograph = Path("rgb/a.png").read_bytes()
    with pytest.raises(InputError, match=r"rgb/a\.png exists"):
        run("hha depth/a.png --camera camera.json --out rgb/a.png")
    assert Path("rgb/a.png").read_bytes() == photograph


def test_the_demo_keeps_a_users_picture(stored):
    Path("rgb/a.png").rename("rgb/overlay.png")
    with pytest.raises(InputError, match=r"overlay\.png exists"):
        run("demo --out rgb")
    assert np.array_equal(read_frame(Path("rgb/overlay.png")).rgb, stored[0])


def test_models_lists_each_with_its_classes_and_scores(detector):
    cards = {card["name"]: card for card in json.loads(run("models --json"))}
    assert list(cards) == ["cmac", "cmac-fast", "rja", "rja-fast"]
    assert tuple(cards["cmac"]["classes"]) == detector.classes
    assert str(cards["rja"]["ap50"]["voc2007 val"]) in run("models")


def test_bench_names_each_stage():
    stages = json.loads(run("bench --frames 1 --device cpu --json"))["milliseconds"]
    network = ["colour", "hha", "depth", "neck", "fine", "heads", "projection"]
    assert [*stages] == ["gravity, floor", "resize", *network, "nms", "masks", "locate", "total"]
    assert stages.pop("total") == pytest.approx(sum(stages.values()))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("detect gone.png", "gone.png: no such file"),
        ("detect camera.json", "not an image"),
        ("detect rgb/a.png --depth depth/a.png", "give a camera file"),
        ("detect rgb/a.png --depth rgb/b.png --camera camera.json", "16-bit PNG"),
        ("detect rgb --depth . --camera camera.json", "no depth for it"),
        ("hha depth/a.png --camera camera.json --out depth/a.png", "is kept"),
    ],
)
def test_bad_input_is_refused(stored, command, cause):
    with pytest.raises(InputError, match=cause):
        run(command)


def test_an_error_is_one_line_without_a_traceback():
    result = subprocess.run([PROGRAM, "bench", "--model", "yolo"], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("error: no model 'yolo'")
    assert result.stderr.count("\n") == 1


def test_help_does_not_load_torch():
    program = "import sys, rgbd_detector_ros.cli.main; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_names_in_tables_stay_text(capsys):
    print_table(["class"], [["[bold]cup[/] :smile:"]])
    assert "[bold]cup[/] :smile:" in capsys.readouterr().out
    print_table(["class"], [["\x1b[2Jcup"]])
    assert r"\x1b[2Jcup" in capsys.readouterr().out


def test_the_demo_saves_what_the_node_publishes(tmp_path, sample):
    output = subprocess.check_output([PROGRAM, "demo", "--out", tmp_path], text=True)
    assert "box" in output
    assert "ms from publishing" in output
    for name in ("overlay", "attention", "hha"):
        picture = read_frame(tmp_path / f"{name}.png").rgb
        assert picture.shape == sample[0].shape
        assert not np.array_equal(picture, sample[0])


def test_prepare_readies_a_robot_that_was_never_connected(detector, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    offline["XDG_DATA_HOME"] = str(tmp_path / "data")

    def call(*words):
        command = [PROGRAM, *words, "--device", "cpu"]
        return subprocess.run(command, env=offline, capture_output=True, text=True)

    assert "prepare --backbone" in call("prepare").stderr
    assert "is not the facebook/dinov2-small" in call("prepare", "--backbone", __file__).stderr
    assert "rja is ready" in call("prepare", "--backbone", DINOV2_SMALL.cached()).stdout
    assert "is cached, so no network is needed" in call("doctor", "--no-topics").stdout
