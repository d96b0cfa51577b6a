"""Weights, runs and data sets that the first release wrote still open. See test/released/."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

from rgbd_detector_ros import Detector, InputError
from rgbd_detector_ros.cli.main import app
from rgbd_detector_ros.inference.weights import Description, Weights
from rgbd_detector_ros.networks.network import Network
from rgbd_detector_training.data.dataset import Dataset
from rgbd_detector_training.engine import first_release
from rgbd_detector_training.engine.checkpoint import Checkpoint
from rgbd_detector_training.engine.train import train
from rgbd_detector_training.evaluation.scores import evaluate
from rgbd_detector_training.recipes.recipe import Recipe

RELEASED = Path(__file__).parents[1] / "released"
TRAIN, MARKED = (Path(f"shapes/annotations/{name}.json") for name in ("train", "marked"))
# The command lines that started the two runs.
ARCHITECTURE = (
    "rows=6 columns=8 colour_layers=[2] channels=16 bottleneck=8 dilations=[1] proposals=8 "
    "embedding=8 local_size=3 global_size=4 context_steps=2 depth=null hidden=64"
)
INTERRUPTED = (
    f"train cmac --data {MARKED} --out interrupted --set views=3 --set batch=3 "
    "--set detection.epochs=45 --set detection.learning_rate=0.01 --set validation=0.25 "
) + " ".join(f"--set architecture.{setting}" for setting in ARCHITECTURE.split())
STARTED = (
    f"train finetune --data {TRAIN} --out started --model rja.safetensors "
    "--set views=3 --set batch=3 --set detection.steps=4"
)


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "released"))


def _resume(command):
    words = [*command.split(), "--resume", "--device=cpu"]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0


@pytest.mark.parametrize(
    ("model", "classes"), [("finetuned", ("square", "disc")), ("rja", ("square",))]
)
def test_weights_give_the_boxes_and_scores_that_the_release_gave(model, classes):
    detector = Detector.load(f"{model}.safetensors", "cpu", engine="torch")
    assert detector.classes == classes
    expected = json.loads(Path("detections.json").read_text())[model]
    for sample, released in zip(Dataset.load(TRAIN).samples[:4], expected, strict=True):
        frame = sample.frame()
        found = detector.detect(frame.rgb, frame.depth, frame.camera, 0.3)
        assert list(found.class_names) == released["classes"]
        assert found.scores == pytest.approx(released["scores"], abs=1e-3)
        assert found.boxes == pytest.approx(np.array(released["boxes"]), abs=0.05)
        assert found.positions[:, 2] == pytest.approx(1.5, abs=0.02)


@pytest.mark.parametrize("model", ["finetuned", "rja"])
def test_weights_open_with_every_tensor(model):
    weights = Weights.load(f"{model}.safetensors")
    rebuilt = Weights.of(weights.build(random_backbone=True), weights.description).tensors
    ranges = {f"int8_ranges.{name}": tensor for name, tensor in weights.int8_ranges.items()}
    torch.testing.assert_close(rebuilt | ranges, load_file(f"{model}.safetensors"), rtol=0, atol=0)


@pytest.mark.parametrize("annotations", [TRAIN, MARKED])
def test_a_data_set_opens_with_every_frame_and_box(annotations):
    dataset, coco = Dataset.load(annotations), json.loads(annotations.read_text())
    assert dataset.classes == ("disc", "square")
    assert [sample.rgb.name for sample in dataset.samples] == [f"{n}.png" for n in range(8)]
    boxes = np.vstack([sample.boxes for sample in dataset.samples])
    stored = np.array([box["bbox"] for box in coco["annotations"]])
    assert np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]) == pytest.approx(stored, abs=1e-3)
    labels = np.hstack([sample.labels for sample in dataset.samples])
    assert (labels + 1).tolist() == [box["category_id"] for box in coco["annotations"]]
    frame = dataset.samples[0].frame()
    assert (frame.depth[0, 0], frame.camera.fx, frame.camera.cx) == (3.0, 130, 75)


def test_a_set_without_marks_is_reviewed_and_a_marked_set_keeps_its_marks():
    assert len(Dataset.load(TRAIN).reviewed().samples) == 8
    marked = Dataset.load(MARKED)
    assert [sample.rgb.stem for sample in marked.reviewed().samples] == ["0", "2", "4"]
    assert [sample.rgb.stem for sample in marked.samples if sample.proposed] == ["1", "3", "5", "6"]


def test_a_checkpoint_resumes_to_the_end(monkeypatch):
    path, restored = Path("interrupted/checkpoint.safetensors"), []
    stored, restore = Checkpoint.from_bytes(path.read_bytes()), Checkpoint.restore

    def restore_and_record(self, phase, optimisers):
        restore(self, phase, optimisers)
        (snapshot := Checkpoint()).capture(phase, optimisers)
        restored.append({name: tensor.clone() for name, tensor in snapshot.state.items()})
        for optimiser in optimisers:
            for parameter, state in optimiser.state.items():
                assert {tensor.shape for tensor in state.values()} <= {parameter.shape, ()}

    monkeypatch.setattr(Checkpoint, "restore", restore_and_record)
    _resume(INTERRUPTED)
    torch.testing.assert_close(restored, [stored.state], rtol=0, atol=0)

    before = stored.losses["detection"]
    after = Checkpoint.from_bytes(path.read_bytes()).losses["detection"]
    assert (len(before), len(after)) == (70, 90)
    assert after[:70] == before
    assert np.mean(after[70:]) < 1.2 * np.mean(before[50:])
    detector = Detector.load("interrupted/model.safetensors", "cpu", engine="torch")
    assert evaluate(detector, Dataset.load(TRAIN)).ap50 > 90


def test_a_fine_tuning_recognises_its_base_and_its_data():
    _resume(STARTED)
    assert Weights.load("started/model.safetensors").description.classes == ("square", "disc")


def test_a_fine_tuning_recovers_a_base_that_no_longer_ships_from_its_checkpoint():
    architecture = Weights.load("rja.safetensors").description.architecture
    description = Description(architecture=architecture, classes=first_release.CLASSES)
    base = Weights.of(Network(architecture, len(description.classes)), description)
    base.save(Path("base.safetensors"))
    settings = ["base=base.safetensors", "views=2", "detection.steps=2", "validation=0"]
    train(Recipe.load("finetune", settings), [Dataset.load(TRAIN)], Path("run"), "cpu")

    recipe = Recipe.load("run/recipe.yaml", ["base=cmac"])
    recovered = first_release.replaced_base(Path("run"), recipe)
    assert recovered.description == description
    torch.testing.assert_close(recovered.tensors, base.tensors, rtol=0, atol=0)
    with pytest.raises(InputError, match="before its first step, on an earlier cmac"):
        first_release.replaced_base(Path("started"), recipe)


def test_a_run_still_refuses_other_settings_or_another_network():
    for other in (INTERRUPTED.replace("batch=3", "batch=4"), INTERRUPTED.replace("cmac", "rja")):
        with pytest.raises(InputError, match="another recipe"):
            _resume(other)
