"""Adds, updates and removes objects as views arrive."""

from __future__ import annotations

import math
import threading
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.frames.transforms import transformed
from rgbd_detector_ros.geometry.cuboids import Cuboids
from rgbd_detector_ros.mapping.association import Alignment, associate, match, sticks_out
from rgbd_detector_ros.mapping.fusion import fuse
from rgbd_detector_ros.mapping.jumps import JumpDetector, after_jump
from rgbd_detector_ros.mapping.objects import POINTS, MapObject, cuboids_of, summed_votes
from rgbd_detector_ros.mapping.store import ObjectStore
from rgbd_detector_ros.mapping.views import View
from rgbd_detector_ros.vocabulary import canonical_name, plain_forms

MAX_OBJECTS = 20_000
_PEOPLE = frozenset({"person", "man", "men", "woman", "women", "child", "children", "boy", "girl"})
_EVIDENCE_NEEDED, _MISS_COST = 1.2, 0.1  # three detections at the default threshold
_REJECTION_COST, _MAX_DOUBT, _MAX_REJECTED = 1.0, 2.0, 500
_CANDIDATE_FRAMES = 10  # a candidate is rejected after so many frames of each camera without it
_MIN_SHARE_WITH_DEPTH = 0.5
_EMPTY_S, _EMPTY_EXPIRES_S = 0.5, 5.0
_FUSED_PER_FRAME = 3
_MIN_DRIFT_M = 0.01
_SIGHT_GAIN = 0.3
# Of an object that is known from all sides, a camera sees a small share.
_MIN_SHARE_PRESENT, _MIN_SHARE_GONE, _MAJORITY = 0.1, 0.3, 1.5
_NO_POINTS, _NO_WEIGHTS = np.zeros((POINTS, 3), np.float32), np.zeros(POINTS, np.float32)


_Matches = dict[int, tuple[int, np.ndarray]]
"""For each matched detection, its object's slot and where that object is now."""


class Snapshot(NamedTuple):
    frame_id: str = ""
    """Empty until a view has arrived."""
    objects: Sequence[MapObject] = ()
    """In the order of their ids."""
    next_id: int = 1


class _Seen(NamedTuple):
    """The detections that can be mapped, in the map's frame."""

    rows: np.ndarray
    names: list[str]
    tracks: list[Hashable]
    cuboids: Cuboids
    sights: np.ndarray
    ranges: np.ndarray


