import pickle

import pytest
import torch
from safetensors.torch import save

from rgbd_detector_ros import InputError
from rgbd_detector_ros.inference.weights import Weights, shipped_models
from rgbd_detector_training.engine import first_release

TENSORS = {"a": torch.ones(1)}


def test_saving_and_loading_loses_nothing(tmp_path):
    weights = Weights.load("cmac")
    weights.save(tmp_path / "copy.safetensors")
    copy = Weights.load(tmp_path / "copy.safetensors")
    assert copy.description == weights.description
    torch.testing.assert_close(copy.tensors, weights.tensors, rtol=0, atol=0)
    torch.testing.assert_close(copy.int8_ranges, weights.int8_ranges, rtol=0, atol=0)


@pytest.mark.parametrize("name", shipped_models())
def test_a_shipped_file_is_small_and_has_the_released_classes(name):
    assert shipped_models()[name].stat().st_size <= 10 * 2**20
    assert len(first_release.CLASSES) == 48
    assert set(first_release.CLASSES) <= set(Weights.load(name).description.classes)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (save(TENSORS)[:-2], "cut short"),
        (b"", "cut short"),
        (pickle.dumps({"weights": [1.0]}), "not a safetensors file"),
        (save(TENSORS), "another program's"),
        (save(TENSORS, {"rgbd_detector_format": "99"}), "format 99.*upgrade"),
        (save(TENSORS, {"rgbd_detector_format": "1", "description": "{}"}), "an unknown network"),
    ],
    ids=["cut", "empty", "pickle", "foreign", "newer", "undescribed"],
)
def test_other_files_are_refused(tmp_path, content, cause):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        Weights.load(tmp_path / "model")


def test_an_unknown_name_is_refused_with_the_choices():
    with pytest.raises(InputError, match="choose cmac"):
        Weights.load("yolo")
