import pytest
import torch

from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.boxes import crop, pool
from rgbd_detector_ros.networks.network import Network
from rgbd_detector_training.data.class_matrix import class_matrix

SMALL = {"rows": 4, "columns": 6, "colour_layers": (1,), "channels": 16, "proposals": 8}


def test_pooling_is_a_crop_of_one_bin():
    torch.manual_seed(0)
    features, corners = torch.randn(2, 6, 8, 3), torch.rand(2, 5, 2) / 2
    boxes = torch.cat([corners, corners + torch.rand(2, 5, 2) / 2], 2)
    torch.testing.assert_close(pool(features, boxes), crop(features, boxes, 1)[:, :, 0, 0])


@pytest.mark.parametrize("kind", ["cmac", "rja"])
def test_another_class_matrix_changes_the_scores_and_nothing_else(kind):
    torch.manual_seed(0)
    architecture = Architecture(
        network=kind, depth=None, predictor="embedding", fine_channels=8, **SMALL
    )
    network = Network(architecture, 3).eval().requires_grad_(False)
    predictor = network.heads.second_stages[0].predictor
    predictor.set_class_matrix(class_matrix(["cup", "bowl", "sofa"]))
    rgb = torch.randint(0, 256, (1, 56, 84, 3), dtype=torch.uint8)
    before = network(rgb)

    other = class_matrix(["sofa", "plate", "cup"])
    predictor.class_matrix.copy_(other)
    after = network(rgb)
    expected = predictor.scores(before["objectness"], before["embeddings"] @ other.T)
    torch.testing.assert_close(after.pop("scores"), expected)
    torch.testing.assert_close(expected[..., [2, 0]], before.pop("scores")[..., [0, 2]])
    torch.testing.assert_close(after, before)
