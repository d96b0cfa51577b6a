"""A data set's boxes and review states while `label` edits them, and their history on disk."""

from __future__ import annotations

import glob
import json
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.frames.files import image_size
from rgbd_detector_ros.rle import Rle
from rgbd_detector_ros.storage import write_whole
from rgbd_detector_ros.vocabulary import plain_forms
from rgbd_detector_training.data.class_matching import model_names
from rgbd_detector_training.data.coco import Annotation, Category, Coco
from rgbd_detector_training.data.dataset import Dataset, Sample
from rgbd_detector_training.data.image_files import LABELLING_FOLDER
from rgbd_detector_training.data.layouts import only_subset, read_coco, training_subsets
from rgbd_detector_training.data.review import reviewed_classes

_TIME_FORMAT = "%Y%m%d-%H%M%S.%f"


class Proposal(NamedTuple):
    name: str
    box: np.ndarray
    score: float
    mask: Rle | None = None


class LabelStore:
    """Frames are numbered in the file's order. Nothing is written before `save`."""

    def __init__(self, data: Path) -> None:
        subset = only_subset(data, training_subsets(data))
        self.path, self.root = subset.coco_file, subset.root
        self.folder = self.root / LABELLING_FOLDER
        self.history_folder = self.folder / "history"
        self._image_folder = subset.image_folder
        self._on_disk = self._read_file()
        self._coco = subset.read()
        with blame(subset.path):
            self.samples: Sequence[Sample] = self._dataset(self._coco).samples
        self.sizes = [image_size(sample.rgb, upright=True) for sample in self.samples]
        self._names = self._coco.names()
        self.boxes = self._by_frame(self._coco)
        self.reviewed = [*map(set, reviewed_classes(self._coco))]
        """Each frame's reviewed classes."""
        self.imported_exports = [*self._coco.imported_exports]
        self._saved = self._current()
        self.boxes = [
            [box.with_mask([]) if box.has_stale_mask else box for box in boxes]
            for boxes in self.boxes
        ]

    @property
    def classes(self) -> list[str]:
        return sorted(set(self._names.values()))

    def name(self, box: Annotation) -> str:
        return self._names[box.category_id]

    def own_names(self, words: Sequence[str]) -> dict[str, str]:
        """For each word, the set's class that is its synonym, or else the word itself."""
        matches = model_names([*dict.fromkeys(words)], self.classes)
        for word in matches:  # "chairs" and "a chair" are the set's chair too
            for form in plain_forms(word)[1:]:
                if not matches[word] and form != word:
                    matches[word] = model_names([form], self.classes)[form]
        return {word: names[0] if len(names) == 1 else word for word, names in matches.items()}

    def proposals(self, frame: int) -> list[Annotation]:
        """The frame's boxes that nobody has reviewed."""
        return [box for box in self.boxes[frame] if self.name(box) not in self.reviewed[frame]]

    def reviewed_boxes(self, frame: int) -> list[Annotation]:
        return [box for box in self.boxes[frame] if self.name(box) in self.reviewed[frame]]

    def dataset(self) -> Dataset:
        """The labels as they are now."""
        return self._dataset(self._current())

    def propose(
        self, frame: int, classes: Collection[str], found: Iterable[Proposal], by: str
    ) -> None:
        """Replace the frame's proposals of these classes. Reviewed classes are left alone."""
        unreviewed = set(classes) - self.reviewed[frame]
        others = [box for box in self.boxes[frame] if self.name(box) not in unreviewed]
        self.boxes[frame] = others + [
            self.new_box(frame, name, corners).with_mask(mask, proposed=True).as_proposal(by, score)
            for name, corners, score, mask in found
            if name in unreviewed
        ]

    def mark_reviewed(self, frame: int, classes: Collection[str]) -> None:
        """This accepts the frame's proposals of these classes."""
        for name in sorted(classes):
            self._category_id(name)
        self.reviewed[frame].update(classes)

    def reopen_unedited(self, classes: Collection[str]) -> None:
        """Mark these classes unreviewed in the frames that have no box drawn by a person."""
        for reviewed, boxes in zip(self.reviewed, self.boxes, strict=True):
            if all(box.is_proposal for box in boxes):
                reviewed.difference_update(classes)

    def new_box(self, frame: int, name: str, xyxy: np.ndarray, crowd: bool = False) -> Annotation:
        """An annotation for this frame, which the caller adds to `boxes`."""
        left, top, width, height = (round(float(n), 2) for n in (*xyxy[:2], *xyxy[2:] - xyxy[:2]))
        return Annotation(
            image_id=self._coco.images[frame].id,
            category_id=self._category_id(name),
            bbox=(left, top, max(width, 0.01), max(height, 0.01)),
            iscrowd=int(crowd),
            segmentation=[],
        ).model_copy(update={"area": round(width * height, 2)})

    def earlier_versions(self, count: int) -> Iterable[list[list[Annotation]]]:
        """Each frame's boxes in the last `count` versions of the file, the newest first."""
        for path in self._history()[: -count - 1 : -1]:
            if (earlier := read_coco(path)).names().items() <= self._names.items():
                yield self._by_frame(earlier)

    def last_saved(self) -> float:
        """When `save` last changed the file, as a Unix time, or 0."""
        if not (history := self._history()):
            return 0
        stamp = history[-1].stem.removeprefix(f"{self.path.stem}-")
        return datetime.strptime(stamp, _TIME_FORMAT).replace(tzinfo=timezone.utc).timestamp()

    def save(self) -> bool:
        """Write the labels if they changed, and say whether they did. The old file is kept."""
        if self._read_file() != self._on_disk:
            raise InputError(f"{self.path} was edited meanwhile, and is left as it is; run again")
        if (current := self._current()) == self._saved:
            return False
        content = _serialised(current)
        for folder in (self.history_folder, self.path.parent):
            folder.mkdir(parents=True, exist_ok=True)
        backup = f"{self.path.stem}-{datetime.now(timezone.utc):{_TIME_FORMAT}}.json"
        write_whole(self.history_folder / backup, self._on_disk or _serialised(self._saved))
        write_whole(self.path, content)
        self._on_disk, self._saved = content, current
        return True

    def _read_file(self) -> bytes | None:
        return self.path.read_bytes() if self.path.is_file() else None

    def _dataset(self, coco: Coco) -> Dataset:
        return Dataset.from_coco(coco, self.root, image_folder=self._image_folder)

    def _by_frame(self, coco: Coco) -> list[list[Annotation]]:
        by_image = coco.by_image()
        return [by_image[image.id] for image in self._coco.images]

    def _history(self) -> list[Path]:
        """The oldest first."""
        stamp = "".join("[0-9]" if letter == "0" else letter for letter in "00000000-000000.000000")
        return sorted(self.history_folder.glob(f"{glob.escape(self.path.stem)}-{stamp}.json"))

    def _category_id(self, name: str) -> int:
        """Adds a category for a new class."""
        if name not in self._names.values():
            number = max([0, *(category.id for category in self._coco.categories)]) + 1
            self._coco.categories = [*self._coco.categories, Category(id=number, name=name)]
            self._names[number] = name
        return next(number for number, known in self._names.items() if known == name)

    def _current(self) -> Coco:
        images = [
            image.model_copy(update={"checked": sorted(reviewed)})
            for image, reviewed in zip(self._coco.images, self.reviewed, strict=True)
        ]
        boxes = (box for boxes in self.boxes for box in boxes)
        numbered = [box.model_copy(update={"id": number}) for number, box in enumerate(boxes, 1)]
        imported = {"imported_exports": [*self.imported_exports]} if self.imported_exports else {}
        return self._coco.model_copy(update={"images": images, "annotations": numbered, **imported})


def _serialised(coco: Coco) -> bytes:
    return json.dumps(coco.model_dump(mode="json", exclude_unset=True)).encode()
