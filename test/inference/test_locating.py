import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rgbd_detector_ros.geometry.cuboids import fit_cuboids
from rgbd_detector_ros.geometry.ground import Ground
from rgbd_detector_ros.geometry.patches import INSIDE, MASK_SIDE, SIDE, STEPS
from rgbd_detector_ros.inference.locating import locate
from rgbd_detector_ros.testing.room import VGA_CAMERA as CAMERA
from rgbd_detector_ros.testing.room import render_room

LEVEL = Ground(np.array([0, -1.0, 0]), 1.5)
SMALL = CAMERA.resized(160, 120)


@given(st.integers(20, 500), st.integers(20, 250), st.floats(0.5, 4), st.sampled_from([1, 2]))
def test_the_object_is_located_and_not_the_wall_behind_it(
    locate_boxes, left, top, distance, coarser
):
    depth = np.full((480, 640), distance + 2, np.float32)
    depth[top : top + 100, left : left + 100] = distance
    depth[np.random.default_rng(0).random(depth.shape) < 0.2] = np.nan
    loose_box = np.array([[left - 15, top - 15, left + 115, top + 115]], float)
    ray = np.array([(left + 49.5 - CAMERA.cx) / CAMERA.fx, (top + 49.5 - CAMERA.cy) / CAMERA.fy, 1])
    positions, cuboids, *_ = locate_boxes(loose_box, depth[::coarser, ::coarser], CAMERA, LEVEL)
    assert positions[0] == pytest.approx(distance * ray, abs=0.015 * distance)
    assert cuboids.centres[0] == pytest.approx(distance * ray, abs=0.02 * distance)
    assert np.sort(cuboids.sizes[0]) == pytest.approx(
        distance * np.array([0, 0.19, 0.19]), abs=0.03 * distance + 0.02
    )


@settings(max_examples=25)
@given(st.floats(0.3, 1.6), st.floats(5, 10), st.floats(-10, 10), st.floats(-5, 5))
def test_a_cupboard_behind_a_post_gets_an_upright_box_of_its_own(
    locate_boxes, height, pitch, yaw, roll
):
    cupboard, post = ((-0.4, 0, 3), (0.4, 1, 3.4)), ((-0.07, 0, 1.8), (0.07, 2, 1.9))
    pose = (SMALL, height, pitch, yaw, roll)
    rows, columns = np.nonzero(render_room(*pose, [cupboard])[0] < render_room(*pose, [])[0])
    box = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1.0]])
    depth, _, up = render_room(*pose, [cupboard, post])
    (centre,), (axes,), (size,) = locate_boxes(box, depth, SMALL, Ground(up, height))[1]
    assert axes[:, 2] == pytest.approx(up, abs=1e-5)
    assert np.linalg.det(axes) == pytest.approx(1, abs=1e-5)
    assert np.hypot(3.1, height - 0.5) == pytest.approx(np.linalg.norm(centre), abs=0.25)
    assert size[1:] == pytest.approx([0.8, 1], abs=0.15)
    assert size[0] < 0.5


@given(st.floats(-44, 44))
def test_two_sides_of_a_block_give_its_yaw_and_size(degrees):
    along, height = np.random.default_rng(0).random((2, 400))
    first = np.arange(400) < 250
    sides = np.stack([np.where(first, 0, 0.6 * along), np.where(first, along, 0), height], 1)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    axes = np.array([[-sin, -cos, 0], [0, 0, -1], [cos, -sin, 0]])
    cuboids = fit_cuboids((sides @ axes.T)[None], np.ones((1, 400)), LEVEL.up)
    assert np.abs(cuboids.axes[0].T @ axes).max(1) == pytest.approx(1, abs=0.003)
    assert np.sort(cuboids.sizes[0]) == pytest.approx([0.6, 1, 1], abs=0.08)


@pytest.mark.parametrize("missing", [0, np.nan, np.inf, -np.inf, -1, 65.535])
def test_no_readings_give_no_position(locate_boxes, missing):
    depth = np.full((480, 640), missing, np.float32)
    depth[:, :100] = 2
    boxes = np.array([[200.0, 0, 640, 480], [0, 0, 100, 100]])
    result = locate_boxes(boxes, depth, CAMERA, LEVEL)
    for field in (result.positions, result.covariances, *result.cuboids):
        assert np.isnan(field[0]).all()
        assert np.isfinite(field[1]).all()
    assert locate_boxes(boxes[:0], depth, CAMERA, LEVEL)[0].shape == (0, 3)


@given(st.floats(0.3, 5), st.floats(0.02, 0.5), st.integers(0, 2**32 - 1))
def test_a_covariance_is_positive_definite_and_grows_with_doubt(distance, angle, seed):
    side = 2 * distance * angle
    across, down = np.meshgrid(side * STEPS, side * STEPS)
    z = distance + 0.1 * side * np.random.default_rng(seed).random(across.shape)
    points = np.stack([across, down, z]).astype(np.float32)[None].repeat(2, 0)
    logits = np.float32([8, 0.5])[:, None, None] * np.ones((MASK_SIDE, MASK_SIDE), np.float32)
    sure, unsure = locate(points, logits, np.full(2, angle), LEVEL.up).covariances
    np.testing.assert_allclose(sure, sure.T, atol=1e-6 * sure.max())
    assert np.linalg.eigvalsh(sure).min() > 0
    assert np.linalg.eigvalsh(unsure - sure).min() > 0


def test_an_object_that_gives_no_readings_is_not_placed_on_the_wall_behind_it():
    logits = np.full((1, MASK_SIDE, MASK_SIDE), -5, np.float32)
    logits[:, 4:-4, 4:-4] = 5
    points = np.ones((1, 3, SIDE, SIDE), np.float32)
    points[INSIDE] *= logits < 0
    assert np.isnan(locate(points, logits, np.array([0.1]), LEVEL.up).positions).all()
