"""A labelled data set in memory: its frames, their boxes, and what has been reviewed."""

from __future__ import annotations

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.files import image_size, read_frame
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_training.data.coco import Coco
from rgbd_detector_training.data.image_files import locate_files
from rgbd_detector_training.data.layouts import Subset, evaluation_subsets, training_subsets
from rgbd_detector_training.data.orientation import make_upright
from rgbd_detector_training.data.review import has_review_record, reviewed_classes
from rgbd_detector_training.data.segmentation import as_rle, decode_mask

_log = logging.getLogger(__name__)


class TeacherBoxes(NamedTuple):
    """What the teacher found in a frame, apart from what people labelled."""

    names: tuple[str, ...]
    boxes: np.ndarray
    unsure: np.ndarray
    """[N] true for a box that is neither a label nor background."""
    searched: frozenset[str]


@dataclass(frozen=True, eq=False)
class Sample:
    """One frame and its boxes. A class is reviewed unless it is in `unreviewed` or `proposed`."""

    rgb: Path
    depth: Path | None
    camera: Camera | None
    boxes: np.ndarray
    """[N, 4] xyxy in pixels."""
    labels: np.ndarray
    """[N] indices into the data set's classes."""
    crowd: np.ndarray
    """[N] true for a box that counts neither as a hit nor as a miss."""
    segmentations: tuple[Any, ...] = ()
    unreviewed: frozenset[str] = frozenset()
    """The classes that have no box here, and that may or may not be in the frame."""
    proposed: frozenset[str] = frozenset()
    """The classes whose boxes here are a model's proposals that nobody has reviewed."""
    teacher: TeacherBoxes | None = None

    def frame(self) -> Frame:
        return read_frame(self.rgb, self.depth, self.camera)

    def masks(self) -> list[np.ndarray]:
        """Each box's instance mask."""
        size = image_size(self.rgb, upright=True)
        with blame(self.rgb):
            encoded = [rle for given in self.segmentations if (rle := as_rle(given, size))]
            if len(encoded) < len(self.boxes):
                raise InputError("a box has no mask; give each one as polygons or RLE")
        return [*map(decode_mask, encoded)]

    def with_boxes(self, kept: np.ndarray) -> Sample:
        """Only the boxes at which the boolean mask `kept` is true."""
        return replace(
            self,
            boxes=self.boxes[kept],
            labels=self.labels[kept],
            crowd=self.crowd[kept],
            segmentations=tuple(compress(self.segmentations, kept)),
        )


@dataclass(frozen=True)
class Usage:
    """How much of a data set was used. The rest was left out because it is not reviewed."""

    frames: int
    boxes: int
    frames_left_out: int
    boxes_left_out: int

    @classmethod
    def of(cls, whole: Dataset, used: Dataset) -> Usage:
        frames, boxes = len(used.samples), used.box_count
        return cls(frames, boxes, len(whole.samples) - frames, whole.box_count - boxes)

    def __str__(self) -> str:
        return (
            f"used {self.frames} frames and {self.boxes} boxes; left out "
            f"{self.frames_left_out} unreviewed frames and {self.boxes_left_out} proposed boxes"
        )


