from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.cocoeval import COCOeval

from rgbd_detector_ros import Detector, InputError
from rgbd_detector_ros.frames.files import write_picture
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_training.data.dataset import Dataset, Sample
from rgbd_detector_training.evaluation.scores import Evaluator, evaluate

BOXES = np.array([[0, 0, 100, 100], [200, 0, 300, 100], [400, 0, 500, 100]], np.float32)


def score(*detections, crowd=(False, False, False)):
    sample = Sample(None, None, None, BOXES, np.array([0, 0, 1]), np.array(crowd))
    evaluator = Evaluator(Dataset(("chair", "desk", "unlabelled"), (sample,)), ("chair", "desk"))
    names, boxes = [name for name, _ in detections], np.array([box for _, box in detections])
    scores = np.linspace(0.9, 0.1, len(names))
    evaluator.add(0, SimpleNamespace(boxes=boxes, scores=scores, class_names=names))
    return evaluator.scores()


def test_perfect_boxes_score_100_and_none_score_0():
    scores = score(("lamp", BOXES[0]), ("chair", BOXES[0]), ("chair", BOXES[1]), ("desk", BOXES[2]))
    assert (scores.ap50, scores.ap) == pytest.approx((100, 100))
    assert score().per_class == {"chair": 0, "desk": 0}


def test_a_worked_example():
    loose_desk = (400, 0, 500, 72)  # a hit at five of the ten IoU thresholds
    scores = score(
        ("chair", BOXES[0]), ("chair", BOXES[2]), ("chair", BOXES[1]), ("desk", loose_desk)
    )
    assert scores.per_class == pytest.approx(
        {"chair": (51 * 100 + 50 * 200 / 3) / 101, "desk": 100}
    )
    assert scores.per_class_ap["desk"] == pytest.approx(50)


def test_a_crowd_box_counts_neither_way():
    scores = score(("chair", BOXES[1]), ("chair", BOXES[0]), crowd=(False, True, False))
    assert scores.per_class["chair"] == pytest.approx(100)


def test_precision_and_recall_count_what_the_threshold_lets_through():
    scores = score(("chair", BOXES[0]), ("chair", BOXES[2]), ("desk", BOXES[2]))  # 0.9, 0.5, 0.1
    assert (scores.precision, scores.recall) == pytest.approx((50, 100 / 3))


def test_voc_names_are_matched_and_a_screen_counts_once():
    sample = Sample(None, None, None, BOXES, np.array([0, 0, 1]), np.zeros(3, bool))
    names = ["television", "monitor", "monitor", "table"]
    evaluator = Evaluator(Dataset(("tvmonitor", "diningtable"), (sample,)), names)
    scores = np.array([0.9, 0.8, 0.7, 0.6])
    evaluator.add(0, SimpleNamespace(boxes=BOXES[[0, 0, 1, 2]], scores=scores, class_names=names))
    assert evaluator.scores().per_class == pytest.approx({"tvmonitor": 100, "diningtable": 100})


