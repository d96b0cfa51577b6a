"""A data set's labels, and which of them are a model's and may be proposed again."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.frames.files import image_size
from rgbd_detector_ros.storage import write_whole
from rgbd_detector_training.coco import Annotation, Category, Coco, FilesByName
from rgbd_detector_training.dataset import Dataset, Sample, read_coco, root_of

_UNMOVED_PIXELS = 0.51  # tools round


class Proposal(NamedTuple):
    name: str
    box: np.ndarray
    score: float


class Ledger:
    """Frames are numbered as in the file. Nothing is written before `save`."""

    def __init__(self, path: Path) -> None:
        self.path, self.root = path, root_of(path)
        self._coco = read_coco(path)
        self._as_read = path.read_bytes()
        with blame(path):
            self.samples: Sequence[Sample] = Dataset.from_coco(self._coco, self.root).samples
        self.sizes = [image_size(each.rgb, upright=each.depth is None) for each in self.samples]
        self._names = self._coco.names()
        by_image = self._coco.by_image()
        self.boxes = [by_image[each.id] for each in self._coco.images]
        drawn = [{self.name(box) for box in boxes if not is_proposal(box)} for boxes in self.boxes]
        everywhere = set().union(*drawn)
        # Without a record, whoever drew in a frame is taken to have drawn all of their classes.
        self.checked = [
            everywhere.copy() if own and image.checked is None else own.union(image.checked or ())
            for own, image in zip(drawn, self._coco.images, strict=True)
        ]

    @property
    def classes(self) -> list[str]:
        return sorted(set(self._names.values()))

    def name(self, box: Annotation) -> str:
        return self._names[box.category_id]

    def examples(self, classes: Collection[str]) -> list[Dataset]:
        """The checked frames, grouped by which of these classes they were checked for."""
        whole = Dataset.from_coco(self._current(), self.root)
        choices = [tuple(sorted(each.intersection(classes))) for each in self.checked]
        sets = [
            whole.subset(np.flatnonzero([each == choice for each in choices])).with_classes(choice)
            for choice in sorted(set(choices) - {()})
        ]
        return sorted(sets, key=lambda each: -len(each.samples))

    def propose(
        self, frame: int, classes: Collection[str], found: Iterable[Proposal], by: str
    ) -> None:
        """In place of earlier proposals of these classes, but for those that a user has checked."""
        open_ = set(classes) - self.checked[frame]
        boxes = [each for each in self.boxes[frame] if self.name(each) not in open_]
        for name, corners, score in found:
            if name in open_:
                box = self._annotation(frame, name, corners)
                marks = {"score": round(score, 3), "proposed_by": by, "proposed": _signature(box)}
                # CVAT shows `source`, and can carry the other.
                box.attributes = {"model_labelled": True, "source": "auto"}
                boxes.append(box.model_copy(update=marks))
        self.boxes[frame] = boxes

    def take_back(self, export: Coco) -> int:
        """Take the boxes of the frames in a labelling tool's export; how many frames changed."""
        files = FilesByName(each.rgb for each in self.samples)
        numbers = {each.rgb: number for number, each in enumerate(self.samples)}
        names, by_image, changes = export.names(), export.by_image(), {}
        for image in export.images:
            if (path := files.find(image.file_name)) is None:
                raise InputError(f"{image.file_name} is not in {self.path}; export that set's task")
            if (frame := numbers[path]) in changes:
                raise InputError(
                    f"{path.name} is in it twice; export one annotation for each image"
                )
            image.check_size(size := self.sizes[frame])
            with blame(image.file_name):
                theirs = [
                    (names[b.category_id], b.corners(size), b.crowd) for b in by_image[image.id]
                ]
            changes[frame] = self._replace(frame, theirs)
        worked_on = set().union(*changes.values())
        changed = [frame for frame, classes in changes.items() if classes]
        for frame in changed:
            self.checked[frame] |= worked_on
        return len(changed)

    def as_json(self) -> dict:
        return self._current().model_dump(mode="json", exclude_unset=True)

    def save(self) -> None:
        """The file as it was is kept in a history."""
        if self.path.read_bytes() != self._as_read:
            raise InputError(f"{self.path} was edited meanwhile, and is left so; run this again")
        content = json.dumps(self.as_json()).encode()
        if content == self._as_read:
            return
        (history := self.root / "labelling/history").mkdir(parents=True, exist_ok=True)
        backups = (history / f"{self.path.stem}-{number:03}.json" for number in count(1))
        write_whole(next(each for each in backups if not each.exists()), self._as_read)
        write_whole(self.path, content)
        self._as_read = content

    def _replace(self, frame: int, theirs: list[tuple[str, np.ndarray, bool]]) -> set[str]:
        """The classes that changed. A box that comes back as it left keeps its marks."""
        ours, size, boxes, changed = [*self.boxes[frame]], self.sizes[frame], [], set()
        for name, corners, crowd in theirs:
            same = (
                index
                for index, each in enumerate(ours)
                if self.name(each) == name
                and abs(each.corners(size) - corners).max() < _UNMOVED_PIXELS
            )
            if (index := next(same, None)) is None:
                boxes.append(self._annotation(frame, name, corners, crowd))
                changed.add(name)
            else:
                boxes.append(ours.pop(index))
        self.boxes[frame] = boxes
        return changed.union(map(self.name, ours))

    def _annotation(
        self, frame: int, name: str, box: np.ndarray, crowd: bool = False
    ) -> Annotation:
        if name not in self._names.values():
            number = max([0, *(each.id for each in self._coco.categories)]) + 1
            self._coco.categories.append(Category(id=number, name=name))
            self._names[number] = name
        left, top, width, height = (round(float(n), 2) for n in (*box[:2], *(box[2:] - box[:2])))
        return Annotation(
            image_id=self._coco.images[frame].id,
            category_id=next(number for number, each in self._names.items() if each == name),
            bbox=(left, top, max(width, 0.01), max(height, 0.01)),
            iscrowd=int(crowd),
            segmentation=[],
        ).model_copy(update={"area": round(width * height, 2)})

    def _current(self) -> Coco:
        images = [
            image.model_copy(update={"checked": sorted(checked)} if checked else {})
            for image, checked in zip(self._coco.images, self.checked, strict=True)
        ]
        boxes = (box for each in self.boxes for box in each)
        numbered = [box.model_copy(update={"id": number}) for number, box in enumerate(boxes, 1)]
        return self._coco.model_copy(update={"images": images, "annotations": numbered})


def _signature(box: Annotation) -> list[float]:
    return [box.category_id, *box.bbox]


def is_proposal(box: Annotation) -> bool:
    """Not once it has been moved or renamed, though the editor may have left its marks on."""
    return getattr(box, "proposed", None) == _signature(box)
