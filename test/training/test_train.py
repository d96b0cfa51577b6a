import json

import cv2
import pytest
import torch
from typer.testing import CliRunner

from rgbd_detector_ros import Detector, InputError
from rgbd_detector_ros.cli.main import app
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_training.dataset import Dataset
from rgbd_detector_training.optimiser import orthogonalise
from rgbd_detector_training.recipe import Recipe
from rgbd_detector_training.train import train

TINY = [
    "architecture={rows: 6, columns: 8, colour_layers: [2], channels: 32, proposals: 8}",
    "views=3",
    "batch=3",
    "transfer.epochs=2",
]
BRIEF = [*TINY, "detection.epochs=1", "validation=0"]


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_the_commands_train_a_model_that_finds_held_out_objects(coco_file, tmp_path):
    run = tmp_path / "run"
    settings = [f"--set={each}" for each in (*TINY, "validation=0.25", "detection.epochs=60")]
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
        return Weights.load(tmp_path / name / "model.safetensors").fingerprint()

    first = trained("cold")
    assert trained("warm") == first
    assert trained("reseeded", "seed=1") != first
    image = str(coco_file.parents[1] / "00.png")
    cv2.imwrite(image, 255 - cv2.imread(image))
    assert trained("edited") != first


def test_a_model_trained_without_depth_ignores_it(coco_file, tmp_path):
    dataset = Dataset.load(coco_file)
    train(Recipe.load("cmac", BRIEF), dataset.without_depth(), tmp_path / "run")
    detector, frame = Detector.load(tmp_path / "run/model.safetensors"), dataset.samples[0].frame()
    alone = detector.detect(frame.rgb, score_threshold=0)
    given = detector.detect(frame.rgb, frame.depth, frame.camera, score_threshold=0)
    assert given.scores == pytest.approx(alone.scores)


def test_orthogonalising_keeps_directions_and_evens_their_sizes():
    matrix = torch.randn(96, 64, generator=torch.manual_seed(0)) * torch.linspace(0.1, 2, 64)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert (left.T @ orthogonalise(matrix).float() @ right.T - torch.eye(64)).abs().max() < 0.35


def test_an_earlier_run_is_never_overwritten(coco_file):
    with pytest.raises(InputError, match="not empty"):
        train(Recipe.load("cmac"), Dataset.load(coco_file), coco_file.parent)


@pytest.mark.parametrize(
    ("recipe", "override", "cause"),
    [
        ("yolo", "seed=1", "choose cmac"),
        ("cmac", "transfer.epoch=1", "no key transfer.epoch; choose from epochs"),
        ("cmac", "sead=1", "no key sead; choose from architecture, seed"),
        ("cmac", "batch=0", "batch: .*greater than 0"),
        ("cmac", "batch", "KEY=VALUE"),
    ],
)
def test_a_bad_recipe_is_refused_with_the_choices(recipe, override, cause):
    with pytest.raises(InputError, match=cause):
        Recipe.load(recipe, [override])
