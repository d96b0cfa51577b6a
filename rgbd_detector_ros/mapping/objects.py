"""One object of the map."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rgbd_detector_ros.frames.transforms import transformed
from rgbd_detector_ros.geometry.cuboids import Cuboids

CELLS_PER_SIDE = 5
POINTS = CELLS_PER_SIDE**3
"""An object keeps one point in each cell of a grid that spans it."""
MAX_WEIGHT = 30


@dataclass(frozen=True, eq=False)
class MapObject:
    """It is replaced and never changed, so other threads may read it."""

    id: int
    """0 while it is a candidate, which has not been seen often enough to be reported."""
    votes: Mapping[str, tuple[int, float]]
    """For each class, the number of detections and the sum of their scores."""
    position: np.ndarray
    """The centre of its box."""
    axes: np.ndarray
    """The box's rotation. The last column is up."""
    size: np.ndarray
    points: np.ndarray
    """[POINTS, 3] on its surface, relative to `position`."""
    weights: np.ndarray
    """[POINTS]: how many views support each point; 0 for an empty cell."""
    sight: np.ndarray
    """The mean direction in which the camera looked in the last few views of it."""
    track: Hashable = None
    """The camera and track id of its last detection."""
    seen_in: int = 0
    """The number of the map's update that last detected it."""
    fused_in: int = 0
    """The same for the update that last added points to it."""
    odometer: float = -math.inf
    """How far the robot had travelled by then; -inf if that was in an earlier run."""
    evidence: float = 0.0
    """A candidate's summed scores, less a little for each frame that should have had one."""
    empty_since: float | None = None
    alternative: np.ndarray | None = None
    """After a jump of the map's frame: the 4x4 motion to the other place where it may be."""
    moved_by_jump: bool = False

    @property
    def shape(self) -> list[np.ndarray]:
        """The fields from `position` to `sight`."""
        return [self.position, self.axes, self.size, self.points, self.weights, self.sight]

    @property
    def class_name(self) -> str:
        return max(self.votes, key=lambda name: self.votes[name][1])

    @property
    def score(self) -> float:
        """The mean score of the detections of its class."""
        count, total = self.votes[self.class_name]
        return total / count

    @property
    def yaw(self) -> float:
        """Radians about up, from the frame's x axis to the box's."""
        ahead, left, _ = self.axes[:, 0] @ level_axes(self.axes[:, 2])
        return math.atan2(left, ahead)

    def moved(self, motion: np.ndarray, **changes: Any) -> MapObject:
        rotation = motion[:3, :3]
        return replace(
            self,
            position=transformed(self.position, motion),
            axes=rotation @ self.axes,
            points=self.points @ rotation.T.astype(np.float32),
            sight=rotation @ self.sight,
            **changes,
        )

    def at_alternative(self) -> MapObject:
        assert self.alternative is not None
        return self.moved(self.alternative, alternative=None, moved_by_jump=False)

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "class": self.class_name,
            "score": round(self.score, 4),
            "position": self.position.round(3).tolist(),
            "size": self.size.astype(float).round(3).tolist(),
            "yaw": round(self.yaw, 3),
        }


def cuboids_of(objects: Sequence[MapObject]) -> Cuboids:
    return Cuboids(
        np.array([mapped.position for mapped in objects]).reshape(-1, 3),
        np.array([mapped.axes for mapped in objects]).reshape(-1, 3, 3),
        np.array([mapped.size for mapped in objects]).reshape(-1, 3),
    )


def summed_votes(*ballots: Mapping[str, tuple[int, float]]) -> dict[str, tuple[int, float]]:
    votes: dict[str, tuple[int, float]] = {}
    for ballot in ballots:
        for name, (count, total) in ballot.items():
            earlier_count, earlier_total = votes.get(name, (0, 0.0))
            votes[name] = earlier_count + count, earlier_total + total
    return votes


def level_axes(up: np.ndarray) -> np.ndarray:
    """Ahead, left and up as columns. Ahead is the frame's x, or its y if x is nearly vertical."""
    x, y, z = up.tolist()  # plain floats, since np.cross takes ten times as long
    left = (0, z, -y) if abs(x) < 0.9 else (-z, 0, x)
    a, b, c = (value / math.hypot(*left) for value in left)
    return np.array([[b * z - c * y, a, x], [c * x - a * z, b, y], [a * y - b * x, c, z]])
