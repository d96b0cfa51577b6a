from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rgbd_detector_ros import Frame, InputError
from rgbd_detector_ros.inference.detections import RjaAttention
from rgbd_detector_ros.inference.unknown import add_unknown_objects, check_model
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.testing.room import VGA_CAMERA, render_room

CAMERA = VGA_CAMERA.resized(320, 240)
TABLE = ((-0.6, 0, 0.7), (0.6, 0.75, 1.6))
CARTON = ((-0.3, 0.75, 1.0), (-0.15, 0.95, 1.1))
TIN = ((0.15, 0.75, 1.0), (0.3, 0.87, 1.12))
HANGING = ((-0.05, 1.15, 1.2), (0.1, 1.3, 1.3))


@pytest.fixture(scope="module")
def blank_outputs(detector):
    return detector.infer(detector.preprocess(Frame(np.zeros((24, 32, 3), np.uint8))))


@pytest.fixture(scope="module")
def scene(detector, blank_outputs):
    """Renders blocks, and gives network outputs that propose each, whatever the weights are."""

    def make(blocks, pitch=25, change=lambda boxes: boxes):
        depth, _, up = render_room(CAMERA, 1.4, pitch, furniture=[TABLE, *blocks])
        others = [[*blocks], *([TABLE, *blocks[:i], *blocks[i + 1 :]] for i in range(len(blocks)))]
        masks = [depth != render_room(CAMERA, 1.4, pitch, furniture=rest)[0] for rest in others]
        rgb, boxes = np.full((*depth.shape, 3), 90, np.uint8), []
        for index, mask in enumerate(masks):
            rgb[mask] = np.roll((220, 150, 30), index)
            rows, columns = np.nonzero(mask)
            boxes.append((columns.min(), rows.min(), columns.max() + 1, rows.max() + 1))
        boxes = change(np.float32(boxes))
        prepared = detector.preprocess(Frame(rgb, depth, CAMERA), up=up, camera_height=1.4)
        outputs = {name: np.zeros_like(array) for name, array in blank_outputs.items()}
        outputs["boxes"][: len(boxes)] = prepared.inputs.letterbox.boxes_to_fractions(boxes)
        outputs["objectness"][: len(boxes)] = np.linspace(0.8, 0.6, len(boxes))
        return prepared, outputs, masks[1:]

    return make


def _detect(detector, prepared, outputs, threshold=0.4):
    known = detector.postprocess(prepared, outputs, classes=["cup"])
    return add_unknown_objects(detector, prepared, outputs, known, threshold)


def _iou(a, b):
    return (a & b).sum() / (a | b).sum()


@settings(max_examples=6)
@given(pitch=st.floats(20, 35))
def test_what_stands_on_the_table_is_found_but_not_the_table_or_what_hangs(detector, scene, pitch):
    prepared, outputs, masks = scene([CARTON, TIN, HANGING], pitch)
    found = _detect(detector, prepared, outputs)
    assert found.class_names == ["object", "object"]
    for index, (low, high) in enumerate((CARTON, TIN)):
        assert _iou(found.masks[index], masks[index]) > 0.75
        assert found.cuboids.sizes[index, 2] == pytest.approx(high[1] - low[1], abs=0.03)
        assert found.points(index)[:, 0].mean() == pytest.approx((low[0] + high[0]) / 2, abs=0.03)
    assert not len(_detect(detector, prepared, outputs, 0.95))


def test_an_object_with_a_class_is_reported_once_and_unchanged(detector, scene):
    prepared, outputs, masks = scene([CARTON, TIN])
    outputs["scores"][2, detector.classes.index("cup")] = 0.5
    known = detector.postprocess(prepared, outputs, classes=["cup"])
    found = _detect(detector, prepared, outputs)
    assert found.class_names == ["object", "cup"]
    assert _iou(found.masks[0], masks[0]) > 0.75
    np.testing.assert_array_equal(found.masks[1], known.masks[0])
    np.testing.assert_array_equal(found.points(1), known.points(0))
    np.testing.assert_array_equal(found.attention.context[1], known.attention.context[0])

    graph = replace(known, attention=RjaAttention(np.ones((2, 2)), np.ones((1, 1)), (320, 240)))
    edges = add_unknown_objects(detector, prepared, outputs, graph).attention.edges
    assert edges.tolist() == [[0, 0], [0, 1]]


def test_a_box_on_a_part_grows_to_the_whole_object(detector, scene):
    def left_part(boxes):
        boxes[1, 2] -= 0.5 * (boxes[1, 2] - boxes[1, 0])
        return boxes

    prepared, outputs, masks = scene([CARTON], change=left_part)
    assert _iou(_detect(detector, prepared, outputs).masks[0], masks[0]) > 0.75


def test_without_depth_there_are_no_unknown_objects(detector, scene):
    prepared, outputs, _ = scene([CARTON])
    frame = prepared.frame
    for blind in (Frame(frame.rgb), replace(frame, depth=0 * frame.depth)):
        assert not len(_detect(detector, detector.preprocess(blind), outputs))


def test_a_model_without_objectness_is_refused():
    with pytest.raises(InputError, match="objectness"):
        check_model(Architecture(predictor="quality"))
