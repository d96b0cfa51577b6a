import numpy as np
import pytest
import torch

from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.geometry.patches import INSIDE, MASK_SIDE
from rgbd_detector_ros.networks.boxes import crop
from rgbd_detector_ros.networks.segmenter.network import FEATURES, Prompts, Segmenter
from rgbd_detector_training.data.views import Crop
from rgbd_detector_training.segmenter.examples import Scene, View, examples
from rgbd_detector_training.segmenter.scenes import rendered_examples
from rgbd_detector_training.segmenter.train import train


@pytest.mark.parametrize("mirrored", [False, True])
def test_an_examples_boxes_find_the_object_in_a_cropped_and_padded_view(mirrored):
    mask = np.zeros((120, 160), np.uint8)
    mask[40:90, 50:70] = mask[70:90, 50:110] = 255
    box, window = np.array([[50.0, 40, 110, 90]]), Crop(30, 10, 100, 105, mirrored)
    scene = Scene(Frame(np.dstack([mask] * 3)), None, box, [mask], np.zeros(1, int), box)
    seen = np.pad(window.of_image(mask, (0,)), ((0, 0), (0, 40)))
    canvas = torch.tensor(seen[:, :: -1 if mirrored else 1].copy())[None, ..., None].float()
    (example,) = examples(
        scene, View(window, np.array([140, 105]), None), 6, np.random.default_rng(0)
    )
    pooled = crop(canvas, torch.from_numpy(example.boxes)[None], MASK_SIDE)[0, ..., 0]
    assert np.mean((pooled.numpy() > 127) == (example.masks[INSIDE] > 127)) > 0.98
    np.testing.assert_array_equal(example.colours[..., 0], example.masks)


def test_training_learns_rendered_blocks_and_the_file_keeps_them(tmp_path):
    torch.manual_seed(0)
    blocks, network = [*rendered_examples(8, np.random.default_rng(0))], Segmenter([])
    train(network, blocks, 100)
    network.save(tmp_path / "segmenter.safetensors")

    def stacked(field):
        return torch.from_numpy(np.stack([getattr(example, field) for example in blocks]))

    given = {field: stacked(field) for field in Prompts._fields if field != "features"}
    given["points"] = given["points"].float()
    prompts = Prompts(**given, features=torch.zeros(len(blocks), 2, 2, FEATURES))
    found = Segmenter.load(tmp_path / "segmenter.safetensors")(*prompts) > 0
    truth = stacked("masks")[INSIDE] > 127
    assert (found != truth).sum() < 0.7 * (~truth).sum()  # the errors of filled boxes
