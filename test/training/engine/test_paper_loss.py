import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rgbd_detector_ros.inference.inputs import blank_input
from rgbd_detector_ros.inference.weights import Description, Weights
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.boxes import move_sides, pairwise_iou
from rgbd_detector_ros.networks.network import Network
from rgbd_detector_ros.networks.predictors import Prediction, SoftmaxPredictor
from rgbd_detector_ros.networks.proposals import ScoredBoxes
from rgbd_detector_training.data.batches import Batch, Targets
from rgbd_detector_training.data.labels import Vocabulary
from rgbd_detector_training.engine.loop import relative_rate
from rgbd_detector_training.engine.paper_loss import fast_rcnn_loss, sample_regions
from rgbd_detector_training.engine.phases import DetectionPhase
from rgbd_detector_training.recipes.recipe import Recipe

TRUTH = torch.tensor([[[0.3, 0.3, 0.6, 0.7], [0, 0, 0, 0]]])


def targets(batch=1):
    return Targets(
        TRUTH.expand(batch, 2, 4), torch.tensor([[1, -1]] * batch), None, None, None, None
    )


def test_two_images_give_128_regions_a_quarter_of_them_foreground():
    torch.manual_seed(0)
    proposals = move_sides(TRUTH[:, :1].expand(2, 300, 4), 0.4 * torch.randn(2, 300, 4))
    overlap = pairwise_iou(sample_regions(proposals, targets(2), 0.1), TRUTH).amax(2)
    assert overlap.shape == (2, 64)
    assert (overlap >= 0.5).sum(1).tolist() == [16, 16]
    assert overlap.min() >= 0.1


@given(st.integers(0, 1000))
def test_decoding_undoes_encoding(seed):
    corners, sizes = torch.rand(2, 2, 1, 5, 2, generator=torch.manual_seed(seed))
    proposals, boxes = torch.cat([corners, corners + sizes + 0.05], 3)
    offsets = torch.stack([0 * boxes, SoftmaxPredictor.encode(proposals, boxes)], 2)
    logits = torch.tensor([9.0, 0, 1]).expand(1, 5, 3)
    decoded = SoftmaxPredictor.decode(ScoredBoxes(proposals, None), Prediction(logits, offsets))[
        "boxes"
    ]
    torch.testing.assert_close(decoded, boxes)


def test_the_loss_of_a_worked_example():
    regions = torch.tensor([[[0.3, 0.3, 0.6, 0.7], [0, 0, 0.2, 0.2]]])
    offsets = torch.full((1, 2, 2, 4), 99.0)
    offsets[0, 0, 1] = torch.tensor([0.5, 0, 3, 0])
    loss = fast_rcnn_loss(regions, Prediction(torch.zeros(1, 2, 3), offsets), targets())
    assert float(loss) == pytest.approx(math.log(3) + (0.125 + 2.5) / 2)


def test_cmacs_rate_drops_tenfold_every_four_epochs():
    schedule = Recipe.load("cmac-paper").detection
    rates = [relative_rate(schedule, 100, step) for step in (0, 399, 400, 999)]
    assert rates == pytest.approx([1, 1, 0.1, 0.01])


@pytest.mark.parametrize("name", ["cmac-paper", "rja-paper"])
def test_the_papers_recipes_train_and_store_all_but_vggs_first_four_layers(name):
    torch.manual_seed(0)
    sizes = ("rows=4", "columns=5", "hidden=32", "embedding=8")
    recipe = Recipe.load(name, [f"architecture.{size}" for size in sizes])
    network, vocabulary = Network(recipe.architecture, 2), Vocabulary([("a", "b")])
    if name == "cmac-paper":
        torch.nn.init.normal_(network.streams.fusion.embed.weight)
    _, everywhere, on_objects = vocabulary.coverage(("a", "b"))
    truth = Targets(
        TRUTH,
        torch.tensor([[1, -1]]),
        0 * TRUTH,
        everywhere[None],
        on_objects[None],
        0 * everywhere[None],
    )
    rgb = torch.randint(256, (1, 64, 80, 3), dtype=torch.uint8)
    view = torch.from_numpy(blank_input(Architecture()).view)[None]
    batch = Batch(rgb, None, rgb, 1 + torch.rand(1, 64, 80), view, truth)
    DetectionPhase(network, recipe, vocabulary)(batch).backward()

    description = Description(architecture=recipe.architecture, classes=vocabulary.classes)
    stored = Weights.of(network, description).tensors
    kernels = {
        key: kernel
        for key, kernel in network.named_parameters()
        if kernel.dim() == 4 and key.startswith(("streams.colour", "streams.depth"))
    }
    learns = [kernel.grad is not None and bool(kernel.grad.any()) for kernel in kernels.values()]
    assert learns == [False] * 4 + [True] * (9 + 5 * (name == "cmac-paper"))
    assert [key in stored for key in kernels] == learns
