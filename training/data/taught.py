"""The teacher's boxes, added to the frames that people labelled for other classes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.frames.files import image_size
from rgbd_detector_ros.vocabulary import is_narrower, is_partial_label, names_of_label
from rgbd_detector_training.data.dataset import Dataset, Sample, TeacherBoxes
from rgbd_detector_training.teachers.labels import CONFIDENT, TeacherLabels

_MIN_BOXES = 3  # with fewer, the model would list a class that it cannot find


def labelled_name(sample: Sample, labels: TeacherLabels) -> str | None:
    """Frames are matched by file name and size, so another copy of the same images also fits."""
    parts = sample.rgb.parts
    for file_name in ("/".join(parts[start:]) for start in range(len(parts))):
        image = labels.images.get(file_name)
        if image and image.size == image_size(sample.rgb, upright=True):
            return file_name
    return None


def with_teacher_labels(datasets: Sequence[Dataset], path: Path) -> list[Dataset]:
    labels, matched = TeacherLabels.load(path), set()

    def taught(sample: Sample) -> Sample:
        if not (file_name := labelled_name(sample, labels)):
            return sample
        matched.add(file_name)
        objects = labels.images[file_name].objects
        teacher = TeacherBoxes(
            names=tuple(name for name, _, _ in objects),
            boxes=np.array([box for *_, box in objects], np.float32).reshape(-1, 4),
            unsure=np.array([score < CONFIDENT for _, score, _ in objects], bool),
            searched=labels.searched_classes(file_name),
        )
        return replace(sample, teacher=teacher)

    datasets = [replace(each, samples=(*map(taught, each.samples),)) for each in datasets]
    if not matched:
        raise InputError(f"{path} labels no image of the data; add its data set with --data")
    return datasets


def taught_classes(datasets: Sequence[Dataset]) -> list[str]:
    """The teacher's names that have enough boxes, or that are its words for people's labels."""
    teachers = [sample.teacher for each in datasets for sample in each.samples if sample.teacher]
    if not teachers:
        return []
    counts = Counter(name for boxes in teachers for name in np.array(boxes.names)[~boxes.unsure])
    of_people = {
        names[0]
        for dataset in datasets
        for label in dataset.labelled_classes
        if len(names := names_of_label(label)) == 1
        and (is_partial_label(label) or not is_narrower(label))
    }
    return sorted({str(name) for name, count in counts.items() if count >= _MIN_BOXES} | of_people)


def teacher_as_truth(samples: Sequence[Sample], classes: Collection[str]) -> Dataset:
    """The frames that the teacher saw, with its boxes of these classes in place of people's."""
    names, relabelled = tuple(sorted(classes)), []
    for sample in samples:
        if teacher := sample.teacher:
            kept = np.array([name in classes for name in teacher.names], bool)
            labels = np.array([names.index(name) for name in teacher.names if name in classes], int)
            relabelled.append(
                Sample(
                    *(sample.rgb, sample.depth, sample.camera),
                    *(teacher.boxes[kept], labels, teacher.unsure[kept]),
                    unreviewed=frozenset(names) - teacher.searched,
                )
            )
    return Dataset(names, tuple(relabelled))
