"""Training on the teacher's labels, from another model's layers, and choosing the defaults."""

import pytest
import torch
from tiny import BRIEF, TINY

from rgbd_detector_ros import Detector, InputError
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_ros.networks.predictors import Prediction
from rgbd_detector_training.data.batches import Targets
from rgbd_detector_training.data.dataset import Dataset
from rgbd_detector_training.data.labels import Vocabulary
from rgbd_detector_training.engine.defaults import set_defaults
from rgbd_detector_training.engine.distributed import ProcessGroup
from rgbd_detector_training.engine.losses import class_free, counted
from rgbd_detector_training.engine.train import train
from rgbd_detector_training.engine.trainer import Trainer
from rgbd_detector_training.evaluation.scores import evaluate
from rgbd_detector_training.recipes.recipe import Recipe
from rgbd_detector_training.teachers.labels import ImageLabels, TeacherLabels

CPU = ProcessGroup(torch.device("cpu"))


def _teach_discs(dataset, path, size=(160, 120)):
    """The teacher calls the discs plates. It saw three ghosts, and is unsure of a cup."""
    images = {}
    for number, sample in enumerate(dataset.with_classes(["red_disc"]).samples):
        objects = [("plate", 0.9, tuple(sample.boxes[0].astype(int))), ("cup", 0.4, (0, 0, 9, 9))]
        objects += [("ghost", 0.6, (150, 110, 158, 118))] * (number % 4 == 0)
        images[sample.rgb.name] = ImageLabels(size=size, fingerprint="", objects=objects)
    names = ("cup", "ghost", "plate")
    TeacherLabels(model_labelled_by=("test",), classes=names, images=images).save(path)
    return f"teacher_labels={path}"


@pytest.mark.parametrize("coco_file", [16], indirect=True)
def test_a_class_that_only_the_teacher_labelled_is_learned(coco_file, tmp_path, capsys):
    dataset, run = Dataset.load(coco_file), tmp_path / "run"
    squares, labels = dataset.with_classes(["square"]), _teach_discs(dataset, tmp_path / "t.xz")
    recipe = Recipe.load("cmac", [*TINY, labels, "validation=0.25", "detection.epochs=30"])
    train(recipe, [squares], run, "cpu")
    set_defaults(run, [squares], tmp_path / "final.safetensors")
    table = capsys.readouterr().out
    assert "| 4 | teacher |" in table.split("`plate` | yes")[1].splitlines()[0]
    assert "| 4 | people |" in table.split("`square` | yes")[1].splitlines()[0]

    detector = Detector.load(tmp_path / "final.safetensors", engine="torch")
    assert detector.classes == ("ghost", "plate", "square")
    assert detector.default_classes == ("plate", "square")
    frame = dataset.samples[0].frame()
    assert set(detector.detect_frame(frame, 0).class_names) == {"plate", "square"}
    assert set(detector.detect_frame(frame, 0, classes=["ghost"]).class_names) == {"ghost"}
    assert evaluate(detector, Dataset(("plate", "square"), dataset.samples)).ap50 > 80


def test_labels_of_other_images_are_refused(coco_file, tmp_path):
    dataset = Dataset.load(coco_file)
    labels = _teach_discs(dataset, tmp_path / "t.xz", size=(640, 480))
    with pytest.raises(InputError, match="labels no image of the data"):
        Trainer(Recipe.load("cmac", [*BRIEF, labels]), [dataset], CPU)


def test_the_teacher_says_nothing_of_the_absence_of_a_class_that_people_label_elsewhere():
    vocabulary = Vocabulary([["couch"], ["motorcycle"]], taught=["motorbike", "plate", "sofa"])
    assert vocabulary.classes == ("motorbike", "plate", "sofa")
    assert vocabulary.searched(vocabulary.classes).tolist() == [False, True, False]


def test_a_thing_of_an_unlabelled_class_is_not_background_for_the_objectness():
    regions = torch.tensor([[[0, 0, 0.2, 0.2], [0.4, 0.4, 0.6, 0.6], [0.8, 0.8, 1, 1]]])
    labelled, nothing = torch.tensor([[True, False]]), torch.zeros(1, 1, 4)
    targets = Targets(nothing, torch.tensor([[-1]]), nothing, labelled, labelled, ~labelled)
    logits = torch.tensor([[[3.0, -5], [-5, 3], [-5, -5]]])
    targets = class_free(regions, Prediction(logits, torch.zeros(1, 3, 4)), targets)
    assert counted(regions, torch.zeros(1, 3, 1), targets).flatten().tolist() == [1, 0, 1]


def test_a_warm_start_takes_each_class_by_name(coco_file, tmp_path):
    dataset = Dataset.load(coco_file)
    first = ["architecture.predictor=quality", "architecture.fine_channels=0"]
    old = Dataset(("cup", "couch"), dataset.samples)
    train(Recipe.load("cmac", [*BRIEF, *first]), [old], tmp_path / "old", "cpu")
    path = tmp_path / "old/model.safetensors"

    recipe = Recipe.load("cmac", [*BRIEF, f"start_from={path}"])
    started = Trainer(recipe, [Dataset(("sofa", "bowl"), dataset.samples)], CPU).weights()
    assert started.description.classes == ("bowl", "sofa")
    before, after = Weights.load(path).tensors, started.tensors
    rows = "heads.second_stages.0.predictor.classify.weight"
    assert torch.equal(after[rows][1], before[rows][0])
    assert not torch.equal(after[rows][0], before[rows][1])
    assert all(torch.equal(after[name], before[name]) for name in before if "streams" in name)
