"""TF's tree of frames, fed from topics or from a recording. Poses are 4x4 matrices."""

from __future__ import annotations

import math
import threading
from bisect import bisect_left, insort
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.frames.stamps import JUMP_S, seconds

_HISTORY_S = 10.0
_MAX_SAMPLES = 10_000


class _Sample(NamedTuple):
    stamp: float
    values: tuple[float, ...]
    """The translation, then the unit quaternion as x, y, z, w."""


class _Link(NamedTuple):
    parent: str
    static: bool
    samples: list[_Sample]


class TransformBuffer:
    """Threads may share one."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}
        self._lock = threading.Lock()

    def add(self, transforms: Iterable[Any], static: bool = False) -> None:
        """Take TransformStamped messages. Like tf2, it passes over those that are no pose."""
        for each in transforms:
            shift, turn = each.transform.translation, each.transform.rotation
            values = (shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w)
            if all(map(math.isfinite, values)) and abs(math.hypot(*values[3:]) - 1) < 0.01:
                parent, child = frame_name(each.header.frame_id), frame_name(each.child_frame_id)
                with self._lock:
                    self._insert(parent, child, _Sample(seconds(each.header.stamp), values), static)

    def frames(self) -> set[str]:
        with self._lock:
            return {*self._links, *(each.parent for each in self._links.values())}

    def ancestors(self, frame: str) -> list[str]:
        """The frame, its parent, and so on up to the root."""
        chain = [frame_name(frame)]
        while (link := self._links.get(chain[-1])) and link.parent not in chain:
            chain.append(link.parent)
        return chain

    def lookup(self, target: str, source: str, stamp: float, tolerance: float = 0) -> np.ndarray:
        """What takes points from `source` to `target` at this time.

        A link whose samples end at most `tolerance` seconds short of it gives its nearest. As
        in tf2, a stamp of 0 asks for the latest.
        """
        if stamp == 0:
            stamp = tolerance = math.inf
        with self._lock:
            sources, targets = self.ancestors(source), self.ancestors(target)
            common = next((each for each in sources if each in targets), None)
            if common is None:
                raise InputError(f"TF does not connect {source} to {target}")
            from_source, from_target = (
                self._climb(chain[: chain.index(common)], stamp, tolerance)
                for chain in (sources, targets)
            )
        return np.linalg.inv(from_target) @ from_source

    def _insert(self, parent: str, child: str, sample: _Sample, static: bool) -> None:
        link = self._links.get(child)
        if link is None or static or link.static or link.parent != parent:
            self._links[child] = _Link(parent, static, [sample])
            return
        samples = link.samples
        if sample.stamp < samples[-1].stamp - JUMP_S:  # a bag has looped
            samples.clear()
        insort(samples, sample)
        expired = bisect_left(samples, (samples[-1].stamp - _HISTORY_S,))
        del samples[: max(expired, len(samples) - _MAX_SAMPLES)]

    def _climb(self, children: list[str], stamp: float, tolerance: float) -> np.ndarray:
        pose = np.eye(4)
        for child in children:
            parent, static, samples = self._links[child]
            beyond = max(samples[0].stamp - stamp, stamp - samples[-1].stamp)
            if not static and beyond > tolerance:
                raise InputError(f"TF from {parent} to {child} misses the stamp by {beyond:.3f} s")
            pose = _matrix(_interpolate(samples, stamp)) @ pose
        return pose


def frame_name(typed: str) -> str:
    """ROS 1 wrote a slash in front."""
    return typed.strip().lstrip("/")


def transformed(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Points [..., 3] in the pose's target frame."""
    return points @ pose[:3, :3].T + pose[:3, 3]


def quaternion(rotation: np.ndarray) -> np.ndarray:
    """x, y, z, w of rotation matrices [..., 3, 3]."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = np.moveaxis(rotation, (-2, -1), (0, 1))
    # Every row is a multiple of the quaternion; that with the largest diagonal is the most exact.
    products = [
        [1 + xx - yy - zz, xy + yx, xz + zx, zy - yz],
        [xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx],
        [xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy],
        [zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz],
    ]
    rows = np.moveaxis(np.array(products, float), (0, 1), (-2, -1))
    best = np.diagonal(rows, axis1=-2, axis2=-1).argmax(-1)
    row = np.take_along_axis(rows, best[..., None, None], -2)[..., 0, :]
    return row / np.linalg.norm(row, axis=-1, keepdims=True)


def _interpolate(samples: list[_Sample], stamp: float) -> np.ndarray:
    index = bisect_left(samples, (stamp,))
    if index in (0, len(samples)):
        return np.array(samples[min(index, len(samples) - 1)].values)
    before, after = samples[index - 1 : index + 1]
    share = (stamp - before.stamp) / (after.stamp - before.stamp)
    start, end = np.array(before.values), np.array(after.values)
    cosine = start[3:] @ end[3:]
    angle = math.acos(min(1.0, abs(cosine))) + 1e-9
    turn = math.sin((1 - share) * angle) * start[3:]
    turn += math.copysign(math.sin(share * angle), cosine) * end[3:]
    return np.concatenate([start[:3] + share * (end[:3] - start[:3]), turn])


def _matrix(values: np.ndarray) -> np.ndarray:
    x, y, z, w = values[3:] / np.linalg.norm(values[3:])
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    pose = np.eye(4)
    pose[:3, :3] += 2 * (w * cross + cross @ cross)
    pose[:3, 3] = values[:3]
    return pose
