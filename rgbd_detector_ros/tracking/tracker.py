"""Gives each object an id that it keeps from frame to frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import count

import numpy as np

from rgbd_detector_ros.tracking.motion import Motion

MEMORY_S = 2.0
_NOISE_M, _SPEED_M_S = 0.03, 0.5
_NOISE_IN_SIZES, _SPEED_IN_SIZES = 0.05, 0.7
_GATE_SPREADS = 2.5
# Half hidden, an object's centre moves by a share of its size.
_GATE_M, _GATE_IN_SIZES = 0.15, 0.5
_SAME_BOX = 0.15  # in box sizes; this near, a box is the same object under any name and depth
_RENAMING_COST, _ABSENCE_COST_PER_S = 0.5, 0.25


class _Track:
    def __init__(self, number: int, name: str, box: np.ndarray, stamp: float) -> None:
        self.number, self.name, self.size = number, name, _sizes(box)
        scale = self.size.mean()
        self.centre = Motion(_centres(box), stamp, _NOISE_IN_SIZES * scale, _SPEED_IN_SIZES * scale)
        self.position: Motion | None = None

    def update(self, name: str, box: np.ndarray, position: np.ndarray, stamp: float) -> None:
        self.name, self.size = name, _sizes(box)
        self.centre.update(_centres(box), stamp, _NOISE_IN_SIZES * self.size.sum() / 2)
        if math.isnan(position[0]):
            return
        expected, gate = self.in_space(stamp)
        if self.position is None or math.dist(position, expected) > gate:
            self.position = Motion(position, stamp, _NOISE_M, _SPEED_M_S)
        else:
            self.position.update(position, stamp, _NOISE_M)

    def in_space(self, stamp: float) -> tuple[np.ndarray, float]:
        """Where it should be, and how far from there it may be; NaN without depth."""
        if self.position is None:
            return np.full(3, np.nan), math.nan
        return self.position.expected(stamp), _GATE_M + _GATE_SPREADS * self.position.spread(stamp)


class Tracker:
    """Matches by position in space where there is depth, and by box where there is none."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._numbers = count(1)

    def forget(self) -> None:
        """Later objects get new ids; none is ever used twice."""
        self._tracks = []

    def forget_positions(self) -> None:
        """For a change of the frame that positions are given in."""
        for track in self._tracks:
            track.position = None

    def update(
        self,
        stamp: float,
        names: Sequence[str],
        boxes: np.ndarray,
        positions: np.ndarray,
        extents: np.ndarray,
    ) -> list[int]:
        """Each detection's id. Extents [N] are the objects' largest sides in metres."""
        tracks = [each for each in self._tracks if stamp - each.centre.stamp <= MEMORY_S]
        detections = (np.array(names, str), boxes, positions, extents)
        owners = _cheapest_first(_costs(tracks, *detections, stamp)) if tracks else {}
        ids = []
        for index, (name, box, position) in enumerate(zip(names, boxes, positions, strict=True)):
            if index not in owners:
                owners[index] = len(tracks)
                tracks.append(_Track(next(self._numbers), name, box, stamp))
            tracks[owners[index]].update(name, box, position, stamp)
            ids.append(tracks[owners[index]].number)
        self._tracks = tracks
        return ids


def _costs(
    tracks: list[_Track],
    names: np.ndarray,
    boxes: np.ndarray,
    positions: np.ndarray,
    extents: np.ndarray,
    stamp: float,
) -> np.ndarray:
    """[tracks, detections]: of taking the one for the other; infinite where it cannot be."""
    rows = [
        (
            t.name,
            t.size,
            t.centre.stamp,
            t.centre.expected(stamp),
            t.centre.spread(stamp),
            *t.in_space(stamp),
        )
        for t in tracks
    ]
    name, size, seen, centre, spread, place, gate = (
        np.array(each)[:, None] for each in zip(*rows, strict=True)
    )
    sizes = np.maximum(_sizes(boxes), size)
    shift, growth = np.abs(_centres(boxes) - centre), np.abs(_sizes(boxes) - size) / sizes
    reach = _GATE_IN_SIZES * sizes + _GATE_SPREADS * spread[..., None]
    in_picture = np.linalg.norm(shift / reach, axis=2)
    in_space = np.linalg.norm(positions - place, axis=2) / (gate + _GATE_IN_SIZES * extents)
    in_space = np.where(np.isnan(in_space), in_picture, in_space)

    renamed = names != name
    same_box = np.maximum(shift / sizes, growth / 2).max(2) < _SAME_BOX
    cost = 2 * np.minimum(in_space, 3) + np.minimum(in_picture, 1) + growth.mean(2)
    cost += _RENAMING_COST * renamed + _ABSENCE_COST_PER_S * (stamp - seen)
    return np.where(same_box | ((in_space < 1) & ~renamed), cost, np.inf)


def _cheapest_first(costs: np.ndarray) -> dict[int, int]:
    """The row of each column that gets one."""
    owners: dict[int, int] = {}
    while costs.size and np.isfinite(costs.min()):
        row, column = divmod(int(costs.argmin()), costs.shape[1])
        owners[column] = row
        costs[row], costs[:, column] = np.inf, np.inf
    return owners


def _centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def _sizes(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 1)
