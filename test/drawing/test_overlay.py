from dataclasses import replace
from itertools import combinations, product

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbd_detector_ros import Detections
from rgbd_detector_ros.drawing.colours import box_colours, class_colour
from rgbd_detector_ros.drawing.overlay import draw_overlay
from rgbd_detector_ros.drawing.placement import place_label
from rgbd_detector_ros.geometry.cuboids import Cuboids

BLACK = np.zeros((480, 640, 3), np.uint8)
NAMES = [f"class_{number}" for number in range(300)]


def detections(names, boxes):
    return Detections(
        boxes=np.array(boxes, float).reshape(-1, 4),
        scores=np.linspace(0.9, 0.5, len(names)),
        class_names=names,
        positions=np.ones((len(names), 3)),
        cuboids=Cuboids.unknown(len(names)),
        attention=None,
        ground=None,
    )


def colour_distance(first, second):
    lab = cv2.cvtColor(np.array([[first, second]], np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
    return np.linalg.norm(lab[0] - lab[1])


@pytest.mark.parametrize(
    ("table", "cup"),
    [
        ((100, 200, 500, 400), (110, 180, 134, 204)),  # where the table's label would go
        ((100, 200, 500, 400), (104, 204, 128, 228)),
        ((0, 0, 640, 480), (2, 2, 26, 26)),  # no room above either
        ((0, 0, 640, 480), (614, 454, 638, 478)),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_cup_on_a_table_has_its_own_colour_and_no_label_on_it(table, cup, order):
    picture = draw_overlay(BLACK, detections(["table", "cup"][::order], [table, cup][::order]))
    left, top, right, bottom = cup
    assert not picture[top + 3 : bottom - 6, left + 3 : right - 3].any()
    assert tuple(picture[top + 12, left]) == class_colour("cup")
    assert tuple(picture[300, table[0]]) == class_colour("table")
    assert colour_distance(class_colour("cup"), class_colour("table")) > 100


def test_masks_get_one_light_tint_and_an_outline_and_the_small_one_is_on_top():
    boxes = [(100, 200, 500, 400), (150, 250, 250, 350), (700, 0, 720, 20)]
    logits = np.ones((3, 8, 8), np.float32)
    logits[0, :, 4:] = -1
    found = replace(
        detections(["table", "cup", "cup"], boxes), box_masks=logits, image_size=(640, 480)
    )
    picture = draw_overlay(BLACK, found)
    table, cup = np.array(class_colour("table")), np.array(class_colour("cup"))
    assert picture[380, 200] == pytest.approx(table / 4, abs=1)
    assert picture[300, 200] == pytest.approx(cup / 4, abs=1)
    assert picture[380, 299] == pytest.approx(table)
    assert not picture[210:390, 300:490].any()


def test_any_two_colours_differ_clearly():
    colours = set(map(class_colour, NAMES))
    assert len(colours) == 16
    assert min(colour_distance(*pair) for pair in combinations(colours, 2)) > 40


def test_neighbouring_classes_never_share_a_colour():
    boxes = np.array([[110, 170, 134, 198], [100, 200, 500, 400], [600, 0, 620, 20]])
    for small, large in product(NAMES, NAMES[:3]):
        colours = box_colours([small, large, small], boxes)
        assert (colours[0] == colours[1]) == (small == large)
        assert colours[1] == class_colour(large)
        assert colours[0] == colours[2]


def test_classes_that_are_far_apart_keep_their_usual_colours():
    boxes = np.array([[100 * index, 0, 100 * index + 20, 20] for index in range(40)])
    assert box_colours(NAMES[:40], boxes) == [class_colour(name) for name in NAMES[:40]]


def test_nothing_is_drawn_without_detections():
    assert not draw_overlay(BLACK, detections([], [])).any()


def test_a_label_wider_than_the_picture_is_cut():
    picture = draw_overlay(BLACK[:8, :30], detections(["washing_machine"], [[1, 1, 9, 7]]))
    assert picture.any(2).all(0).sum() > 10


@given(st.integers(-50, 690), st.integers(-50, 530), st.integers(1, 60), st.integers(1, 60))
def test_a_label_stays_in_the_picture_and_off_its_small_object(left, top, width, height):
    box = np.array([left, top, left + width, top + height]).clip(0, (640, 480, 640, 480))
    x1, y1, x2, y2 = place_label((120, 18), box, box[None], np.zeros((0, 4)), (640, 480))
    label = np.zeros((480, 640), bool)
    label[max(y1, 0) : y2, max(x1, 0) : x2] = True
    assert label.sum() == 120 * 18
    on_object = label[box[1] : box[3], box[0] : box[2]]
    assert on_object.sum() <= 0.06 * on_object.size
