"""Masks and points through the whole detector, for boxes that the tests supply."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from rgbd_detector_ros import Detector, Frame
from rgbd_detector_ros.frames.rotation import Rotation
from rgbd_detector_ros.testing.room import VGA_CAMERA as CAMERA
from rgbd_detector_ros.testing.room import render_room

TABLE_TOP, CUP_RADIUS, CUP_HEIGHT = 0.75, 0.04, 0.1


@pytest.fixture(scope="module")
def fast():
    return Detector.load("cmac-fast", "cpu")


def render_cup(distance, pitch):
    """A cup on a table. Depth has noise, flying pixels and holes, and lies a pixel off colour."""
    reach, drop = distance * np.cos(np.radians(pitch)), distance * np.sin(np.radians(pitch))
    table = ((-0.6, 0, reach - 0.25), (0.6, TABLE_TOP, reach + 0.6))
    depth, heights, up = render_room(CAMERA, TABLE_TOP + drop, pitch, furniture=[table])
    v, u = np.indices(depth.shape)
    rays = np.dstack([*CAMERA.rays(u, v), np.ones(u.shape)])
    x, y, z = rays[..., 0], rays @ up + 1e-12, rays @ np.cross([1, 0, 0], -up)
    flat = x**2 + z**2
    root = np.sqrt(((z * reach) ** 2 - flat * (reach**2 - CUP_RADIUS**2)).clip(min=0))
    ends = np.sort([-drop / y, (CUP_HEIGHT - drop) / y], 0)
    enters = np.maximum((z * reach - root) / flat, ends[0])
    mask = enters < np.minimum((z * reach + root) / flat, ends[1])

    random = np.random.default_rng(0)
    rgb = np.where(heights[..., None] > TABLE_TOP - 0.01, (160, 120, 80), (190, 190, 180))
    rgb[mask] = (60, 90, 170)
    rgb = (rgb + random.normal(0, 4, rgb.shape)).astype(np.uint8)
    depth = cv2.GaussianBlur(np.where(mask, enters, depth).astype(np.float32), (0, 0), 1.2)
    depth = np.roll(depth, 1, 1) + random.normal(0, 0.002, depth.shape) * depth**2
    depth[random.random(depth.shape) < 0.03] = 0
    centre = -(drop - CUP_HEIGHT / 2) * up + reach * np.cross([1, 0, 0], -up)
    return Frame(rgb, depth.astype(np.float32), CAMERA), mask, centre


def detect_around(detector, frame, mask, **options):
    """The detector's result if its network had found the mask's box, 2 pixels too large."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    box = np.array([[left - 2, top - 2, left + width + 2, top + height + 2.0]])
    prepared = detector.preprocess(frame, **options)
    scores = np.zeros((1, len(detector.classes)), np.float32)
    scores[0, detector.classes.index(detector.default_classes[0])] = 0.9
    given = {"boxes": prepared.inputs.letterbox.boxes_to_fractions(box), "scores": scores}
    return detector.postprocess(prepared, detector.infer(prepared) | given)


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


@pytest.mark.parametrize("model", ["detector", "fast"])
@pytest.mark.parametrize(("distance", "pitch"), [(0.5, 45), (0.8, 15), (1, 30), (1.5, 20)])
def test_a_cup_of_8_cm_gets_a_box_of_at_most_14(request, model, distance, pitch):
    frame, mask, centre = render_cup(distance, pitch)
    found = detect_around(request.getfixturevalue(model), frame, mask)
    sizes, points = found.cuboids.sizes[0], found.points(0)
    print(f"{model} at {distance} m: {(100 * sizes).round(1)} cm")
    assert iou(found.masks[0], mask) > 0.8
    assert 0.06 < sizes[:2].max() <= 0.14
    assert sizes[2] == pytest.approx(CUP_HEIGHT, abs=0.025)
    assert np.linalg.norm(found.positions[0] - centre) < 0.05
    assert np.linalg.norm(found.positions[0] - points.mean(0)) < 0.02
    assert len(points) > 0.7 * mask.sum()
    assert np.linalg.norm(points - centre, axis=1).max() < 0.11


def test_without_depth_there_are_masks_but_no_points(fast):
    frame, mask, _ = render_cup(0.5, 45)
    found = detect_around(fast, Frame(frame.rgb), mask)
    assert iou(found.masks[0], mask) > 0.8
    assert found.points(0).shape == (0, 3)
    assert np.isnan(found.covariances).all()


def test_points_outlive_the_depth_buffer_and_ignore_a_moved_box(fast):
    frame, mask, _ = render_cup(0.5, 45)
    expected = detect_around(fast, frame, mask).points(0)
    found = detect_around(fast, frame, mask)
    frame.depth[...] = 3
    carried = replace(found, boxes=found.boxes + 40)
    np.testing.assert_array_equal(found.points(0), expected)
    np.testing.assert_array_equal(carried.points(0), expected)
    assert iou(carried.masks[0], np.roll(found.masks[0], (40, 40), (0, 1))) > 0.99


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_turned_camera_gives_the_turned_mask(fast, sample, degrees):
    rgb, depth, camera = sample
    region = np.zeros(depth.shape, bool)
    region[70:440, 90:690] = True
    upright = detect_around(fast, Frame(*sample), region)
    back = Rotation(degrees).inverse
    for _ in range(back.degrees // 90):
        camera = camera.transposed().mirrored()
    frame = Frame(back.of_image(rgb), back.of_image(depth), camera)
    turned = detect_around(fast, frame, back.of_image(region), rotation=degrees)
    assert iou(turned.masks[0], back.of_image(upright.masks[0])) > 0.95
    assert turned.positions[0] == pytest.approx(back.matrix @ upright.positions[0], abs=0.02)
    expected = back.matrix @ upright.points(0).mean(0)
    assert turned.points(0).mean(0) == pytest.approx(expected, abs=0.02)
