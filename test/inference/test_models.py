"""What the shipped models find, and do not find."""

import cv2
import numpy as np
import pytest
import skimage.data

from rgbd_detector_ros import Detector
from rgbd_detector_ros.testing.room import VGA_CAMERA
from rgbd_detector_training.data.dataset import Dataset
from rgbd_detector_training.data.views import darkened
from rgbd_detector_training.evaluation.scores import evaluate

NYU, VOC = "nyuv2/annotations/nyu19_test.json", "voc2007/annotations/val.json"


@pytest.fixture(scope="module", params=["cmac", "rja", "cmac-fast", "rja-fast"])
def model(request):
    return Detector.load(request.param, "cpu")


def test_people_pets_and_vehicles_are_found(model, sample):
    assert "person" in model.detect(skimage.data.astronaut()).class_names
    assert model.detect(skimage.data.chelsea()).class_names == ["cat"]
    # No motorbike was ever seen with depth.
    assert model.detect(*sample).class_names.count("motorbike") == 1


@pytest.mark.parametrize("model", ["cmac", "rja", "cmac-fast"], indirect=True)
def test_the_motorbike_is_found_with_the_lights_off(model, sample):
    dark = darkened(sample[0], 0.02, np.random.default_rng(0))
    assert "motorbike" in model.detect(dark, *sample[1:]).class_names


@pytest.mark.parametrize("size", [(480, 640), (720, 1280)])
def test_black_and_noise_give_nothing(model, size):
    random, shape = np.random.default_rng(1), (*size, 3)
    black = np.zeros(shape, np.uint8)
    for rgb in (black, darkened(black, 0, random), random.integers(0, 256, shape, np.uint8)):
        assert model.detect(rgb).class_names == []


@pytest.mark.parametrize(
    "colour", [(255, 255, 255), (128, 128, 128), (222, 205, 170), (60, 90, 140)]
)
def test_a_blank_wall_gives_nothing(model, colour):
    flat = np.full((480, 640, 3), colour, np.uint8)
    lamp = cv2.getGaussianKernel(480, 400) * cv2.getGaussianKernel(640, 400).T
    lit = darkened(flat * (lamp / lamp.max())[..., None], 1, np.random.default_rng(1))
    for rgb in (flat, lit):
        assert model.detect(rgb).class_names == []
        assert model.detect(rgb, np.full((480, 640), 1.5), VGA_CAMERA).class_names == []


@pytest.mark.parametrize(
    ("name", "test_set", "ap50"),
    [("cmac", NYU, 64.3), ("rja", VOC, 82.3), ("cmac-fast", NYU, 45.2), ("rja-fast", VOC, 69.8)],
)
def test_the_model_keeps_its_released_score_on_thirty_frames(real_data, name, test_set, ap50):
    """In fp32, which is the same on every CPU. benchmarks/accuracy.py scores the whole sets."""
    dataset = Dataset.load(real_data / test_set)
    few = dataset.subset(np.linspace(0, len(dataset.samples) - 1, 30).astype(int))
    scores = evaluate(Detector.load(name, "cpu", precision="fp32"), few)
    assert scores.ap50 == pytest.approx(ap50, abs=0.3)
