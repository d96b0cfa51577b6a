"""The classes of a model that is trained on several data sets, and which ones each set trains."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rgbd_detector_ros.vocabulary import (
    also_boxes,
    canonical_name,
    is_narrower,
    is_partial_label,
    names_of_label,
)

NO_OBJECT = -1
# A set with these classes is NYUv2 or SUN RGB-D, whose rooms hold none of the classes below.
_ROOM_CLASSES = {"bathtub", "bed", "bookshelf", "counter", "dresser", "night_stand", "toilet"}
_VEHICLES = ("aeroplane", "bicycle", "boat", "bus", "car", "motorbike", "train")
OUTDOOR = (*_VEHICLES, "bird", "cow", "horse", "sheep")
_NOT_IN_ROOMS = (*OUTDOOR, "cat", "dog")


class Coverage(NamedTuple):
    """Which score columns the labels of a frame supervise."""

    columns: Tensor
    """The column of each of the set's classes."""
    everywhere: Tensor
    """[columns] true where a region without a box is a negative example of the class."""
    on_objects: Tensor
    """[columns] true where an object with another label is a negative example of the class."""


class Vocabulary:
    """The classes of a model that is trained on these sets, and the columns of its scores.

    The classes come first, sorted. Then comes one column for each label that stands for several
    classes, as VOC's `tvmonitor` does. The first release merged only VOC's names, and its runs
    resume with `merge_synonyms=False`.
    """

    def __init__(
        self, sets: Sequence[Sequence[str]], merge_synonyms: bool = True, taught: Sequence[str] = ()
    ) -> None:
        """`taught` are the teacher's names to learn."""
        self._merge_synonyms = merge_synonyms
        targets = _merged([*sets, taught]) if merge_synonyms else _merged_for_voc_only(sets)
        of_people = {name for labels in sets for label in labels for name in targets[label]}
        self.teacher_only = frozenset(taught) - of_people
        """The classes that people labelled in none of the sets."""
        self.classes = tuple(sorted({name for names in targets.values() for name in names}))
        self._indices = {label: [*map(self.classes.index, targets[label])] for label in targets}
        self._groups = [label for label, names in targets.items() if len(names) > 1]

    def widened(self, logits: Tensor) -> Tensor:
        """[..., classes] to [..., columns]. A group's column is the maximum over its classes."""
        maxima = [logits[..., self._indices[name]].amax(-1, keepdim=True) for name in self._groups]
        return torch.cat([logits, *maxima], -1)

    def coverage(self, labelled: Sequence[str], unreviewed: Collection[str] = ()) -> Coverage:
        """For a frame of a set with these classes. A set without classes shows no object at all."""
        on_objects = torch.arange(len(self.classes) + len(self._groups)) < len(self.classes)
        everywhere = torch.zeros_like(on_objects) if labelled else on_objects.clone()
        if _ROOM_CLASSES.issubset(labelled):
            everywhere[self._classes_among(_NOT_IN_ROOMS)] = True
        for label in labelled:
            # A set of dining tables leaves the other tables without a box.
            partial = is_partial_label(label) and not is_partial_label(self._class_of(label))
            everywhere[self._column(label)] = not partial and label not in unreviewed
            on_objects[self._indices[label]] = False
            if self._merge_synonyms:  # a `chair` may be another set's `armchair`
                on_objects[self._classes_among((canonical_name(label), *also_boxes(label)))] = False
        columns = torch.tensor([*map(self._column, labelled)], dtype=torch.long)
        on_objects[columns] = True
        return Coverage(columns, everywhere, on_objects)

    def taught_columns(self, names: Sequence[str]) -> Tensor:
        """The column of each of the teacher's names; NO_OBJECT for one that is not learned."""
        columns = [self._column(name) if name in self._indices else NO_OBJECT for name in names]
        return torch.tensor(columns, dtype=torch.long)

    def searched(self, names: Collection[str]) -> Tensor:
        """[columns] true for those of the names about which there is only the teacher's word."""
        columns = torch.zeros(len(self.classes) + len(self._groups), dtype=torch.bool)
        columns[self.taught_columns([*self.teacher_only.intersection(names)])] = True
        return columns

    def _classes_among(self, names: Collection[str]) -> list[int]:
        spellings = map(canonical_name, self.classes) if self._merge_synonyms else self.classes
        return [index for index, name in enumerate(spellings) if name in names]

    def _class_of(self, label: str) -> str:
        return self.classes[self._indices[label][0]]

    def _column(self, label: str) -> int:
        if label in self._groups:
            return len(self.classes) + self._groups.index(label)
        return self._indices[label][0]


def _merged(sets: Sequence[Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """The model's classes for each label. A class keeps a spelling that one of the sets uses."""
    words_by_thing: dict[str, list[str]] = {}
    for label in dict.fromkeys(label for labels in sets for label in labels):
        if is_partial_label(label) or not is_narrower(label):
            words_by_thing.setdefault(canonical_name(label), []).append(label)

    targets: dict[str, tuple[str, ...]] = {label: (label,) for labels in sets for label in labels}
    class_of_thing = {}
    for thing, words in words_by_thing.items():
        kept_apart = any(len(set(words).intersection(labels)) > 1 for labels in sets)
        if not kept_apart:
            class_of_thing[thing] = thing if thing in words else words[0]
            targets |= dict.fromkeys(words, (class_of_thing[thing],))
    for label in targets:
        if len(things := names_of_label(label)) > 1:
            beside = {
                canonical_name(other) for labels in sets if label in labels for other in labels
            }
            names = [class_of_thing[thing] for thing in things if thing in class_of_thing]
            if names and beside.isdisjoint(things):
                targets[label] = tuple(names)
    return targets


def _merged_for_voc_only(sets: Sequence[Sequence[str]]) -> dict[str, tuple[str, ...]]:
    labels = [label for labels in sets for label in labels]
    voc = {
        label: tuple(name for name in names_of_label(label) if name in labels)
        for label in ("diningtable", "tvmonitor")
    }
    return {label: voc.get(label) or (label,) for label in labels}
