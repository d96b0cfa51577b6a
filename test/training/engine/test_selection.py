"""Only reviewed labels train a class or validate a model."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from tiny import BRIEF
from typer.testing import CliRunner

from rgbd_detector_ros import Detector, InputError
from rgbd_detector_ros.cli.main import app
from rgbd_detector_ros.inference.weights import Description
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_training.data.dataset import Dataset
from rgbd_detector_training.engine.distributed import ProcessGroup
from rgbd_detector_training.engine.finetune import kept_classes
from rgbd_detector_training.engine.selection import select_data
from rgbd_detector_training.engine.trainer import Trainer
from rgbd_detector_training.evaluation.scores import evaluate
from rgbd_detector_training.recipes.recipe import Recipe

KNOWS_SQUARES = Path(__file__).parents[2] / "released/rja.safetensors"
BOTH = frozenset({"red_disc", "square"})
CPU = ProcessGroup(torch.device("cpu"))


def _with_states(dataset, reviewed, proposed=(), classes=BOTH):
    """The `classes` are reviewed or proposed in these frames, and unreviewed in the others."""

    def changed(frame, sample):
        if frame in reviewed:
            return sample
        sample = replace(sample, proposed=classes)
        return sample if frame in proposed else dataset.without_proposals(sample)

    return replace(dataset, samples=tuple(changed(*pair) for pair in enumerate(dataset.samples)))


def _frames(dataset):
    return [int(sample.rgb.stem) for sample in dataset.samples]


@pytest.mark.parametrize("coco_file", [18], indirect=True)
def test_an_object_drawn_in_3_frames_of_18_is_found_in_all_18(coco_file, tmp_path):
    coco = json.loads(coco_file.read_text())
    truth = Dataset.load(coco_file).with_classes(["red_disc"])
    drawn = (0, 7, 14)
    for image in coco["images"]:
        image["checked"] = ["red_disc"] if image["id"] in drawn else []
    coco["categories"] = coco["categories"][:1]
    boxes = coco["annotations"]
    coco["annotations"] = [
        box for box in boxes if box["category_id"] == 3 and box["image_id"] in drawn
    ]
    coco_file.write_text(json.dumps(coco))

    command = ["train", "finetune", f"--data={coco_file}", f"--out={tmp_path / 'run'}"]
    command += [f"--model={KNOWS_SQUARES}", "--set=detection.steps=100", "--device=cpu"]
    command += ["--set", "drop=square"]
    printed = CliRunner().invoke(app, command, catch_exceptions=False).stdout
    assert "used 3 frames and 3 boxes; left out 15 unreviewed frames" in printed
    detector = Detector.load(tmp_path / "run/model.safetensors", engine="torch")
    assert detector.classes == ("red_disc",)
    assert (len(truth.samples), evaluate(detector, truth).recall) == (18, 100)


def test_proposals_are_left_out_by_default(coco_file):
    dataset = _with_states(Dataset.load(coco_file), reviewed=range(4), proposed=range(4, 9))
    selection = select_data([dataset], Recipe.load("cmac", ["validation=0.25"]))
    assert sorted(_frames(selection.training[0]) + _frames(selection.validation)) == [0, 1, 2, 3]
    assert selection.report == [
        "training used 4 frames and 8 boxes; left out 8 unreviewed frames and 10 proposed boxes",
        "1 of the frames used are held out for validation",
    ]


def test_proposals_train_when_asked_for_but_never_validate(coco_file):
    dataset = _with_states(Dataset.load(coco_file), reviewed=range(8, 12), proposed=range(5))
    selection = select_data([dataset], Recipe.load("cmac", ["validation=0.5", "use_proposals=on"]))
    assert _frames(selection.validation) == [8, 9]
    assert _frames(selection.training[0]) == [0, 1, 2, 3, 4, 10, 11]
    assert "10 of the boxes used are unreviewed proposals" in selection.report


def test_a_held_out_frame_keeps_only_its_reviewed_classes(coco_file):
    squares = frozenset({"square"})
    dataset = _with_states(Dataset.load(coco_file), (), range(12), classes=squares)
    selection = select_data([dataset], Recipe.load("cmac", ["use_proposals=true"]))
    assert selection.training[0].labelled_classes == BOTH
    assert selection.validation.labelled_classes == {"red_disc"}

    selection = select_data([dataset], Recipe.load("cmac"))
    assert selection.training[0].classes == ("red_disc",)
    assert selection.report[0] == "no reviewed box, so not learned: square"


@pytest.mark.parametrize("recipe", ["cmac", "finetune"])
def test_a_set_with_only_proposals_needs_the_option(coco_file, recipe):
    dataset = _with_states(Dataset.load(coco_file), reviewed=(), proposed=range(12))
    with pytest.raises(InputError, match=r"no reviewed box .* 12 frames; .*--use-proposals"):
        select_data([dataset], Recipe.load(recipe), ["square"])
    selection = select_data([dataset], Recipe.load(recipe, ["use_proposals=true"]), ["square"])
    assert (len(selection.training[0].samples), len(selection.validation.samples)) == (12, 0)


def test_fine_tuning_says_which_labels_and_sets_it_leaves_out(coco_file):
    dataset = _named(coco_file, "drill", "tvmonitor")
    datasets, known = [dataset.with_classes(["tvmonitor"]), dataset], ["monitor", "television"]
    selection = select_data(datasets, Recipe.load("finetune", ["validation=0"]), known)
    assert selection.report[:2] == [
        "left out: tvmonitor (as monitor or television)",
        "data set 1 is not used: it has no reviewed frame of a class to learn",
    ]
    assert [used.classes for used in selection.training] == [("drill",)]
    with pytest.raises(InputError, match="label each box with one class"):
        select_data(datasets[:1], Recipe.load("finetune"), known)


def test_reviewing_a_frame_changes_what_a_run_is_recognised_by(coco_file):
    unreviewed = _with_states(Dataset.load(coco_file), range(11), classes=frozenset({"square"}))
    last = replace(unreviewed.samples[-1], unreviewed=frozenset())
    reviewed = replace(unreviewed, samples=(*unreviewed.samples[:-1], last))
    assert np.array_equal(last.boxes, unreviewed.samples[-1].boxes)
    recipe = Recipe.load("rja", BRIEF)
    assert Trainer(recipe, [unreviewed], CPU).digest() != Trainer(recipe, [reviewed], CPU).digest()


def test_a_softmax_refuses_partly_reviewed_frames(coco_file):
    dataset = _with_states(Dataset.load(coco_file), range(6), classes=frozenset({"square"}))
    with pytest.raises(InputError, match="every class reviewed in every frame"):
        Trainer(Recipe.load("rja-paper"), [dataset], CPU)


def _named(coco_file, *classes):
    return replace(Dataset.load(coco_file), classes=classes)


def test_fine_tuning_knows_a_synonym_and_learns_a_narrower_class(coco_file):
    datasets, recipe = [_named(coco_file, "couch", "armchair")], Recipe.load("finetune")
    selection = select_data(datasets, recipe, ["chair", "sofa"])
    assert selection.training[0].classes == ("couch", "armchair")
    assert selection.report[0] == "also learning classes that the model knows: couch (as sofa)"
    released = select_data(datasets, recipe, ["armchair", "sofa"], legacy=True)
    assert released.training[0].classes == ("couch",)


def test_a_class_is_dropped_by_its_synonym_but_not_by_a_narrower_word():
    base = Description(architecture=Architecture(), classes=("bed", "chair", "sofa"))
    assert kept_classes(base, Recipe.load("finetune", ["drop=chair"]).drop) == ["bed", "sofa"]
    assert kept_classes(base, ["Couch"]) == ["bed", "chair"]
    assert kept_classes(base, ["all"]) == []
    with pytest.raises(InputError, match="no class armchair to drop"):
        kept_classes(base, ["armchair"])


@pytest.mark.parametrize(
    ("legacy", "classes"),
    [(False, ("cup", "mug", "sofa")), (True, ("couch", "cup", "mug", "sofa"))],
)
def test_synonyms_are_one_class_except_in_a_released_run(coco_file, legacy, classes):
    datasets = [_named(coco_file, "sofa", "cup"), _named(coco_file, "couch", "mug")]
    trainer = Trainer(Recipe.load("rja", BRIEF), datasets, CPU, legacy)
    assert trainer.weights().description.classes == classes


def test_a_set_of_reviewed_frames_without_boxes_trains_as_background(coco_file):
    coco = json.loads(coco_file.read_text())
    images = [image | {"checked": ["square"]} for image in coco["images"]]
    empty = coco_file.with_name("empty.json")
    empty.write_text(json.dumps(coco | {"images": images, "annotations": []}))
    datasets = [Dataset.load(coco_file), Dataset.load(empty)]
    background = select_data(datasets, Recipe.load("cmac", ["validation=0"])).training[1]
    assert (background.classes, len(background.samples)) == (("square",), 12)
