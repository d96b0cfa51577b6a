from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from teachable import proposed_box, run, teachable

from rgbd_detector_ros import Detector, Frame, InputError
from rgbd_detector_ros.inference.engines import create_engine
from rgbd_detector_ros.inference.inputs import prepare
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_ros.networks.boxes import iou
from rgbd_detector_ros.networks.predictors.taught import CosineClassifier, MetricScale
from rgbd_detector_ros.teaching import Example, teach
from rgbd_detector_ros.teaching.examples import make_views

BOX = (100, 100, 300, 300)


@pytest.fixture(scope="module")
def frame(sample):
    return Frame(*sample)


@pytest.fixture(scope="module")
def taught(frame):
    base = teachable(fine_channels=8)
    return teach("thing", [Example(frame, proposed_box(base, frame))], base).weights


def test_a_real_object_is_found_in_another_view_and_not_elsewhere(detector, frame):
    from skimage import data

    known = detector.detect_frame(frame, 0.1, classes=["motorbike"])
    result = teach("My Bike", [Example(frame, known.boxes[0])])
    assert result.scores[0] > 0.8
    assert result.weights.description.classes == (*detector.classes, "my_bike")
    assert result.weights.int8_ranges.keys() == Weights.load("cmac").int8_ranges.keys()

    engine = create_engine(result.weights, "cpu", "torch", "fp32", 0)
    new = Detector(result.weights.description, engine)
    moved = np.pad(0.8 * frame.rgb, ((40, 20), (120, 0), (0, 0)), "edge").astype(np.uint8)
    found = new.detect(moved, classes=["my_bike"])
    expected = known.boxes[:1] + np.float32([120, 40, 120, 40])
    assert len(found) == 1
    assert iou(torch.tensor(found.boxes), torch.tensor(expected)) > 0.6
    assert not len(new.detect(data.coffee(), classes=["my_bike"]))


@pytest.mark.parametrize("network", ["cmac", "rja"])
def test_a_second_object_changes_no_earlier_score(network, frame, tmp_path):
    base = teachable(network)
    first = teach("first", [Example(frame, proposed_box(base, frame))], base)
    first.weights.save(tmp_path / "first")
    examples = [Example(Frame(frame.rgb), proposed_box(base, frame, rank)) for rank in (8, 9)]
    second = teach("second", examples, tmp_path / "first")
    assert second.weights.description.classes == ("cup", "kettle", "sofa", "first", "second")
    assert second.weights.description.taught_classes == ("first", "second")

    before, one, two = (run(model, frame) for model in (base, first.weights, second.weights))
    np.testing.assert_array_equal(two["scores"][:, :3], before.pop("scores"))
    np.testing.assert_allclose(two["scores"][:, 3], one["scores"][:, 3], atol=1e-4)
    assert one["scores"][:, 3].max() == pytest.approx(first.scores[0], abs=0.01)
    for name, array in before.items():
        np.testing.assert_array_equal(two[name], array)


def test_a_known_name_is_replaced_only_on_request_or_if_it_is_off(frame):
    base = teachable()
    examples = [Example(frame, proposed_box(base, frame))]
    with pytest.raises(InputError, match="has a class cup already"):
        teach("Cup", examples, base)
    kettle = teach("kettle", examples, base).weights
    assert kettle.description.off_by_default == ()
    cup = teach("cup", examples, kettle, replace=True).weights
    assert cup.description.classes == ("sofa", "kettle", "cup")
    scores = run(cup, frame)["scores"]
    np.testing.assert_array_equal(scores[:, 0], run(base, frame)["scores"][:, 2])
    np.testing.assert_allclose(scores[:, 1], scores[:, 2], atol=1e-4)


def test_only_a_single_example_sets_the_best_box_against_the_rest(taught, frame):
    def scores(exclusive):
        tensors = taught.tensors | {"heads.taught.exclusive": torch.tensor([exclusive])}
        return run(replace(taught, tensors=tensors), frame)["scores"][:, -1]

    assert taught.tensors["heads.taught.exclusive"].tolist() == [1]
    strict, lenient = scores(1.0), scores(0.0)
    assert strict.max() == lenient.max()
    assert (strict <= lenient).all()
    assert (strict < lenient).any()
    base = teachable()
    two = teach("a", [Example(frame, [proposed_box(base, frame), BOX])], base).weights
    assert two.tensors["heads.taught.exclusive"].tolist() == [0]