class ObjectMap:
    """Thread-safe, so several cameras may share one."""

    def __init__(self) -> None:
        self.revision = 0
        """Goes up whenever `snapshot` would give something else."""
        self._lock = threading.RLock()
        self._updates, self._last_source = 0, ""
        self.restore(Snapshot())

    def snapshot(self) -> Snapshot:
        with self._lock:
            objects = [mapped for mapped in self._store.objects.values() if mapped.id]
            frame_id, next_id = self._frame_id, self._next_id
        return Snapshot(frame_id, sorted(objects, key=lambda mapped: mapped.id), next_id)

    def restore(self, snapshot: Snapshot) -> None:
        with self._lock:
            self._frame_id, self._next_id = snapshot.frame_id, snapshot.next_id
            self._store, self._jumps = ObjectStore(), JumpDetector()
            self._candidates: set[int] = set()
            # Candidates that faded, oldest first. Their next run of detections must be longer.
            self._rejected: dict[int, None] = {}
            self._slot_of_track: dict[str, dict[Hashable, int]] = {}
            for mapped in snapshot.objects:
                self._store.add(mapped)
            self.revision += 1

    def clear(self) -> int:
        """Remove all objects, and return how many there were. Their ids are never used again."""
        with self._lock:
            snapshot = self.snapshot()
            self.restore(snapshot._replace(objects=()))
        return len(snapshot.objects)

    def update(self, view: View) -> None:
        """InputError if the view is in another frame than the map, or the map is full."""
        with self._lock:
            self._updates += 1
            self._follow_frame(view)
            seen, slots = _mappable(view), self._store.in_view(view)
            matches, drift = self._match(view, seen, slots)
            self._follow_tracks(view, seen, slots, matches)
            matched = {slot for slot, _ in matches.values()}
            self._check_places(view, [slot for slot in slots if slot not in matched], drift)
            room = MAX_OBJECTS - len(self._store.objects)
            unmatched = [index for index in range(len(seen.rows)) if index not in matches]
            for index in unmatched[:room]:
                candidate = _candidate(seen, index)
                matches[index] = self._store.add(candidate), candidate.position
            if matches:
                self._merge(self._fuse(view, seen, matches), slots)
            self._review_candidates(view)
        if len(unmatched) > room:
            raise InputError(
                f"the object map is full, with {MAX_OBJECTS} objects; narrow `classes`, or clear it"
            )

    def _follow_frame(self, view: View) -> None:
        objects = self._store.objects
        if view.frame_id != self._frame_id:
            # A loaded map's odometry frame was an earlier run's, which had another origin.
            loaded = any(mapped.odometer == -math.inf for mapped in objects.values())
            if view.odometry and view.odometry[0] == self._frame_id and not loaded:
                # Localisation has started.
                for slot, mapped in objects.items():
                    self._store.put(slot, mapped.moved(view.odometry[1]))
            elif any(mapped.id for mapped in objects.values()) or (
                objects and self._last_source != view.source
            ):
                raise InputError(
                    f"nothing is mapped: the object map is in {self._frame_id}, but TF places the "
                    f"camera in {view.frame_id}; start localisation, set fixed_frame to "
                    f"{self._frame_id}, or clear the map"
                )
            else:
                self.clear()
            self._frame_id = view.frame_id
            self.revision += 1
        self._last_source = view.source
        if (jump := self._jumps.update(view)) is not None:
            for slot, mapped in objects.items():
                self._store.put(slot, after_jump(mapped, jump, self._jumps.odometer))
            self.revision += 1

    def _match(self, view: View, seen: _Seen, slots: list[int]) -> tuple[_Matches, np.ndarray]:
        """The matches, and the drift that most of them show."""
        if not slots or not len(seen.rows):
            return {}, np.zeros(3)
        objects = [self._store.objects[slot] for slot in slots]
        in_doubt = [row for row, mapped in enumerate(objects) if mapped.alternative is not None]
        owners = slots + [slots[row] for row in in_doubt]
        objects += [objects[row].at_alternative() for row in in_doubt]
        costs, drifts = associate(
            cuboids_of(objects),
            np.array([mapped.sight for mapped in objects]),
            seen.cuboids,
            seen.sights,
            seen.ranges,
            _equal([mapped.class_name for mapped in objects], seen.names),
            _equal([mapped.track for mapped in objects], seen.tracks),
        )
        pairs = match(costs, owners)
        indices, rows = [*pairs], [*pairs.values()]
        shifts = drifts[rows, indices]
        # A box that the image's edge cuts off shows another part, and not a drift.
        shifted = (np.abs(shifts).max(1) > _MIN_DRIFT_M) & ~view.cut_off()[seen.rows[indices]]
        if shifted.any():  # nor has an object drifted that depth still shows in its place
            shifted[shifted] = ~_places(view, [objects[row] for row in compress(rows, shifted)])[0]
        matches = {}
        for index, row, shift, moves in zip(indices, rows, shifts, shifted, strict=True):
            if row >= len(slots):
                self._store.put(owners[row], objects[row])
            position = objects[row].position
            matches[index] = owners[row], position + shift if moves else position
        return matches, np.median(shifts * shifted[:, None], 0) if shifted.any() else np.zeros(3)

    def _follow_tracks(self, view: View, seen: _Seen, slots: list[int], matches: _Matches) -> None:
        """Match the objects that stayed in view while they, or the pose, moved out of the gate."""
        objects, slot_of_track = self._store.objects, self._slot_of_track.get(view.source, {})
        matched = {slot for slot, _ in matches.values()}
        lost = {
            index: slot
            for index, track in enumerate(seen.tracks)
            if index not in matches
            and (slot := slot_of_track.get(track, -1)) in objects
            and slot not in matched
            and objects[slot].track == track
        }
        if not lost:
            return
        # Without odometry, a jump shows only in that most objects move at once.
        jumped = view.odometry is None and len(lost) > max(1, len(matches))
        _, empty = _places(view, [objects[slot] for slot in lost.values()])
        for (index, slot), has_left in zip(lost.items(), empty, strict=True):
            if jumped or has_left or slot not in slots:
                matches[index] = slot, seen.cuboids.centres[index]

    def _check_places(self, view: View, slots: list[int], drift: np.ndarray) -> None:
        """Remove those of these undetected objects whose places stay empty."""
        if not slots:
            return
        objects = [self._store.objects[slot] for slot in slots]
        for slot, mapped, occupied, empty in zip(
            slots, objects, *_places(view, objects, drift), strict=True
        ):
            since = mapped.empty_since
            # Two bad poses, as the camera turns away and back, must not add up to a removal.
            if since is not None and abs(view.stamp - since) > _EMPTY_EXPIRES_S + self._jumps.gap_s:
                since = None
            if not mapped.id:
                if empty and mapped.evidence <= 0:
                    self._remove(slot)
                elif (occupied or empty) and mapped.evidence > -_MAX_DOUBT:
                    self._store.put(slot, replace(mapped, evidence=mapped.evidence - _MISS_COST))
            elif empty and (
                view.decisive or (since is not None and abs(view.stamp - since) >= _EMPTY_S)
            ):
                self.revision += 1
                if mapped.moved_by_jump:  # the jump may not have concerned it
                    self._store.put(slot, mapped.at_alternative())
                else:
                    self._remove(slot)
            elif empty and since is None:
                self._store.put(slot, replace(mapped, empty_since=view.stamp))
            elif occupied and since is not None:
                self._store.put(slot, replace(mapped, empty_since=None))

    def _fuse(self, view: View, seen: _Seen, matches: _Matches) -> list[int]:
        """Add the detections to their objects. Returns the slots of those whose boxes changed."""
        objects = {index: self._store.objects[slot] for index, (slot, _) in matches.items()}
        boxes = Cuboids(*(column[[*matches]] for column in seen.cuboids))
        grows = sticks_out(cuboids_of([*objects.values()]), boxes)
        # Objects that neither move nor grow take turns, so that a crowded view costs little more.
        settled = [
            index
            for index, mapped in compress(objects.items(), ~grows)
            if mapped.id and not view.decisive and mapped.position is matches[index][1]
        ]
        resting = sorted(settled, key=lambda index: objects[index].fused_in)[_FUSED_PER_FRAME:]
        indices = [index for index in matches if index not in resting]
        positions = np.array([matches[index][1] for index in indices])
        surfaces = fuse(view, seen.rows[indices], [objects[index] for index in indices], positions)
        # A new side counts as new until a few views have put its points into the box.
        sights = np.array([objects[index].sight for index in indices])
        sights += _SIGHT_GAIN * (seen.sights[indices] - sights)
        shapes = dict(zip(indices, zip(*surfaces, sights, strict=True), strict=True))
        scores = view.found.scores[seen.rows].tolist()
        for index, mapped in objects.items():
            if index in shapes:  # a row that is not copied keeps the whole frame's array in memory
                shape, fused_in = [row.copy() for row in shapes[index]], self._updates
            else:
                shape, fused_in = mapped.shape, mapped.fused_in
            votes = summed_votes(mapped.votes, {seen.names[index]: (1, scores[index])})
            position, axes, size, points, weights, sight = shape
            updated = MapObject(
                mapped.id,
                votes,
                position,
                axes,
                size,
                points,
                weights,
                sight,
                track=seen.tracks[index],
                seen_in=self._updates,
                fused_in=fused_in,
                odometer=self._jumps.odometer,
                evidence=mapped.evidence + scores[index] * (seen.names[index] not in view.repeated),
            )
            self._store.put(slot := matches[index][0], updated)
            if mapped.id:
                self.revision += 1
            else:
                self._candidates.add(slot)
                self._rejected.pop(slot, None)
        self._slot_of_track[view.source] = {
            seen.tracks[index]: slot for index, (slot, _) in matches.items()
        }
        return [matches[index][0] for index in indices]

    def _merge(self, updated: list[int], nearby: Iterable[int]) -> None:
        """Where two objects have turned out to be one, the older takes over the other's votes."""
        objects = self._store.objects
        slots = [*dict.fromkeys([*updated, *(slot for slot in nearby if slot in objects)])]
        cuboids = cuboids_of([objects[slot] for slot in slots])
        names, count = [objects[slot].class_name for slot in slots], len(updated)
        alignment = Alignment.of(Cuboids(*(column[:count] for column in cuboids)), cuboids)
        same = alignment.same_thing(_equal(names[:count], names))
        np.fill_diagonal(same, False)
        for row, column in np.argwhere(same).tolist():
            if slots[row] in objects and slots[column] in objects:
                older, newer = sorted(
                    (slots[row], slots[column]),
                    key=lambda slot: (objects[slot].id or math.inf, -objects[slot].evidence),
                )
                votes = summed_votes(objects[older].votes, objects[newer].votes)
                self._store.put(older, replace(objects[older], votes=votes))
                self._remove(newer)
                self.revision += 1

    def _review_candidates(self, view: View) -> None:
        for slot in sorted(self._candidates):
            mapped = self._store.objects[slot]
            unseen_for = self._updates - mapped.seen_in
            if mapped.evidence >= _EVIDENCE_NEEDED or (view.decisive and not unseen_for):
                self._store.put(slot, replace(mapped, id=self._next_id))
                self._next_id += 1
                self.revision += 1
            elif unseen_for > _CANDIDATE_FRAMES * len(self._slot_of_track):
                self._store.put(
                    slot,
                    replace(
                        mapped, evidence=max(min(0, mapped.evidence) - _REJECTION_COST, -_MAX_DOUBT)
                    ),
                )
                self._rejected[slot] = None
            else:
                continue
            self._candidates.remove(slot)
        while len(self._rejected) > _MAX_REJECTED:
            self._remove(next(iter(self._rejected)))

    def _remove(self, slot: int) -> None:
        self._store.remove(slot)
        self._candidates.discard(slot)
        self._rejected.pop(slot, None)


