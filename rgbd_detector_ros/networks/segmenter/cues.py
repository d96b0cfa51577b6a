"""The segmenter's input channels, from each box's patch and from the boxes around it.

Everything is relative to the box, so that it means the same for any object, size and camera.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from rgbd_detector_ros.geometry.patches import MASK_SIDE, STEPS

COLOUR_CUES, DEPTH_CUES, NEIGHBOUR_CUES = 3, 9, 4
_SAME_BOX_SHIFT = 0.12  # the mean shift of the sides, as a fraction of the box's size
_MIN_CONTRAST = 16.0  # grey levels; less is mostly noise


def centrality(steps: Tensor) -> Tensor:
    """[S, S] weights that sum to 1, peak at the box's centre and are 0 outside the box."""
    profile = (steps * (1 - steps)).clamp(min=0) ** 2
    return torch.outer(profile, profile) / profile.sum() ** 2


class Cues(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        steps = torch.tensor(STEPS)
        self.centre = nn.Buffer(centrality(steps), persistent=False)
        self.coarse_steps = nn.Buffer(steps.view(-1, 2).mean(1), persistent=False)
        opponents = [[1 / 3, 1 / 3, 1 / 3], [2, -2, 0], [0, -2, 2]]
        self.opponents = nn.Buffer(torch.tensor(opponents), persistent=False)

    def colour(self, colours: Tensor) -> Tensor:
        """[M, S, S, 3] to brightness and two colour differences [M, 3, S, S]."""
        pixels = colours.float().flatten(1, 2).transpose(1, 2)
        levels = (self.opponents @ pixels).unflatten(2, colours.shape[1:3])
        levels = levels - (levels * self.centre).sum((2, 3), keepdim=True)
        return _squash(levels / (levels.abs().mean((1, 2, 3), keepdim=True) + _MIN_CONTRAST)) * 2

    def depth(self, points: Tensor, ground: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
        """Cues [M, 9, S, S], and the object's rough size in metres [M, 1], or 0 without depth.

        `ground` [M, 4] is up and the camera's height; `angles` [M, 2] are the boxes' sides.
        """
        z = points[:, 2]
        valid = (z > 0).float()
        middle = self._middle(z, valid)
        width, height = angles[:, 0, None, None], angles[:, 1, None, None]
        size = middle * (width * height).sqrt()
        behind = (z - middle) / (size + 1e-4)
        above_floor = (points * ground[:, :3, None, None]).sum(1) + ground[:, 3, None, None]
        spacing = (z + 1e-3) / MASK_SIDE
        slope_across = _difference(z, valid, 2) / (spacing * width)
        slope_down = _difference(z, valid, 1) / (spacing * height)
        step_length = spacing * height * (1 + slope_down * slope_down).sqrt()
        cues = (
            valid,
            _squash(8 * behind) * 1.5,
            _squash(behind) * 2,
            _squash(3 * (z - middle)) * 1.5,
            torch.tanh(above_floor / 1.5),
            1 / (1 + 100 * above_floor * above_floor),
            torch.tanh(_difference(above_floor, valid, 1) / step_length),
            _squash(slope_across / 4) * 2,
            _squash(slope_down / 4) * 2,
        )
        return torch.stack(cues, 1) * valid[:, None], size[:, 0]

    def neighbours(self, boxes: Tensor, others: Tensor) -> Tensor:
        """How far inside other boxes each sample lies: [B, N, 4, S / 2, S / 2].

        There are four maps, by whether the other box is smaller, and whether its bottom is lower.
        """
        boxes, others = boxes[:, :, None], others[:, None]  # [B, N, K, 4]
        sizes, other_sizes = (
            (xyxy[..., 2:] - xyxy[..., :2]).clamp(min=1e-4) for xyxy in (boxes, others)
        )
        places = boxes[..., :2, None] + sizes[..., None] * self.coarse_steps
        within = (places - others[..., :2, None]) / other_sizes[..., None]
        across, down = (4 * within * (1 - within)).clamp(min=0).sqrt().unbind(3)
        shift = ((boxes - others).abs() / torch.cat([sizes, sizes], 3)).mean(3)
        differs = (shift > _SAME_BOX_SHIFT).float()
        areas, other_areas = (sides[..., 0] * sides[..., 1] for sides in (sizes, other_sizes))
        smaller, lower = (other_areas < areas).float(), (others[..., 3] > boxes[..., 3]).float()
        groups = [a * b * differs for a in (smaller, 1 - smaller) for b in (lower, 1 - lower)]
        weighted = torch.stack(groups, 2)[:, :, :, None] * down.transpose(2, 3)[:, :, None]
        return torch.tanh(weighted.flatten(2, 3) @ across).unflatten(2, (len(groups), -1)) * 1.5

    def _middle(self, z: Tensor, valid: Tensor) -> Tensor:
        """About the median depth near the centre, by Weiszfeld's iteration, which needs no sort."""
        z, prior = z[:, ::2, ::2], (valid * (self.centre + 1e-6))[:, ::2, ::2]
        weights = prior
        for _ in range(4):
            middle = (weights * z).sum((1, 2), keepdim=True)
            middle = middle / (weights.sum((1, 2), keepdim=True) + 1e-12)
            weights = prior / ((z - middle).abs() + 0.01 * middle + 1e-4)
        return middle


def _squash(values: Tensor) -> Tensor:
    """Into -1 to 1, with tails that saturate more slowly than those of tanh."""
    return values / (1 + values.abs())


def _difference(values: Tensor, valid: Tensor, axis: int) -> Tensor:
    """From each sample to the next along an axis, or 0 if the next has no reading."""
    length = values.shape[axis] - 1
    step = values.narrow(axis, 1, length) - values.narrow(axis, 0, length)
    padding = (0, 1) if axis == 2 else (0, 0, 0, 1)
    return nn.functional.pad(step * valid.narrow(axis, 1, length), padding)