def test_openvino_gives_pytorchs_scores(taught, frame):
    inputs = prepare(frame, taught.description.architecture)
    scores = create_engine(taught, "cpu", "openvino", "fp32", 0).run(inputs, Stopwatch())["scores"]
    assert scores[:, -1].max() > 0.5
    np.testing.assert_allclose(scores.max(0), run(taught, frame)["scores"].max(0), atol=0.01)


def test_onnx_runtime_gives_pytorchs_scores(taught, frame):
    pytest.importorskip("onnxscript")
    from rgbd_detector_ros.inference.engines.onnx_runtime import ort
    from rgbd_detector_ros.inference.export import export_onnx

    architecture = taught.description.architecture
    inputs = prepare(frame, architecture)
    camera = frame.camera.scaled(architecture.depth_size[0] / frame.camera.width)
    floats = {"depth": inputs.depth, "intrinsics": camera.intrinsics, "dark": 0}
    floats |= {"up": inputs.view[:3], "camera_height": inputs.view[3]}
    feed = {name: np.float32([value]) for name, value in floats.items()}
    session = ort.InferenceSession(export_onnx(taught))
    (scores,) = session.run(["scores"], feed | {"rgb": inputs.rgb[None]})
    np.testing.assert_allclose(scores[0].max(0), run(taught, frame)["scores"].max(0), atol=0.01)


@pytest.mark.parametrize(
    ("name", "boxes", "cause"),
    [
        (" ", BOX, "the name is"),
        ("a,b", BOX, "without commas"),
        ("a\x1b", BOX, "printable"),
        ("x" * 65, BOX, "1 to 64"),
        ("a", [BOX] * 6, "6 boxes; give 1 to 5"),
        ("a", [], "give left, top"),
        ("a", "left", "give left, top"),
        ("a", (1, 2, float("nan"), 50), "give left, top"),
        ("a", (300, 300, 80, 80), "not a width and a height"),
        ("a", (0.1, 0.1, 0.5, 0.5), "fractions"),
        ("a", (600, 100, 900, 300), "outside the image of 741x500"),
        ("a", (0, 0, 5, 5), "proposes no box"),
    ],
)
def test_bad_lessons_are_refused(name, boxes, cause, frame):
    with pytest.raises(InputError, match=cause):
        teach(name, [Example(frame, boxes)], teachable())


def test_a_released_model_has_no_objectness_to_teach_with(frame):
    with pytest.raises(InputError, match="train finetune"):
        teach("a", [Example(frame, BOX)], Path(__file__).parents[1] / "released/rja.safetensors")


def test_a_black_example_is_refused(frame):
    with pytest.raises(InputError, match="too dark"):
        teach("a", [Example(Frame(0 * frame.rgb), BOX)], teachable())


@pytest.fixture(scope="module")
def architecture():
    return teachable().description.architecture


@given(st.integers(0, 100), st.integers(0, 40), st.sampled_from([0, 90, 180, 270]))
def test_every_views_box_is_on_the_object(architecture, left, top, rotation):
    rgb = np.full((90, 160, 3), 100, np.uint8)
    rgb[top : top + 50, left : left + 60] = 255
    example = Example(Frame(rgb), (left, top, left + 60, top + 50), rotation)
    (views,) = make_views([example], architecture)
    assert len(views) == 4
    for view in views:
        rows, columns = np.nonzero(view.inputs.rgb[..., 0] > 190)
        seen = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        assert view.boxes[0] * np.tile(architecture.colour_size, 2) == pytest.approx(seen, abs=1.5)


@pytest.mark.parametrize("distance", [0.5, 4])
def test_the_scale_is_the_inputs_width_in_metres(distance, frame, architecture):
    wall = Frame(frame.rgb, np.full_like(frame.depth, distance), frame.camera)
    _, depth, view, _ = map(torch.from_numpy, prepare(wall, architecture).arrays(architecture))
    log_width, valid = MetricScale()(depth, view).unbind(3)
    expected = distance * frame.camera.width / frame.camera.fx
    assert log_width[valid > 0].exp().numpy() == pytest.approx(expected, rel=0.01)


def test_the_classifier_is_a_cosine_about_each_classs_mean():
    torch.manual_seed(0)
    classifier, x = CosineClassifier(3, 8), torch.randn(5, 8)
    classifier.mean.normal_()
    classifier.direction.copy_(torch.nn.functional.normalize(torch.randn(3, 8)))
    expected = torch.cosine_similarity(x[:, None] - classifier.mean, classifier.direction, 2)
    torch.testing.assert_close(classifier(x), expected)