def _mappable(view: View) -> _Seen:
    found = view.found
    # Where depth covers a scrap of the box, the scrap may as well be of something else.
    focal_length = view.camera.fx * found.image_size[0] / view.camera.width
    diagonals = np.linalg.norm(found.boxes[:, 2:] - found.boxes[:, :2], axis=1)
    expected = diagonals * found.positions[:, 2] / focal_length
    located = np.linalg.norm(found.cuboids.sizes, axis=1) > _MIN_SHARE_WITH_DEPTH * expected
    located &= found.clouds is not None
    is_thing = np.array([not _is_person(name) for name in found.class_names], bool)
    rows = np.flatnonzero(located & is_thing)
    centres, axes, sizes = (column[rows].astype(float) for column in found.cuboids)
    ranges, rotation = np.linalg.norm(centres, axis=1), view.pose[:3, :3]
    return _Seen(
        rows,
        [found.class_names[row] for row in rows],
        [(view.source, found.ids[row]) if found.ids else object() for row in rows],
        Cuboids(transformed(centres, view.pose), rotation @ axes, sizes),
        centres / ranges[:, None] @ rotation.T,
        ranges,
    )


@lru_cache(maxsize=1024)
def _is_person(name: str) -> bool:
    return any(canonical_name(form) in _PEOPLE for form in plain_forms(name))


