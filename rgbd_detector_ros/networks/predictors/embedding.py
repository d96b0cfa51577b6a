"""The embedding predictor: a region's objectness, and its embedding in OWL-ViT's text space.

Nothing but the class scores depends on the class matrix, so other rows can be scored afterwards.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.networks.boxes import crop, grown, move_sides, pool
from rgbd_detector_ros.networks.layers import offset_layer, score_layer
from rgbd_detector_ros.networks.predictors.prediction import SIDE_SCALE, Prediction, box_voting
from rgbd_detector_ros.networks.proposals import ScoredBoxes

TEXT_WIDTH = 512
_INNER_MARGIN, _OUTER_MARGIN = -0.25, 0.0  # `pool` then covers the box, and twice the box
_FINE_CHANNELS, _FINE_SIDE, _FINE_OUTPUTS = 16, 6, 128
_RIDGE = 1e-4


class RegionDetail(nn.Module):
    """What the neck's narrow, coarse map loses: the backbone's own features, and the fine map."""

    def __init__(self, architecture: Architecture, colour_width: int) -> None:
        super().__init__()
        self.margin = architecture.margin
        self.from_colour = nn.Sequential(
            nn.LayerNorm(2 * colour_width), nn.Linear(2 * colour_width, 2 * architecture.hidden)
        )
        if architecture.fine_channels:
            self.embed_fine = nn.Linear(architecture.fine_channels, _FINE_CHANNELS)
            self.from_fine = nn.Linear(_FINE_SIDE**2 * _FINE_CHANNELS, _FINE_OUTPUTS)

    @staticmethod
    def width(architecture: Architecture) -> int:
        return 2 * architecture.hidden + (_FINE_OUTPUTS if architecture.fine_channels else 0)

    def forward(self, regions: Tensor, deepest: Tensor, fine: Tensor | None) -> Tensor:
        """Regions [B, N, 4], the backbone's deepest layer and the fine map to [B, N, width]."""
        pooled = [pool(deepest, grown(regions, reach)) for reach in (_INNER_MARGIN, _OUTER_MARGIN)]
        parts = [self.from_colour(torch.cat(pooled, 2))]
        if fine is not None:
            cropped = crop(self.embed_fine(fine), grown(regions, self.margin), _FINE_SIDE)
            parts.append(self.from_fine(cropped.flatten(2)))
        return nn.functional.gelu(torch.cat(parts, 2))


class EmbeddingPredictor(nn.Module):
    """The text embeddings of related names are close, which makes them slow to tell apart.

    So the layers predict coordinates in the class matrix's dual basis, one for each class.
    """

    def __init__(self, architecture: Architecture, class_inputs: int, classes: int) -> None:
        super().__init__()
        detail = RegionDetail.width(architecture)
        self.classify = score_layer(class_inputs, classes)
        self.classify_detail = nn.Linear(detail, classes, bias=False)
        nn.init.zeros_(self.classify_detail.weight)
        self.objectness = score_layer(class_inputs + detail, 1)
        self.regress, self.regress_detail = offset_layer(architecture.hidden), offset_layer(detail)
        self.class_matrix = nn.Buffer(torch.eye(classes, TEXT_WIDTH))
        self.dual_basis = nn.Buffer(torch.eye(classes, TEXT_WIDTH))
        self.exponents = nn.Buffer(torch.tensor([0.35, 0.65]))
        """Of the objectness and of the class's probability, whose product is the score."""

    def set_class_matrix(self, text: Tensor) -> None:
        """Before training: a unit text embedding [classes, TEXT_WIDTH] for each class."""
        gram = text.double() @ text.double().T + _RIDGE * torch.eye(len(text))
        self.class_matrix.copy_(text)
        self.dual_basis.copy_(torch.linalg.solve(gram, text.double()))

    def forward(self, for_class: Tensor, for_box: Tensor, detail: Tensor) -> Prediction:
        coordinates = (self.classify(for_class) + self.classify_detail(detail)).float()
        objectness = self.objectness(torch.cat([for_class, detail], 2)).float()
        offsets = SIDE_SCALE * (self.regress(for_box) + self.regress_detail(detail)).float()
        # Large terms cancel here, so training must not use half precision.
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            embeddings = coordinates @ self.dual_basis
            return Prediction(embeddings @ self.class_matrix.T, offsets, objectness, embeddings)

    def decode(self, proposals: ScoredBoxes, prediction: Prediction) -> dict[str, Tensor]:
        assert prediction.objectness is not None
        assert prediction.embeddings is not None
        objectness = (proposals.logits.sigmoid() * prediction.objectness.sigmoid()).sqrt()[..., 0]
        return {
            "boxes": box_voting(move_sides(proposals.boxes, prediction.offsets), objectness),
            "scores": self.scores(objectness, prediction.logits),
            "objectness": objectness,
            "embeddings": prediction.embeddings,
        }

    def scores(self, objectness: Tensor, logits: Tensor) -> Tensor:
        """From [B, N], and the embeddings times any class matrix [B, N, classes]."""
        return objectness[..., None] ** self.exponents[0] * logits.sigmoid() ** self.exponents[1]
