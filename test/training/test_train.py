import json

import cv2
import pytest
from typer.testing import CliRunner

from rgbd_detector_ros import InputError
from rgbd_detector_ros.cli.main import app
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_training.dataset import Dataset
from rgbd_detector_training.recipe import Recipe
from rgbd_detector_training.train import train

TINY = [
    "architecture={rows: 6, columns: 8, colour_layers: [2], channels: 32, proposals: 8}",
    "views=3",
    "batch=3",
    "transfer.epochs=2",
]
BRIEF = [*TINY, "colour.epochs=1", "joint.epochs=1", "validation=0"]


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_the_commands_train_a_model_that_finds_held_out_objects(coco_file, tmp_path):
    run = tmp_path / "run"
    settings = [f"--set={each}" for each in (*TINY, "validation=0.25", "colour.epochs=60")]
    command = ["train", "cmac", f"--data={coco_file}", f"--out={run}", *settings]
    assert "red_disc" in CliRunner().invoke(app, command, catch_exceptions=False).stdout
    assert json.loads((run / "validation.json").read_text())["ap50"] > 80

    command = ["evaluate", str(coco_file), f"--model={run / 'model.safetensors'}", "--json"]
    scores = json.loads(CliRunner().invoke(app, command, catch_exceptions=False).stdout)
    assert scores["per_class"]["square"] > 80
    assert 30 < scores["ap"] <= scores["ap50"]


def test_the_seed_and_the_data_decide_the_weights_and_the_cache_does_not(coco_file, tmp_path):
    def trained(name, *overrides):
        train(
            Recipe.load("cmac", [*BRIEF, *overrides]),
            Dataset.load(coco_file),
            tmp_path / name,
            "cpu",
        )
        return Weights.load(tmp_path / name / "colour.safetensors").fingerprint()

    first = trained("cold")
    assert trained("warm") == first
    assert trained("reseeded", "seed=1") != first
    image = str(coco_file.parents[1] / "00.png")
    cv2.imwrite(image, 255 - cv2.imread(image))
    assert trained("edited") != first


def test_data_without_depth_trains_a_colour_model(coco_file, tmp_path):
    train(Recipe.load("cmac", BRIEF), Dataset.load(coco_file).without_depth(), tmp_path / "run")
    assert {path.stem for path in (tmp_path / "run").glob("*.safetensors")} == {"colour", "model"}


def test_an_earlier_run_is_never_overwritten(coco_file):
    with pytest.raises(InputError, match="not empty"):
        train(Recipe.load("cmac"), Dataset.load(coco_file), coco_file.parent)


@pytest.mark.parametrize(
    ("recipe", "override", "cause"),
    [
        ("yolo", "seed=1", "choose cmac"),
        ("cmac", "colour.epoch=1", "no key colour.epoch; choose from epochs"),
        ("cmac", "sead=1", "no key sead; choose from architecture, seed"),
        ("cmac", "batch=0", "batch: .*greater than 0"),
        ("cmac", "batch", "KEY=VALUE"),
    ],
)
def test_a_bad_recipe_is_refused_with_the_choices(recipe, override, cause):
    with pytest.raises(InputError, match=cause):
        Recipe.load(recipe, [override])
