"""The detection loss. A score's target is its box's IoU with the object, so that scores rank boxes.

Overlaps come from `networks.boxes`, because torchvision's `box_iou` gives NaN for a pair of empty
boxes, and the targets are padded with empty boxes.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torchvision.ops import generalized_box_iou_loss

from rgbd_detector_ros.networks.boxes import move_sides, pairwise_iou, take
from rgbd_detector_ros.networks.predictors import Prediction
from rgbd_detector_ros.networks.proposals import ProposalStage, ScoredBoxes
from rgbd_detector_training.data.batches import Targets
from rgbd_detector_training.data.labels import NO_OBJECT

_CELLS_PER_OBJECT = 9
_JITTERED_TRUTHS = 16
_MATCH_IOU, _SAME_OBJECT_IOU = 0.4, 0.7
_ZERO_SCORE_IOU, _FULL_SCORE_IOU = 0.35, 0.8
_BOX_WEIGHT = 2.0
_TEACHER_ABSENCE_WEIGHT = 0.3  # about the share of objects that the teacher finds
_UNLABELLED_PROBABILITY = 0.3


def proposal_loss(stage: ProposalStage, dense: ScoredBoxes, targets: Targets) -> Tensor:
    """The first stage's class and box loss, over the boxes of all feature cells."""
    match, quality = _assign(stage, dense, targets.boxes, targets.labels)
    matched_label = targets.labels.gather(1, match).clamp(min=0)
    soft_labels = torch.zeros_like(dense.logits).scatter_(
        2, matched_label[..., None], quality[..., None]
    )
    box_loss = (giou_loss(dense.boxes, take(targets.boxes, match)) * quality).sum()
    class_loss = quality_focal_loss(dense.logits, soft_labels) * counted(
        dense.boxes, soft_labels, targets
    )
    return (class_loss.sum() + _BOX_WEIGHT * box_loss) / quality.sum().clamp(min=1)


def refinement_loss(
    proposals: Tensor, prediction: Prediction, targets: Targets, with_boxes: bool = True
) -> Tensor:
    """The second stage's class and box loss, over the proposals [B, N, 4]."""
    refined = move_sides(proposals, prediction.offsets)
    overlap, match = pairwise_iou(proposals, targets.boxes).max(2)
    matched = overlap >= _MATCH_IOU
    refined_iou = pairwise_iou(refined.detach(), targets.boxes)
    quality = ((refined_iou - _ZERO_SCORE_IOU) / (_FULL_SCORE_IOU - _ZERO_SCORE_IOU)).clamp(0, 1)
    classes = targets.labels.clamp(min=0)[:, None].expand_as(quality)
    soft_labels = torch.zeros_like(prediction.logits).scatter_reduce_(2, classes, quality, "amax")
    weights = counted(refined, soft_labels, targets)
    loss = (quality_focal_loss(prediction.logits, soft_labels) * weights).sum()
    if with_boxes:
        loss = loss + _BOX_WEIGHT * (giou_loss(refined, take(targets.boxes, match)) * matched).sum()
    return loss / matched.sum().clamp(min=1)


@torch.no_grad()
def class_free(regions: Tensor, prediction: Prediction, targets: Targets) -> Targets:
    """The targets of the objectness: one class for all objects.

    What the network takes for a class that people did not label in the frame is not background.
    """
    unlabelled = prediction.logits.sigmoid() * ~targets.everywhere[:, None]
    suspected = unlabelled.amax(2, keepdim=True) > _UNLABELLED_PROBABILITY
    boxes = move_sides(regions, prediction.offsets)
    suspected &= pairwise_iou(boxes, targets.boxes).amax(2, keepdim=True) < _MATCH_IOU
    first = suspected[..., 0].float().topk(int(suspected.sum(1).max())).indices
    ignored = torch.cat([targets.ignored, take(boxes * suspected, first)], 1)
    no = torch.zeros_like(targets.everywhere[:, :1])
    return Targets(targets.boxes, targets.labels.clamp(max=0), ignored, ~no, no, no)


