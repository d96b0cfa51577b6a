"""The predictors whose classes are fixed as the rows of their last layer."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.boxes import move_sides
from rgbd_detector_ros.networks.layers import offset_layer, score_layer
from rgbd_detector_ros.networks.predictors.prediction import SIDE_SCALE, Prediction, box_voting
from rgbd_detector_ros.networks.proposals import ScoredBoxes

_SECOND_STAGE_WEIGHT = 0.65
_CENTRE_SCALE, _SIZE_SCALE = 0.1, 0.2  # Fast R-CNN's, which give the targets a spread near 1


class QualityPredictor(nn.Module):
    """Predicts one box, and for each class a score for how well that box fits such an object."""

    def __init__(self, class_inputs: int, box_inputs: int, classes: int) -> None:
        super().__init__()
        self.classify = score_layer(class_inputs, classes)
        self.regress = offset_layer(box_inputs)

    def forward(self, for_class: Tensor, for_box: Tensor) -> Prediction:
        """Logits [B, N, classes], and shifts of the four sides [B, N, 4]."""
        return Prediction(
            self.classify(for_class).float(), SIDE_SCALE * self.regress(for_box).float()
        )

    @staticmethod
    def decode(proposals: ScoredBoxes, prediction: Prediction) -> dict[str, Tensor]:
        """Boxes, and a weighted geometric mean of both stages' scores."""
        first, second = proposals.logits.sigmoid(), prediction.logits.sigmoid()
        scores = first ** (1 - _SECOND_STAGE_WEIGHT) * second**_SECOND_STAGE_WEIGHT
        boxes = move_sides(proposals.boxes, prediction.offsets)
        return {"boxes": box_voting(boxes, scores.amax(2)), "scores": scores}


class SoftmaxPredictor(nn.Module):
    """Fast R-CNN's, as in the papers: a softmax with the background first, and a box per class."""

    def __init__(self, class_inputs: int, box_inputs: int, classes: int) -> None:
        super().__init__()
        self.classify = nn.Linear(class_inputs, 1 + classes)
        self.regress = nn.Linear(box_inputs, 4 * classes)
        for layer, spread in ((self.classify, 0.01), (self.regress, 0.001)):
            nn.init.normal_(layer.weight, std=spread)
            nn.init.zeros_(layer.bias)

    def forward(self, for_class: Tensor, for_box: Tensor) -> Prediction:
        """Logits [B, N, 1 + classes], and offsets [B, N, classes, 4] in the form of `encode`."""
        offsets = self.regress(for_box).float().unflatten(2, (-1, 4))
        return Prediction(self.classify(for_class).float(), offsets)

    @staticmethod
    def encode(proposals: Tensor, boxes: Tensor) -> Tensor:
        """The shift of the centre, and the log of the change in size."""
        (centre, size), (new_centre, new_size) = map(_centre_and_size, (proposals, boxes))
        shift, growth = (new_centre - centre) / size, (new_size / size).log()
        return torch.cat([shift / _CENTRE_SCALE, growth / _SIZE_SCALE], -1)

    @staticmethod
    def decode(proposals: ScoredBoxes, prediction: Prediction) -> dict[str, Tensor]:
        """The box of each proposal's likeliest class, and the classes' probabilities."""
        scores = prediction.logits.softmax(2)[..., 1:]
        likeliest = scores.argmax(2)[..., None, None].expand(-1, -1, 1, 4)
        shift, growth = prediction.offsets.gather(2, likeliest)[:, :, 0].chunk(2, 2)
        centre, size = _centre_and_size(proposals.boxes)
        centre = centre + _CENTRE_SCALE * shift * size
        half = size / 2 * (_SIZE_SCALE * growth).clamp(max=4).exp()
        return {"boxes": torch.cat([centre - half, centre + half], 2), "scores": scores}


def _centre_and_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, (boxes[..., 2:] - boxes[..., :2]).clamp(min=1e-3)
