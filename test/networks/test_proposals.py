import torch
from hypothesis import given
from hypothesis import strategies as st

from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.boxes import cell_centres, crop, iou
from rgbd_detector_ros.networks.proposals import ProposalStage, ScoredBoxes


@given(st.floats(0.15, 0.5), st.floats(0.15, 0.5), st.floats(0, 0.35), st.floats(0, 0.35))
def test_a_crop_of_coordinates_holds_the_coordinates_of_its_bins(left, top, width, height):
    coordinates = cell_centres(24, 32).view(1, 24, 32, 2)
    box = torch.tensor([[[left, top, left + width, top + height]]])
    expected = torch.tensor([left, top]) + cell_centres(5, 5) * torch.tensor([width, height])
    torch.testing.assert_close(
        crop(coordinates, box, 5).reshape(25, 2), expected, atol=4e-3, rtol=0
    )


def test_iou_of_known_boxes():
    others = torch.tensor([[0.0, 0, 2, 2], [1, 1, 3, 3], [2, 2, 3, 3], [1, 1, 1, 1]])
    torch.testing.assert_close(iou(others[0], others), torch.tensor([1, 1 / 7, 0, 0]))


def test_selection_prefers_a_new_box_to_a_repeat():
    stage = ProposalStage(Architecture(rows=2, columns=2, proposals=2), classes=1)
    boxes = torch.tensor(
        [[[0.6, 0.6, 1.2, 1], [0, 0, 0.5, 0.5], [0, 0, 0.5, 0.52], [0, 0.7, 0.1, 1]]]
    )
    chosen = stage.select(ScoredBoxes(boxes, torch.tensor([[[1.0], [3], [2], [0]]])))
    assert chosen.logits.flatten().tolist() == [3, 1]
    torch.testing.assert_close(chosen.boxes[0, 1], torch.tensor([0.6, 0.6, 1, 1]))
