import cv2
import numpy as np
import pytest

from rgbd_detector_ros.inference.lighting import brighten
from rgbd_detector_training.data.views import darkened


def test_a_lit_picture_is_left_alone_even_if_only_a_corner_is_lit(sample):
    torchlit = np.zeros_like(sample[0])
    torchlit[:150, :150] = sample[0][:150, :150]
    for rgb in (sample[0], torchlit):
        assert brighten(rgb)[0] is rgb
        assert not brighten(rgb)[1]


@pytest.mark.parametrize("exposure", [0.02, 0.08])
def test_a_dim_picture_comes_back(sample, exposure):
    rgb, blind = brighten(darkened(sample[0], exposure, np.random.default_rng(0)))
    assert not blind
    assert 70 < rgb.mean() < 160
    assert np.corrcoef(rgb.ravel(), cv2.blur(sample[0], (5, 5)).ravel())[0, 1] > 0.9


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 448, 3), (336, 448, 3)])
@pytest.mark.parametrize(("black_level", "noise"), [(0, 0), (0, 3), (16, 0), (10, 8)])
def test_darkness_is_not_stretched_into_a_picture(shape, black_level, noise):
    rgb = np.random.default_rng(0).normal(black_level, noise, shape).clip(0, 255).astype(np.uint8)
    assert brighten(rgb)[0] is rgb
    assert brighten(rgb)[1]


def test_a_small_light_changes_nothing(sample):
    for exposure, shows_nothing in ((0, True), (0.02, False)):
        dark = darkened(sample[0], exposure, np.random.default_rng(0))
        expected = brighten(dark)[0].mean()
        dark[101:121, 203:223] = 255
        rgb, blind = brighten(dark)
        assert blind == shows_nothing
        assert rgb.mean() == pytest.approx(expected, abs=3)


def test_a_very_noisy_picture_is_dark_for_a_model_that_says_so_but_is_still_brightened(sample):
    noisy, dim = (darkened(sample[0], share, np.random.default_rng(0)) for share in (0.015, 0.1))
    rgb, dark = brighten(noisy, dark_below=1)
    assert (dark, brighten(noisy)[1], brighten(dim, dark_below=1)[1]) == (True, False, False)
    assert np.array_equal(rgb, brighten(noisy)[0])
