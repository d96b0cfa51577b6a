"""Operations on xyxy boxes [..., 4].

Unlike torchvision.ops, they take batches, keep shapes static for the engines, and add nothing to a
robot's installation.
"""

from __future__ import annotations

import torch
from torch import Tensor


def area(boxes: Tensor) -> Tensor:
    width, height = (boxes[..., 2:] - boxes[..., :2]).clamp(min=0).unbind(-1)
    return width * height


def intersection(a: Tensor, b: Tensor) -> Tensor:
    """The area shared by boxes whose leading dimensions broadcast."""
    width = torch.minimum(a[..., 2], b[..., 2]) - torch.maximum(a[..., 0], b[..., 0])
    height = torch.minimum(a[..., 3], b[..., 3]) - torch.maximum(a[..., 1], b[..., 1])
    return width.clamp(min=0) * height.clamp(min=0)


def iou(a: Tensor, b: Tensor) -> Tensor:
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared + 1e-9)


def pairwise_iou(a: Tensor, b: Tensor) -> Tensor:
    """[..., N, 4] and [..., M, 4] to [..., N, M]."""
    return iou(a.unsqueeze(-2), b.unsqueeze(-3))


def within(boxes: Tensor, fractions: Tensor) -> Tensor:
    """Convert `fractions`, which are boxes relative to `boxes`, to absolute coordinates."""
    corner, size = boxes[..., :2], boxes[..., 2:] - boxes[..., :2]
    return torch.cat([corner + fractions[..., :2] * size, corner + fractions[..., 2:] * size], -1)


def move_sides(boxes: Tensor, offsets: Tensor) -> Tensor:
    """Shift each side by a fraction of the box's size."""
    return within(boxes, torch.cat([offsets[..., :2], 1 + offsets[..., 2:]], -1))


def grown(boxes: Tensor, margin: float) -> Tensor:
    reach = margin * (boxes[..., 2:] - boxes[..., :2])
    return torch.cat([boxes[..., :2] - reach, boxes[..., 2:] + reach], -1)


def take(rows: Tensor, indices: Tensor) -> Tensor:
    """Gather the rows at indices [B, M] from [B, N, K]."""
    return rows.gather(1, indices[..., None].expand(-1, -1, rows.shape[2]))


def cell_centres(rows: int, columns: int, device: torch.device | None = None) -> Tensor:
    """(x, y) of each cell of a grid, in row order: [rows * columns, 2]."""
    y, x = torch.meshgrid(_centres(rows, device), _centres(columns, device), indexing="ij")
    return torch.stack([x, y], 2).flatten(0, 1)


def crop(features: Tensor, boxes: Tensor, size: int) -> Tensor:
    """RoI pooling as two matrix products: [B, H, W, D] and [B, N, 4] to [B, N, size, size, D].

    Sampling is bilinear, widened to an average where a bin covers several cells, and
    differentiable in the boxes.
    """
    _, height, width, channels = features.shape
    down = _bin_weights(boxes[..., 1], boxes[..., 3], size, height)
    across = _bin_weights(boxes[..., 0], boxes[..., 2], size, width)
    strips = down.flatten(1, 2) @ features.flatten(2)  # [B, N size, W D]
    return across[:, :, None] @ strips.reshape(*boxes.shape[:2], size, width, channels)


def pool(features: Tensor, boxes: Tensor) -> Tensor:
    """`crop` to a size of 1, in one matrix product: [B, N, D]. It reaches half a box further."""
    _, height, width, _ = features.shape
    down = _bin_weights(boxes[..., 1], boxes[..., 3], 1, height)
    across = _bin_weights(boxes[..., 0], boxes[..., 2], 1, width)
    return (down.transpose(2, 3) * across).flatten(2) @ features.flatten(1, 2)


def _bin_weights(start: Tensor, end: Tensor, bins: int, cells: int) -> Tensor:
    """How much each cell along one axis gives to each bin: [B, N, bins, cells]."""
    start, length = start[..., None, None], (end - start)[..., None, None]
    centres = (start + length * _centres(bins, start.device)[:, None]).clamp(0, 1)
    reach = (length / bins).clamp(min=1 / cells)
    weights = (1 - (centres - _centres(cells, start.device)).abs() / reach).clamp(min=0)
    return weights / weights.sum(-1, keepdim=True)


def _centres(count: int, device: torch.device | None) -> Tensor:
    return (torch.arange(count, device=device).float() + 0.5) / count