@given(st.integers(0, 1000))
def test_ap_is_pycocotools_also_with_images_repeated(seed):
    random, classes = np.random.default_rng(seed), ("a", "b")
    images = []
    for _ in range(4):
        sample = Sample(None, None, None, BOXES, random.integers(2, size=3), np.arange(3) > 1)
        boxes = BOXES[random.integers(3, size=6)] + random.normal(0, 8, (6, 4))
        names = random.choice(classes, 6).tolist()
        images.append(
            (sample, SimpleNamespace(boxes=boxes, scores=random.random(6), class_names=names))
        )

    def evaluator_of(images):
        evaluator = Evaluator(Dataset(classes, tuple(sample for sample, _ in images)), classes)
        for index, (_, found) in enumerate(images):
            evaluator.add(index, found)
        return evaluator

    repeated = evaluator_of([images[index] for index in (0, 0, 2, 3, 3, 3)])
    reference = COCOeval(*repeated.as_coco(), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    scores = evaluator_of(images).scores(np.array([2, 0, 1, 3]))
    assert (scores.ap, scores.ap50) == pytest.approx(100 * reference.stats[:2], abs=1e-6)
    for name, ap50 in scores.per_class.items():
        precision = reference.eval["precision"][0, :, classes.index(name), 0, -1]
        assert ap50 == pytest.approx(100 * precision.mean(), abs=1e-6)


def found(*names, boxes=BOXES):
    return SimpleNamespace(boxes=boxes, scores=np.full(len(names), 0.9), class_names=names)


def test_synonyms_are_scored_under_the_sets_own_names():
    sample = Sample(None, None, None, BOXES, np.arange(3), np.zeros(3, bool))
    names = ("sofa", "television", "motorbike")
    evaluator = Evaluator(Dataset(("couch", "tv", "motorcycle"), (sample,)), names)
    evaluator.add(0, found(*names))
    assert evaluator.scores().per_class == pytest.approx(
        {"couch": 100, "tv": 100, "motorcycle": 100}
    )


def test_each_class_is_scored_only_on_the_frames_reviewed_for_it():
    reviewed = Sample(None, None, None, BOXES, np.array([0, 0, 1]), np.zeros(3, bool))
    samples = (
        reviewed,
        replace(reviewed, proposed=frozenset({"chair"})),
        replace(reviewed.with_boxes(np.zeros(3, bool)), unreviewed=frozenset({"chair", "desk"})),
    )
    evaluator = Evaluator(Dataset(("chair", "desk"), samples), ("chair", "desk"))
    evaluator.add(0, found("desk", boxes=BOXES[2:]))
    for index in (1, 2):
        evaluator.add(index, found("chair", "chair", "desk"))
    scores = evaluator.scores().as_json()
    assert scores["per_class"] == pytest.approx({"chair": 0, "desk": 100})
    assert (scores["precision"], scores["boxes_per_class"]) == (100, {"chair": 2, "desk": 2})
    counts = [scores[key] for key in ("frames", "boxes", "frames_left_out", "boxes_left_out")]
    assert counts == [2, 4, 1, 2]


def test_proposals_alone_give_no_score():
    sample = Sample(None, None, None, BOXES, np.zeros(3, int), np.zeros(3, bool))
    with pytest.raises(InputError, match="no reviewed boxes"):
        Evaluator(Dataset(("chair",), (replace(sample, proposed=frozenset({"chair"})),)), ["chair"])


def test_a_narrower_class_is_not_scored_with_the_wider_one(caplog):
    sample = Sample(None, None, None, BOXES, np.array([0, 0, 1]), np.zeros(3, bool))
    evaluator = Evaluator(Dataset(("armchair", "couch"), (sample,)), ("chair", "sofa"))
    evaluator.add(0, found("chair", "chair", "sofa"))
    assert evaluator.scores().per_class == pytest.approx({"armchair": 0, "couch": 100})
    assert "the model lacks armchair" in caplog.text


def test_a_class_that_is_off_by_default_is_scored_and_changes_no_other_score(sample, tmp_path):
    write_picture(tmp_path / "a.png", sample[0])
    box = np.float32([[110, 70, 690, 452]])
    frame = Sample(tmp_path / "a.png", None, None, box, np.zeros(1, int), np.zeros(1, bool))
    dataset = Dataset(("motorcycle",), (frame,))
    usual = Detector.load("cmac-fast", "cpu", engine="torch")
    description = Weights.load("cmac-fast").description
    off = description.model_copy(
        update={"off_by_default": (*description.off_by_default, "motorbike")}
    )
    by_name = Detector(off, usual.engine)
    assert "motorbike" not in by_name.default_classes
    assert evaluate(by_name, dataset) == evaluate(usual, dataset)
    assert evaluate(by_name, dataset).ap50 == 100
