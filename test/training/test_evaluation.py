from types import SimpleNamespace

import numpy as np
import pytest

from rgbd_detector_training.dataset import Dataset, Sample
from rgbd_detector_training.evaluation import Evaluator

BOXES = np.array([[0, 0, 100, 100], [200, 0, 300, 100], [400, 0, 500, 100]], np.float32)


def score(*detections, crowd=(False, False, False)):
    sample = Sample(None, None, None, BOXES, np.array([0, 0, 1]), np.array(crowd))
    evaluator = Evaluator(Dataset(("chair", "desk", "unlabelled"), (sample,)))
    names, boxes = [each[0] for each in detections], np.array([each[1] for each in detections])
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
