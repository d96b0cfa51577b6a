import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbd_detector_ros.geometry.positions import locate
from rgbd_detector_ros.geometry.synthetic import VGA_CAMERA as CAMERA


@given(st.integers(20, 500), st.integers(20, 350), st.floats(0.5, 4), st.sampled_from([1, 2]))
def test_the_object_is_located_and_not_the_wall_behind_it(left, top, distance, coarser):
    depth = np.full((480, 640), distance + 2, np.float32)
    depth[top : top + 100, left : left + 100] = distance
    depth[np.random.default_rng(0).random(depth.shape) < 0.2] = np.nan
    loose_box = np.array([[left - 15, top - 15, left + 115, top + 115]], float)
    ray = np.array([(left + 49.5 - CAMERA.cx) / CAMERA.fx, (top + 49.5 - CAMERA.cy) / CAMERA.fy, 1])
    position = locate(loose_box, depth[::coarser, ::coarser], CAMERA)[0]
    assert position == pytest.approx(distance * ray, abs=0.012 * distance)


def test_no_readings_give_no_position():
    depth = np.zeros((480, 640), np.float32)
    assert np.isnan(locate(np.array([[0.0, 0, 640, 480]]), depth, CAMERA)).all()
    assert locate(np.zeros((0, 4)), depth, CAMERA).shape == (0, 3)
