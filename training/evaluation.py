"""Average precision by pycocotools' rules, through the same `detect` that a robot runs."""

from __future__ import annotations

import contextlib
import io
from dataclasses import asdict, dataclass

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from tqdm import tqdm

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.inference.detections import Detections
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_training.dataset import Dataset

SCORE_THRESHOLD = 0.001


@dataclass(frozen=True)
class Scores:
    """In percent. The means are over the data set's classes that have boxes."""

    ap50: float
    ap: float
    per_class: dict[str, float]
    """AP50."""
    per_class_ap: dict[str, float]
    """AP50:95."""

    def as_json(self) -> dict[str, object]:
        return asdict(self)


def evaluate(detector: Detector, dataset: Dataset) -> Scores:
    """A class that the model lacks scores 0; one that the data set lacks is ignored."""
    if set(detector.classes).isdisjoint(dataset.classes):
        raise InputError(
            f"the model knows none of {', '.join(dataset.classes)}; "
            f"name the categories as it does: {', '.join(detector.classes)}"
        )
    frames = (sample.frame() for sample in tqdm(dataset.samples, "evaluate", unit="frame"))
    evaluator = Evaluator(dataset)
    for index, frame in enumerate(frames):
        evaluator.add(index, detector.detect(frame.rgb, frame.depth, frame.camera, SCORE_THRESHOLD))
    return evaluator.scores()


class Evaluator:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._found: list[dict] = []

    def add(self, index: int, found: Detections) -> None:
        """Take the detections for the data set's sample at this index."""
        classes = self._dataset.classes
        for box, score, name in zip(found.boxes, found.scores, found.class_names, strict=True):
            if name in classes:
                self._found.append(_entry(index, classes.index(name), box, score=float(score)))

    def scores(self) -> Scores:
        truth = [
            _entry(index, int(label), box, iscrowd=int(crowd))
            for index, sample in enumerate(self._dataset.samples)
            for box, label, crowd in zip(sample.boxes, sample.labels, sample.crowd, strict=True)
        ]
        with contextlib.redirect_stdout(io.StringIO()):
            matcher = COCOeval(self._as_coco(truth), self._as_coco(self._found), "bbox")
            matcher.params.areaRng, matcher.params.maxDets = matcher.params.areaRng[:1], [100]
            matcher.evaluate()
            matcher.accumulate()
        # [IoU thresholds, classes], negative for a class without boxes.
        table = 100 * matcher.eval["precision"][..., 0, 0].mean(1)
        columns = dict(zip(self._dataset.classes, table.T, strict=True))
        ap50 = {name: float(column[0]) for name, column in columns.items() if column[0] >= 0}
        ap = {name: float(columns[name].mean()) for name in ap50}
        return Scores(float(np.mean([*ap50.values()])), float(np.mean([*ap.values()])), ap50, ap)

    def _as_coco(self, entries: list[dict]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": index} for index in range(len(self._dataset.samples))],
            "categories": [{"id": index} for index in range(len(self._dataset.classes))],
            "annotations": [{"id": number, **entry} for number, entry in enumerate(entries, 1)],
        }
        coco.createIndex()
        return coco


def _entry(image: int, label: int, box: np.ndarray, **more: float) -> dict:
    left, top, right, bottom = box.tolist()
    width, height = right - left, bottom - top
    bbox = [left, top, width, height]
    return {"image_id": image, "category_id": label, "bbox": bbox, "area": width * height, **more}
