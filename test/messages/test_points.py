from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.frames.transforms import transformed
from rgbd_detector_ros.geometry.clouds import Clouds
from rgbd_detector_ros.messages.points import MAX_POINTS, labelled_points
from rgbd_detector_ros.testing.blocks import Thing, looking, observe
from rgbd_detector_ros.testing.room import VGA_CAMERA

TABLE = Thing("", (0.8, 0, 0.35), (1, 1.4, 0.7))
CUP = Thing("cup", (0.8, 0.15, 0.75), (0.08, 0.08, 0.1))
BOX = Thing("box", (0.8, -0.15, 0.8), (0.06, 0.15, 0.2))
CLASSES = ("box", "cup", "paper", "table")
POSE = looking((0, 0, 1.2), (0.8, 0, 0.75))


def positions(points):
    return np.stack([points[axis] for axis in "xyz"], 1)


def things_hit(points):
    return (points["rgb"].view(np.uint32) >> 16).astype(int) - 1


def test_points_are_those_of_the_detections_with_their_colours_and_labels():
    frame, found = observe([TABLE, CUP, BOX], POSE)
    points = labelled_points(found, frame.rgb, CLASSES)
    for index, label in enumerate((1, 0)):
        own = points[points["instance"] == 1 + index]
        assert set(own["label"]) == {label}
        assert np.median(own["rgb"].view(np.uint32)) == (2 + index) << 16 | 100 << 8 | 200
        expected = {*map(tuple, found.points(index)[:, 2:])}
        assert np.mean([(z,) in expected for z in own["z"]]) > 0.99
        assert 0.85 * len(found.points(index)) < len(own) <= len(found.points(index))


@settings(max_examples=10)
@given(angle=st.floats(-1, 1), height=st.floats(1, 1.7))
def test_the_table_under_a_mask_that_is_too_large_is_left_out(angle, height):
    pose = looking((0.8 - 0.8 * np.cos(angle), 0.8 * np.sin(angle), height), (0.8, 0, 0.75))
    frame, found = observe([TABLE, CUP, BOX], pose, bleed=3)
    assert np.mean(transformed(found.points(0), pose)[:, 2] < 0.701) > 0.02
    points = labelled_points(found, frame.rgb, CLASSES)
    assert set(things_hit(points)) == {1, 2}


def test_a_flat_object_and_a_detected_table_are_kept():
    paper = Thing("paper", (0.8, 0, 0.701), (0.2, 0.3, 0.002))
    frame, found = observe([TABLE._replace(name="table"), paper], POSE)
    points = labelled_points(found, frame.rgb, CLASSES)
    assert np.sum(points["instance"] == 2) > 0.9 * len(found.points(1))
    assert np.sum(points["instance"] == 1) > 5000


def test_flying_pixels_and_holes_are_left_out():
    frame, found = observe([TABLE, BOX], POSE, bleed=1)
    box = frame.rgb[..., 0] == 2
    depth, edge = frame.depth.copy(), box & ~np.roll(box, 1, 0)
    depth[edge] += 0.04
    depth[::7, ::5], depth[3::7, ::5] = np.nan, np.inf
    ranges = found.clouds.depth_ranges + np.array([0, 0.1])
    found = replace(found, clouds=Clouds.of(replace(frame, depth=depth), found.boxes, ranges))
    points = labelled_points(found, frame.rgb, CLASSES)
    outside = np.abs(transformed(positions(points), POSE) - BOX.centre) - np.divide(BOX.size, 2)
    assert len(points) > 1000
    assert np.mean(outside.max(1) > 0.005) < 0.005


def test_large_objects_are_thinned_and_colour_may_have_another_size():
    frame, found = observe([TABLE._replace(name="table"), CUP, BOX], POSE, VGA_CAMERA)
    rgb = frame.rgb.repeat(2, 0).repeat(2, 1)
    boxes, larger = 2 * found.boxes, Frame(rgb, frame.depth, frame.camera)
    clouds = Clouds.of(larger, boxes, found.clouds.depth_ranges)
    found = replace(found, boxes=boxes, image_size=larger.size, clouds=clouds)
    points = labelled_points(found, rgb, CLASSES)
    assert len(points) <= MAX_POINTS
    assert np.mean(things_hit(points) == points["instance"] - 1) == pytest.approx(1, abs=0.02)
