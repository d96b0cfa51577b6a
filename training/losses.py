"""The detection loss. Scores are trained towards how well a box fits, so that they rank boxes."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rgbd_detector_ros.networks.boxes import area, intersection, iou, move_sides, pairwise_iou
from rgbd_detector_ros.networks.cmac.network import Heads
from rgbd_detector_ros.networks.proposals import ProposalStage, ScoredBoxes
from rgbd_detector_training.features import NO_OBJECT

_CELLS_PER_OBJECT = 9
_JITTERED_TRUTHS = 16
_MATCH_IOU = 0.4
_NO_CREDIT_IOU, _FULL_CREDIT_IOU = 0.35, 0.8
_BOX_WEIGHT = 2.0
_PART_OVERLAP_WEIGHT = 0.1


def detection_loss(heads: Heads, fused: Tensor, boxes: Tensor, labels: Tensor) -> Tensor:
    """Both stages' losses, for true boxes [B, M, 4] and labels [B, M]."""
    dense = heads.proposals(fused)
    with torch.no_grad():
        proposals = torch.cat([heads.proposals.select(dense).boxes, _jittered(boxes, labels)], 1)
    refined = heads.attention(fused, proposals)
    return (
        proposal_loss(heads.proposals, dense, boxes, labels)
        + refinement_loss(proposals, ScoredBoxes(refined.boxes, refined.logits), boxes, labels)
        + _PART_OVERLAP_WEIGHT * part_overlap(refined.parts)
    )


def proposal_loss(
    stage: ProposalStage, dense: ScoredBoxes, boxes: Tensor, labels: Tensor
) -> Tensor:
    owner, quality = _assign(stage, dense, boxes, labels)
    owners_label = labels.gather(1, owner).clamp(min=0)
    targets = torch.zeros_like(dense.logits).scatter_(
        2, owners_label[..., None], quality[..., None]
    )
    box_loss = (giou_loss(dense.boxes, _take(boxes, owner)) * quality).sum()
    total = quality_focal_loss(dense.logits, targets) + _BOX_WEIGHT * box_loss
    return total / quality.sum().clamp(min=1)


def refinement_loss(
    proposals: Tensor, refined: ScoredBoxes, boxes: Tensor, labels: Tensor
) -> Tensor:
    overlap, owner = pairwise_iou(proposals, boxes).max(2)
    matched = overlap >= _MATCH_IOU
    fit = pairwise_iou(refined.boxes.detach(), boxes)
    credit = ((fit - _NO_CREDIT_IOU) / (_FULL_CREDIT_IOU - _NO_CREDIT_IOU)).clamp(0, 1)
    classes = labels.clamp(min=0)[:, None].expand_as(credit)
    targets = torch.zeros_like(refined.logits).scatter_reduce_(2, classes, credit, "amax")
    box_loss = (giou_loss(refined.boxes, _take(boxes, owner)) * matched).sum()
    total = quality_focal_loss(refined.logits, targets) + _BOX_WEIGHT * box_loss
    return total / matched.sum().clamp(min=1)


def part_overlap(parts: Tensor) -> Tensor:
    """Nothing else stops the transformers from all choosing the same part."""
    return (pairwise_iou(parts, parts).triu(1) - 0.25).clamp(min=0).sum((-2, -1)).mean()


def quality_focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Li et al., 2020; summed."""
    entropy = nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return (entropy * (logits.sigmoid() - targets).square()).sum()


def giou_loss(a: Tensor, b: Tensor) -> Tensor:
    """Rezatofighi et al., 2019; one value per pair of boxes."""
    corners = [torch.minimum(a[..., :2], b[..., :2]), torch.maximum(a[..., 2:], b[..., 2:])]
    hull = area(torch.cat(corners, -1)) + 1e-9
    union = area(a) + area(b) - intersection(a, b)
    return 1 - iou(a, b) + (hull - union) / hull


@torch.no_grad()
def _assign(
    stage: ProposalStage, dense: ScoredBoxes, boxes: Tensor, labels: Tensor
) -> tuple[Tensor, Tensor]:
    """Task-aligned assignment (Feng et al., 2021): each cell's object and target score, [B, N]."""
    middle, half = (boxes[..., 2:] + boxes[..., :2]) / 2, (boxes[..., 2:] - boxes[..., :2]) / 2
    reach = torch.maximum(half, stage.cell / 2)  # a tiny object still owns the cell it lies in
    inside = ((stage.centres - middle[:, :, None]).abs() <= reach[:, :, None]).all(3)  # [B, M, N]
    overlap = pairwise_iou(boxes, dense.boxes) * inside * (labels != NO_OBJECT)[..., None]
    classes = labels.clamp(min=0)[..., None].expand_as(overlap)
    alignment = dense.logits.sigmoid().transpose(1, 2).gather(1, classes).sqrt() * overlap**4

    best = alignment.topk(min(_CELLS_PER_OBJECT, alignment.shape[2])).values
    alignment = alignment * (alignment >= best[..., -1:])
    quality = alignment / best[..., :1].clamp(min=1e-20) * overlap.amax(2, keepdim=True)
    owner = (overlap * (alignment > 0)).argmax(1)
    return owner, quality.gather(1, owner[:, None])[:, 0]


def _jittered(boxes: Tensor, labels: Tensor) -> Tensor:
    """Proposals near true boxes, so that the second stage learns before the first is good."""
    chances = (labels != NO_OBJECT) + 1e-6
    chosen = _take(boxes, chances.multinomial(_JITTERED_TRUTHS, replacement=True))
    return move_sides(chosen, 0.12 * torch.randn_like(chosen)).clamp(0, 1)


def _take(boxes: Tensor, indices: Tensor) -> Tensor:
    return boxes.gather(1, indices[..., None].expand(-1, -1, 4))