@dataclass(frozen=True, eq=False)
class Dataset:
    """Every frame and box of a set. Call `reviewed` to get those that may be trained on."""

    classes: tuple[str, ...]
    samples: tuple[Sample, ...]

    @classmethod
    def load(cls, data: Path, with_masks: bool = False) -> Dataset:
        """A label file, or a folder's training subsets, in any layout that `layouts` knows."""
        return _load(training_subsets(data), with_masks)

    @classmethod
    def from_subset(cls, subset: Subset, with_masks: bool = False) -> Dataset:
        coco = subset.read()
        _warn_if_mostly_empty(subset.path, coco)
        with blame(subset.path):
            return cls.from_coco(coco, subset.root, with_masks, subset.image_folder)

    @classmethod
    def from_coco(
        cls, coco: Coco, root: Path, with_masks: bool = False, image_folder: str = ""
    ) -> Dataset:
        """Boxes that are in the stored pixels of a rotated photograph are moved, in `coco` too."""
        files = locate_files(coco, root, image_folder)
        make_upright(coco, files)
        names, by_image = coco.names(), coco.by_image()
        classes = tuple(dict.fromkeys(names.values()))
        unreviewed_classes = cache(frozenset(classes).difference)  # frames share equal sets
        samples = []
        for image, (rgb, depth, camera), reviewed in zip(
            coco.images, files, reviewed_classes(coco), strict=True
        ):
            image.check_size(size := image_size(rgb, upright=True))
            annotations = by_image[image.id]
            box_names = [names[box.category_id] for box in annotations]
            with blame(image.file_name):
                boxes = np.array([box.corners(size) for box in annotations], np.float32)
            proposed = frozenset(box_names) - reviewed
            sample = Sample(
                rgb,
                depth,
                camera,
                boxes.reshape(-1, 4),
                labels=np.array([*map(classes.index, box_names)], int),
                crowd=np.array([box.crowd for box in annotations], bool),
                segmentations=tuple(box.reviewed_mask for box in annotations if with_masks),
                unreviewed=unreviewed_classes(reviewed, proposed),
                proposed=proposed,
            )
            samples.append(sample)
        return cls(classes, tuple(samples))

    @property
    def has_depth(self) -> bool:
        return any(sample.depth for sample in self.samples)

    @property
    def box_count(self) -> int:
        """Without the crowd boxes, which count neither way."""
        return sum(int(np.count_nonzero(~sample.crowd)) for sample in self.samples)

    @property
    def labelled_classes(self) -> set[str]:
        """The classes that have at least one box that is not a crowd."""
        return {
            self.classes[label] for sample in self.samples for label in sample.labels[~sample.crowd]
        }

    def reviewed(self, with_proposals: bool = False) -> Dataset:
        """Without the proposals, and without the frames and classes that are then unreviewed.

        A frame that is reviewed for only some classes stays, with the others in its `unreviewed`.
        `with_proposals` keeps the proposals. They stay marked, so that no score can use them.
        """
        samples = (
            [*self.samples] if with_proposals else [*map(self.without_proposals, self.samples)]
        )
        samples = [sample for sample in samples if not sample.unreviewed.issuperset(self.classes)]
        classes = [
            name
            for name in self.classes
            if any(name not in sample.unreviewed for sample in samples)
        ]
        return Dataset(self.classes, tuple(samples)).with_classes(classes)

    def without_proposals(self, sample: Sample) -> Sample:
        """One of this set's samples, with its proposed classes made unreviewed."""
        if not sample.proposed:
            return sample
        kept = np.array(
            [self.classes[label] not in sample.proposed for label in sample.labels], bool
        )
        unreviewed = sample.unreviewed | sample.proposed
        return replace(sample.with_boxes(kept), unreviewed=unreviewed, proposed=frozenset())

    def check_reviewed(self) -> None:
        """Refuse a set that has no reviewed box to train on or to score against."""
        if not self.reviewed().labelled_classes:
            raise InputError(
                f"no reviewed boxes in {len(self.samples)} frames; review them in an editor, and "
                "import its export with `rgbd-detector label DIR --from EXPORT`"
            )

    def subset(self, indices: np.ndarray) -> Dataset:
        return replace(self, samples=tuple(self.samples[index] for index in indices))

    def without_depth(self) -> Dataset:
        return replace(self, samples=tuple(replace(sample, depth=None) for sample in self.samples))

    def with_classes(self, names: Collection[str]) -> Dataset:
        """Only these classes and their boxes. Every frame stays."""
        wanted = np.array([name in names for name in self.classes], bool)
        if wanted.all():
            return self
        classes, new_labels = tuple(compress(self.classes, wanted)), wanted.cumsum() - 1

        def filtered(sample: Sample) -> Sample:
            sample = sample.with_boxes(wanted[sample.labels])
            return replace(
                sample,
                labels=new_labels[sample.labels],
                unreviewed=sample.unreviewed.intersection(classes),
                proposed=sample.proposed.intersection(classes),
            )

        return Dataset(classes, tuple(map(filtered, self.samples)))


def load_training_set(data: Path) -> Dataset:
    """A label file, or a folder's training subsets."""
    return _load(training_subsets(data))


def load_evaluation_set(data: Path) -> Dataset:
    """A label file, or a folder's validation subset, or else its test subset, or else the rest."""
    subsets = evaluation_subsets(data)
    _log.info("scoring on %s", " and ".join(str(subset.path) for subset in subsets))
    return _load(subsets, with_masks=True)


def _load(subsets: Sequence[Subset], with_masks: bool = False) -> Dataset:
    parts = [Dataset.from_subset(subset, with_masks) for subset in subsets]
    # Reviewed frames without any box are worth having: they train their classes as absent.
    if not any(part.reviewed(with_proposals=True).samples for part in parts):
        raise InputError(f"{subsets[0].path}: no boxes; `rgbd-detector label` helps to draw them")
    return parts[0] if len(parts) == 1 else _concatenated(parts)


def _concatenated(parts: Sequence[Dataset]) -> Dataset:
    """A class that a part lacks is unreviewed in that part."""
    classes = tuple(dict.fromkeys(name for part in parts for name in part.classes))
    samples = []
    for part in parts:
        labels = np.array([*map(classes.index, part.classes)], int)
        lacking = frozenset(classes).difference(part.classes)
        samples += [
            replace(sample, labels=labels[sample.labels], unreviewed=sample.unreviewed | lacking)
            for sample in part.samples
        ]
    return Dataset(classes, tuple(samples))


def _warn_if_mostly_empty(path: Path, coco: Coco) -> None:
    """Another tool's file cannot say which frames were reviewed, so all of them count."""
    empty = len(coco.images) - len(coco.by_image())
    if coco.annotations and empty > len(coco.images) / 2 and not has_review_record(coco):
        _log.warning(
            "%s: %d of %d frames have no box, and count as showing none of the classes; if they "
            "are only unlabelled, run `rgbd-detector label` on it with `--reviewed edited`",
            *(path, empty, len(coco.images)),
        )