def _candidate(seen: _Seen, index: int) -> MapObject:
    position, axes, size = (column[index] for column in seen.cuboids)
    return MapObject(0, {}, position, axes, size, _NO_POINTS, _NO_WEIGHTS, seen.sights[index])


def _places(
    view: View, objects: Sequence[MapObject], drift: np.ndarray | float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Whose places depth shows to be occupied, and whose empty. A hidden place is neither."""
    positions, _, sizes = cuboids_of(objects)
    weights = np.array([mapped.weights for mapped in objects])
    points = np.array([mapped.points for mapped in objects])
    visibility = view.look_at(positions + drift, points, sizes)
    on_surface = (visibility.on_surface * weights).sum(1)
    seen_through = (visibility.seen_through * weights).sum(1)
    total = weights.sum(1)
    return (
        on_surface > np.maximum(_MIN_SHARE_PRESENT * total, _MAJORITY * seen_through),
        seen_through > np.maximum(_MIN_SHARE_GONE * total, _MAJORITY * on_surface),
    )


def _equal(first: Sequence[Hashable], second: Sequence[Hashable]) -> np.ndarray:
    codes = {value: code for code, value in enumerate(second)}
    return np.equal.outer(
        [codes.get(value, -1) for value in first], [codes[value] for value in second]
    )
