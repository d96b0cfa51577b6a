from dataclasses import replace

import numpy as np
import pytest
from tiny import BRIEF

from rgbd_detector_ros import Detector, InputError
from rgbd_detector_ros.inference.inputs import prepare
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_training.data.dataset import Dataset
from rgbd_detector_training.engine.train import train
from rgbd_detector_training.evaluation.scores import evaluate
from rgbd_detector_training.recipes.recipe import Recipe


def _finetuned(base, dataset, out, *changes):
    settings = [f"base={base}", "views=3", "batch=3", "validation=0", "detection.steps=4", *changes]
    train(Recipe.load("finetune", settings), [dataset], out, "cpu")
    return out / "model.safetensors"


@pytest.fixture(params=["cmac", "rja"])
def base(request, coco_file, tmp_path):
    squares = Dataset.load(coco_file).with_classes(["square"])
    train(Recipe.load(request.param, BRIEF), [squares], tmp_path / "base", "cpu")
    return tmp_path / "base/model.safetensors"


def test_a_class_is_added_and_the_old_one_keeps_every_score(base, coco_file, tmp_path):
    dataset = Dataset.load(coco_file)
    # With depth for CMAC, and without for RJA.
    discs = dataset.with_classes(["red_disc"])
    model = _finetuned(base, discs, tmp_path / "run", "detection.steps=120")
    old, new = (Detector.load(path, engine="torch") for path in (base, model))
    assert new.classes == ("square", "red_disc")
    assert evaluate(new, dataset).per_class["red_disc"] > 80

    inputs = prepare(dataset.samples[0].frame(), old.architecture)
    before, after = (detector.engine.run(inputs, Stopwatch()) for detector in (old, new))
    boxes, scores = before["boxes"], before["scores"]
    more_boxes, more_scores = after["boxes"], after["scores"]
    assert more_boxes[: len(boxes)] == pytest.approx(boxes, abs=1e-5)
    assert more_scores[: len(boxes), :1] == pytest.approx(scores, abs=1e-5)
    assert not more_scores[len(boxes) :, :1].any()


@pytest.mark.parametrize("base", ["cmac"], indirect=True)
def test_classes_are_dropped_and_learned_again_without_depth(base, coco_file, tmp_path):
    dataset = Dataset.load(coco_file).without_depth()
    with pytest.raises(InputError, match="no class cow to drop; choose all, square"):
        _finetuned(base, dataset, tmp_path / "none", "drop=[cow]")

    both = _finetuned(base, dataset.with_classes(["red_disc"]), tmp_path / "both")
    again = _finetuned(both, dataset.with_classes(["square"]), tmp_path / "again", "drop=Square")
    before, after = (Detector.load(path, engine="torch") for path in (both, again))
    assert after.classes == ("red_disc", "square")
    inputs = prepare(dataset.samples[0].frame(), before.architecture)
    kept, now = (detector.engine.run(inputs, Stopwatch())["scores"] for detector in (before, after))
    assert np.allclose(now[: len(kept), 0], kept[:, 1], atol=1e-5)
    assert not now[: len(kept), 1].any()


@pytest.mark.parametrize("base", ["cmac"], indirect=True)
def test_labels_of_a_known_class_improve_it(base, coco_file, tmp_path):
    """The user calls the discs squares too, which the base took for background."""
    samples = Dataset.load(coco_file).samples
    dataset = Dataset(("square",), tuple(replace(one, labels=0 * one.labels) for one in samples))
    model = _finetuned(base, dataset, tmp_path / "run", "detection.steps=120")
    old, new = (Detector.load(path, engine="torch") for path in (base, model))
    assert new.classes == ("square",)
    assert evaluate(new, dataset).recall == 100 > evaluate(old, dataset).recall + 40
    inputs = prepare(dataset.samples[0].frame(), old.architecture)
    before, after = (detector.engine.run(inputs, Stopwatch())["scores"] for detector in (old, new))
    assert after[: len(before), :1] == pytest.approx(before, abs=1e-5)


@pytest.mark.parametrize("base", ["cmac"], indirect=True)
def test_a_class_that_is_off_by_default_is_learned_anew(base, coco_file, tmp_path):
    weights = Weights.load(base)
    turned_off = weights.description.model_copy(update={"off_by_default": ("square",)})
    replace(weights, description=turned_off).save(base)
    dataset = Dataset.load(coco_file)
    discs = _finetuned(base, dataset.with_classes(["red_disc"]), tmp_path / "discs")
    assert Weights.load(discs).description.off_by_default == ("square",)
    both = Weights.load(_finetuned(base, dataset, tmp_path / "both")).description
    assert (both.classes, both.off_by_default) == (("red_disc", "square"), ())
    assert (both.architecture.dropped, both.architecture.joined) == ((0,), ())
