"""Masks inside the exported graph, which has no NMS and so outlines every proposal.

This is `segmenting.make_prompts` on tensors. It samples the graph's own, smaller images.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rgbd_detector_ros.geometry.patches import MARGIN, MASK_SIDE, SIDE, STEPS
from rgbd_detector_ros.inference.segmenting import (
    NEIGHBOUR_SCORE,
    USUAL_VIEW,
    blank_features,
    segmenter_labels,
)
from rgbd_detector_ros.inference.weights import Description
from rgbd_detector_ros.networks.boxes import crop, grown, pairwise_iou
from rgbd_detector_ros.networks.segmenter.network import Segmenter

_DUPLICATE_IOU = 0.5


class ProposalMasks(nn.Module):
    def __init__(self, segmenter: Segmenter, description: Description) -> None:
        super().__init__()
        self.segmenter = segmenter
        architecture = description.architecture
        sides = torch.tensor([architecture.colour_size])
        self.occluders = nn.Buffer(torch.tensor(description.occluders).float())
        self.labels = nn.Buffer(
            torch.from_numpy(segmenter_labels(description.classes, segmenter.classes))
        )
        self.steps = nn.Buffer(torch.tensor(STEPS))
        self.blank_features = nn.Buffer(torch.from_numpy(blank_features(architecture))[None])
        self.usual_view = nn.Buffer(
            torch.cat([torch.zeros(1, 4), USUAL_VIEW * sides / sides.max()], 1)
        )

    def forward(
        self, outputs: dict[str, Tensor], rgb: Tensor, *depth_inputs: Tensor
    ) -> dict[str, Tensor]:
        """The network's outputs, with `masks` in place of `mask_features`."""
        outputs = dict(outputs)
        features = outputs.pop("mask_features", self.blank_features)
        boxes = outputs["boxes"].clamp(0, 1)
        colours = crop(rgb.float(), grown(boxes, MARGIN / MASK_SIDE), SIDE)
        points = (0 * boxes[..., :3, None, None]).expand(-1, -1, -1, SIDE, SIDE)
        view: Tensor = self.usual_view
        if depth_inputs:
            depth, intrinsics, up, camera_height, dark = depth_inputs
            colours, features = colours * (1 - dark), features * (1 - dark)
            points = self._points(boxes[0], depth[0], intrinsics[0])[None]
            angles = depth.shape[2] / intrinsics[:, :1], depth.shape[1] / intrinsics[:, 1:2]
            view = torch.cat([up, camera_height[:, None], *angles], 1)
        best, classes = (outputs["scores"] * self.occluders).topk(1, 2)
        labels = self.labels.index_select(0, classes.flatten())[None]
        neighbours = self._neighbours(boxes, best[..., 0])
        return outputs | {
            "masks": self.segmenter(colours, points, boxes, labels, neighbours, features, view)
        }

    def _points(self, boxes: Tensor, depth: Tensor, intrinsics: Tensor) -> Tensor:
        height, width = depth.shape
        places = boxes[:, :2, None] + (boxes[:, 2:] - boxes[:, :2])[..., None] * self.steps
        u, v = places[:, 0, None, :] * width, places[:, 1, :, None] * height
        pixels = v.clamp(0, height - 1).long() * width + u.clamp(0, width - 1).long()
        z = depth.flatten().index_select(0, pixels.flatten()).view(pixels.shape)
        z = z * ((u > 0).float() * (u < width).float()) * ((v > 0).float() * (v < height).float())
        fx, fy, cx, cy = intrinsics.unbind()
        return torch.stack([(u - 0.5 - cx) / fx * z, (v - 0.5 - cy) / fy * z, z], 1)

    def _neighbours(self, boxes: Tensor, best: Tensor) -> Tensor:
        """The likely boxes that no better one duplicates. The rest become padding."""
        rivals = (pairwise_iou(boxes, boxes) > _DUPLICATE_IOU).float() * best[:, None]
        beaten = (rivals.amax(2) > best).float()
        return boxes * ((best > NEIGHBOUR_SCORE).float() * (1 - beaten))[..., None]