@torch.no_grad()
def counted(boxes: Tensor, soft_labels: Tensor, targets: Targets) -> Tensor:
    """The weight [B, N, columns] of each score in the loss, for boxes [B, N, 4].

    A score counts if its target is positive, or if the labels say that its class is absent there.
    So a class that is unreviewed in a frame is not trained as background in it.
    """
    not_ignored = pairwise_iou(boxes, targets.ignored).amax(2, keepdim=True) < _MATCH_IOU
    absent = targets.everywhere[:, None] & not_ignored
    if targets.on_objects.any():
        on_object = pairwise_iou(boxes, targets.boxes).amax(2, keepdim=True) > _SAME_OBJECT_IOU
        absent |= targets.on_objects[:, None] & on_object
    not_found = _TEACHER_ABSENCE_WEIGHT * (targets.searched[:, None] & not_ignored)
    return not_found.maximum(absent | (soft_labels > 0))


def part_overlap(parts: Tensor) -> Tensor:
    """A penalty that keeps CMAC's spatial transformers from all choosing the same part."""
    return (pairwise_iou(parts, parts).triu(1) - 0.25).clamp(min=0).sum((-2, -1)).mean()


def quality_focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """The quality focal loss (Li et al., 2020) of each score. torchvision's needs 0/1 targets."""
    entropy = nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return entropy * (logits.sigmoid() - targets).square()


def giou_loss(predicted: Tensor, truth: Tensor) -> Tensor:
    """The generalised IoU loss (Rezatofighi et al., 2019) of each pair of boxes."""
    # torchvision assumes x1 <= x2 and y1 <= y2, and would reward a box that is inside out.
    top_left, bottom_right = predicted.split(2, -1)
    ordered = torch.cat([top_left, bottom_right.maximum(top_left)], -1)
    return generalized_box_iou_loss(ordered, truth, eps=1e-9)


@torch.no_grad()
def _assign(
    stage: ProposalStage, dense: ScoredBoxes, boxes: Tensor, labels: Tensor
) -> tuple[Tensor, Tensor]:
    """Task-aligned assignment (Feng et al., 2021): each cell's object and target score, [B, N]."""
    middle, half = (boxes[..., 2:] + boxes[..., :2]) / 2, (boxes[..., 2:] - boxes[..., :2]) / 2
    centres, sizes = stage.cells()
    # [B, M, N]. A tiny object still gets the cell that it is in.
    across, down = (
        (centres[:, axis] - middle[..., axis, None]).abs()
        <= half[..., axis, None].maximum(sizes[:, axis] / 2)
        for axis in range(2)
    )
    inside = across & down
    overlap = pairwise_iou(boxes, dense.boxes) * inside * (labels != NO_OBJECT)[..., None]
    classes = labels.clamp(min=0)[..., None].expand_as(overlap)
    alignment = dense.logits.sigmoid().transpose(1, 2).gather(1, classes).sqrt() * overlap**4

    best = alignment.topk(min(_CELLS_PER_OBJECT, alignment.shape[2])).values
    alignment = alignment * (alignment >= best[..., -1:])
    quality = alignment / best[..., :1].clamp(min=1e-20) * overlap.amax(2, keepdim=True)
    match = (overlap * (alignment > 0)).argmax(1)
    return match, quality.gather(1, match[:, None])[:, 0]


def jittered(targets: Targets) -> Tensor:
    """Randomly moved true boxes: extra proposals, which the second stage can learn from at once."""
    chances = (targets.labels != NO_OBJECT) + 1e-6
    chosen = take(targets.boxes, chances.multinomial(_JITTERED_TRUTHS, replacement=True))
    return move_sides(chosen, 0.12 * torch.randn_like(chosen)).clamp(0, 1)
