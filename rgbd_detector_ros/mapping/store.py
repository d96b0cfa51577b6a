"""Holds the map's objects, and finds those in a camera's view without visiting the others."""

from __future__ import annotations

import math

import numpy as np

from rgbd_detector_ros.frames.transforms import transformed
from rgbd_detector_ros.mapping.objects import MapObject
from rgbd_detector_ros.mapping.views import View

_MARGIN_M = 0.5


class ObjectStore:
    """Each object has a slot, which is used again after the object is removed."""

    def __init__(self) -> None:
        self.objects: dict[int, MapObject] = {}
        self._free: list[int] = []
        # x, y, z and radius, for each slot's place and then its alternative. NaN where unused.
        self._spheres = np.full((4, 128), np.nan)

    def add(self, mapped: MapObject) -> int:
        slot = self._free.pop() if self._free else len(self.objects)
        if 2 * slot >= self._spheres.shape[1]:
            self._spheres = np.hstack([self._spheres, np.full_like(self._spheres, np.nan)])
        self.put(slot, mapped)
        return slot

    def put(self, slot: int, mapped: MapObject) -> None:
        self.objects[slot] = mapped
        radius = math.hypot(*mapped.size.tolist()) / 2 + _MARGIN_M
        self._spheres[:, 2 * slot] = *mapped.position.tolist(), radius
        if mapped.alternative is None:
            self._spheres[3, 2 * slot + 1] = np.nan
        else:
            other_place = transformed(mapped.position, mapped.alternative)
            self._spheres[:, 2 * slot + 1] = *other_place, radius

    def remove(self, slot: int) -> None:
        del self.objects[slot]
        self._spheres[:, 2 * slot : 2 * slot + 2] = np.nan
        self._free.append(slot)

    def in_view(self, view: View) -> list[int]:
        """The slots of the objects that are in or near the view, hidden or not."""
        spheres = self._spheres[:, : 2 * (len(self.objects) + len(self._free))]
        rotation, origin = view.pose[:3, :3], view.pose[:3, 3]
        depths = rotation[:, 2] @ spheres[:3] - rotation[:, 2] @ origin
        near = np.flatnonzero(np.abs(depths - view.reach / 2) < view.reach / 2 + spheres[3])
        optical, radii = view.to_optical(spheres[:3, near].T), spheres[3, near, None]
        limits = view.half_angles * optical[:, 2:] + radii * np.hypot(1, view.half_angles)
        inside = near[(np.abs(optical[:, :2]) < limits).all(1)]
        return [*dict.fromkeys((inside // 2).tolist())]
