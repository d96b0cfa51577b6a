"""Which detections and mapped objects are the same thing. Results are [objects, detections]."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rgbd_detector_ros.geometry.cuboids import Cuboids

# How far a pose may have drifted since an object was last seen.
_DRIFT_M, _DRIFT_IN_RANGES = 0.1, 0.05
_GATE_IN_SIZES = 0.25
_SAME_SIDE = 0.5  # the cosine between two lines of sight
_MIN_OVERLAP, _PADDING_M = 0.5, 0.02
_CLASS_CHANGE_COST, _NEW_TRACK_COST = 0.5, 0.2


class Alignment(NamedTuple):
    """Each pair of boxes along the axes of the first, as [first, second, 3]."""

    offsets: np.ndarray
    first_halves: np.ndarray
    second_halves: np.ndarray

    @classmethod
    def of(cls, first: Cuboids, second: Cuboids) -> Alignment:
        offsets = (second.centres - first.centres[:, None]) @ first.axes
        edges = second.axes * second.sizes[:, None] / 2
        along = first.axes.transpose(0, 2, 1).reshape(-1, 3) @ np.hstack(edges)
        # The length of the projected edges, and not their sum: the yaw of a round thing is noise.
        halves = np.sqrt((along**2).reshape(len(offsets), 3, -1, 3) @ np.ones(3))
        return cls(offsets, first.sizes[:, None] / 2, halves.transpose(0, 2, 1))

    def nesting_shifts(self) -> np.ndarray:
        """The least motion of the first box after which, on each axis, one spans the other."""
        play = np.abs(self.first_halves - self.second_halves)
        return self.offsets - self.offsets.clip(-play, play)

    def same_thing(self, same_class: np.ndarray) -> np.ndarray:
        """Within a class one box may be part of the other. Across classes they must be alike."""
        first, second = self.first_halves + _PADDING_M, self.second_halves + _PADDING_M
        shared = np.minimum(first + second - np.abs(self.offsets), 2 * np.minimum(first, second))
        overlap, volumes = _volume(shared.clip(min=0) / 2), (_volume(first), _volume(second))
        whole = np.where(same_class, np.minimum(*volumes), sum(volumes) - overlap)
        return overlap > _MIN_OVERLAP * whole


def associate(
    mapped: Cuboids,
    last_sights: np.ndarray,
    seen: Cuboids,
    sights: np.ndarray,
    ranges: np.ndarray,
    same_class: np.ndarray,
    same_track: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The cost of each match, infinite outside its gate, and the drift [..., 3] that it shows."""
    alignment = Alignment.of(mapped, seen)
    shifts = alignment.nesting_shifts() @ mapped.axes.transpose(0, 2, 1)
    cosines = last_sights @ sights.T
    widths = np.minimum(mapped.sizes[:, :2].max(1)[:, None], seen.sizes[:, :2].max(1))
    # From another side, the camera sees a surface that was hidden behind the mapped one.
    other_side = cosines < _SAME_SIDE
    nearer = np.einsum("ijk,jk->ij", shifts, -sights).clip(0, widths * other_side)
    errors = _length(shifts + nearer[..., None] * sights)
    gates = _DRIFT_M + _DRIFT_IN_RANGES * ranges + _GATE_IN_SIZES * widths
    allowed = (errors < gates) & (same_class | same_track) | alignment.same_thing(same_class)
    costs = (errors + _length(alignment.offsets) / 4) / gates
    costs += _CLASS_CHANGE_COST * ~same_class + _NEW_TRACK_COST * ~same_track
    return np.where(allowed, costs, np.inf), shifts * ~other_side[..., None]


def sticks_out(mapped: Cuboids, seen: Cuboids) -> np.ndarray:
    """For N pairs, whether the detection shows more than the mapped box holds."""
    offsets, halves, seen_halves = Alignment.of(mapped, seen)
    pairs = np.arange(len(offsets))
    reach = np.abs(offsets[pairs, pairs]) + seen_halves[pairs, pairs]
    return (reach > halves[:, 0] + _PADDING_M).any(1)


def match(costs: np.ndarray, owners: list[int]) -> dict[int, int]:
    """The row for each column that gets one, cheapest first. An owner's rows count as one."""
    rows, columns = np.nonzero(np.isfinite(costs))
    order = np.argsort(costs[rows, columns], kind="stable")
    matches: dict[int, int] = {}
    taken: set[int] = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if column not in matches and owners[row] not in taken:
            matches[column] = row
            taken.add(owners[row])
    return matches


def _volume(sides: np.ndarray) -> np.ndarray:
    return sides[..., 0] * sides[..., 1] * sides[..., 2]


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(vectors**2 @ np.ones(3))
