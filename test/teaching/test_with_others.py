"""A taught class beside the model's own, through `Detector` and the export."""

import numpy as np
import pytest
import torch
from teachable import proposed_box, run, teachable

from rgbd_detector_ros import Detector, Frame, InputError
from rgbd_detector_ros.inference.engines import create_engine
from rgbd_detector_ros.networks.predictors.taught import Descriptors
from rgbd_detector_ros.teaching import Example, teach


@pytest.fixture(scope="module")
def lesson(sample):
    base, frame = teachable(), Frame(*sample)
    return frame, base, teach("thing", [Example(frame, proposed_box(base, frame))], base).weights


def test_the_other_classes_keep_their_boxes_scores_and_masks(lesson):
    frame, *models = lesson
    before, after = (
        Detector(weights.description, create_engine(weights, "cpu", "torch", "fp32", 0))
        for weights in models
    )
    threshold = 0.8 * float(run(models[0], frame)["scores"][:, 0].max())
    old, new = (detector.detect_frame(frame, threshold) for detector in (before, after))
    assert len(old)
    assert new.class_names[0] == "thing"
    others = new[np.array(new.class_names) != "thing"]
    assert others.class_names == old.class_names
    np.testing.assert_array_equal(others.scores, old.scores)
    np.testing.assert_allclose(others.box_masks, old.box_masks, atol=1e-4)


def test_the_size_is_measured_and_another_size_scores_lower(lesson):
    frame, base, _ = lesson
    wall = Frame(frame.rgb, np.full_like(frame.depth, 2), frame.camera)
    left, top, right, bottom = box = proposed_box(base, wall)
    predictor = teach("thing", [Example(wall, box)], base).weights.build().heads.taught
    diagonal = 2 * np.hypot(right - left, bottom - top) / frame.camera.fx
    assert float(predictor.shape[0, 0].exp()) == pytest.approx(diagonal, rel=0.02)

    shapes = predictor.shape + torch.tensor([[0.0, 0], [-1, 0], [1, 0]])
    regions = Descriptors(torch.ones(3, 384), *torch.ones(2, 3, 3), torch.ones(3, 1), shapes, 1)
    same, toy, giant = predictor.logits(regions)[:, 0]
    assert max(toy, giant) < same - 2


def test_a_class_matrix_cannot_hold_a_taught_class(lesson):
    pytest.importorskip("onnxscript")
    from rgbd_detector_ros.inference.export import export_onnx

    with pytest.raises(InputError, match="taught classes"):
        export_onnx(lesson[2], class_rows=3)
