"""Average precision by pycocotools' rules, through the same `detect` that a robot runs."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from tqdm import tqdm

from rgbd_detector_ros.defaults import SCORE_THRESHOLD
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.inference.detections import Detections
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_ros.inference.suppression import MAX_DETECTIONS, suppress
from rgbd_detector_training.dataset import Dataset
from rgbd_detector_training.labels import SYNONYMS

LOWEST_SCORE = 0.001
_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Scores:
    """In percent. The means are over the data set's classes that have boxes."""

    ap50: float
    ap: float
    per_class: dict[str, float]
    """AP50."""
    per_class_ap: dict[str, float]
    """AP50:95."""
    precision: float
    """This and the recall are over all boxes, at the default threshold and an IoU of 0.5."""
    recall: float

    def as_json(self) -> dict[str, object]:
        return asdict(self)


@dataclass(frozen=True, eq=False)
class _Ranking:
    """One class's detections, best first."""

    images: np.ndarray
    scores: np.ndarray
    hits: np.ndarray
    """[IoU thresholds, N]"""
    false_alarms: np.ndarray
    """[IoU thresholds, N]; a detection on a crowd box is neither."""
    truths: np.ndarray
    """The count in each image."""

    def average_precision(self, repeats: np.ndarray) -> np.ndarray:
        hits = (self.hits * repeats[self.images]).cumsum(1)
        false_alarms = (self.false_alarms * repeats[self.images]).cumsum(1)
        precision = np.pad(hits / np.maximum(1, hits + false_alarms), ((0, 0), (0, 1)))
        best_from_here = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
        recall = hits / (self.truths @ repeats)
        rows = zip(best_from_here, recall, strict=True)
        return 100 * np.array([best[each.searchsorted(_RECALLS)].mean() for best, each in rows])


def evaluate(detector: Detector, dataset: Dataset) -> Scores:
    evaluator = Evaluator(dataset, detector.classes)
    for index, sample in enumerate(tqdm(dataset.samples, "evaluate", unit="frame")):
        frame = sample.frame()
        evaluator.add(index, detector.detect(frame.rgb, frame.depth, frame.camera, LOWEST_SCORE))
    return evaluator.scores()


class Evaluator:
    """A class that the model lacks scores 0; one that the data set lacks is ignored."""

    def __init__(self, dataset: Dataset, model_classes: Sequence[str]) -> None:
        self._dataset = dataset
        self._model_names = [
            (name,) if name in model_classes else SYNONYMS.get(name, ()) for name in dataset.classes
        ]
        if all(set(names).isdisjoint(model_classes) for names in self._model_names):
            raise InputError(
                f"the model knows none of {', '.join(dataset.classes)}; "
                f"name the categories as it does: {', '.join(model_classes)}"
            )
        self._found: list[dict] = []

    def add(self, index: int, found: Detections) -> None:
        """Take the detections for the data set's sample at this index."""
        class_names = np.array(found.class_names, str)
        for label, names in enumerate(self._model_names):
            chosen = np.isin(class_names, names).nonzero()[0]
            boxes, scores = found.boxes[chosen], found.scores[chosen]
            if len(names) > 1 and len(chosen) > 1:
                # A television that might be a monitor is one tvmonitor.
                kept, _, scores = suppress(boxes, scores[:, None], LOWEST_SCORE, np.ones(1, bool))
                boxes = boxes[kept]
            self._found += [
                _entry(index, label, box, score=float(score))
                for box, score in zip(boxes, scores, strict=True)
            ]

    def scores(self, repeats: np.ndarray | None = None) -> Scores:
        """`repeats` counts each image that many times towards AP, as a bootstrap needs."""
        if repeats is None:
            repeats = np.ones(len(self._dataset.samples), int)
        table = {
            name: ranking.average_precision(repeats)
            for name, ranking in self._rankings.items()
            if ranking.truths @ repeats
        }
        ap50 = {name: float(row[0]) for name, row in table.items()}
        ap = {name: float(row.mean()) for name, row in table.items()}
        means = (float(np.mean([*each.values()])) for each in (ap50, ap))
        return Scores(next(means), next(means), ap50, ap, *self.precision_and_recall())

    def precision_and_recall(self, threshold: float = SCORE_THRESHOLD) -> tuple[float, float]:
        hits = false_alarms = truths = 0
        for ranking in self._rankings.values():
            shown = ranking.scores >= threshold
            hits += int(ranking.hits[0, shown].sum())
            false_alarms += int(ranking.false_alarms[0, shown].sum())
            truths += int(ranking.truths.sum())
        return 100 * hits / max(1, hits + false_alarms), 100 * hits / max(1, truths)

    def as_coco(self) -> tuple[COCO, COCO]:
        """The true boxes, and the detections."""
        truth = [
            _entry(index, int(label), box, iscrowd=int(crowd))
            for index, sample in enumerate(self._dataset.samples)
            for box, label, crowd in zip(sample.boxes, sample.labels, sample.crowd, strict=True)
        ]
        return self._indexed(truth), self._indexed(self._found)

    @cached_property
    def _rankings(self) -> dict[str, _Ranking]:
        samples = self._dataset.samples
        with contextlib.redirect_stdout(io.StringIO()):
            matcher = COCOeval(*self.as_coco(), "bbox")
            matcher.params.areaRng = matcher.params.areaRng[:1]
            matcher.params.maxDets = [MAX_DETECTIONS]
            matcher.evaluate()
        rankings = {}
        for label, name in enumerate(self._dataset.classes):
            matches = matcher.evalImgs[label * len(samples) : (label + 1) * len(samples)]
            if any(matches):
                rankings[name] = _ranked(matches)
        return rankings

    def _indexed(self, entries: list[dict]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": index} for index in range(len(self._dataset.samples))],
            "categories": [{"id": index} for index in range(len(self._dataset.classes))],
            "annotations": [{"id": number, **entry} for number, entry in enumerate(entries, 1)],
        }
        coco.createIndex()
        return coco


def _ranked(matches: list[dict | None]) -> _Ranking:
    """From pycocotools' matches of one class in each image."""
    present = [each for each in matches if each]
    scores = np.concatenate([each["dtScores"] for each in present])
    order = np.argsort(-scores, kind="stable")
    images = np.array([each["image_id"] for each in present for _ in each["dtScores"]], int)
    matched, ignored = (
        np.hstack([each[key] for each in present])[:, order] > 0
        for key in ("dtMatches", "dtIgnore")
    )
    truths = np.array([np.sum(each["gtIgnore"] == 0) if each else 0 for each in matches])
    return _Ranking(images[order], scores[order], matched & ~ignored, ~matched & ~ignored, truths)


def _entry(image: int, label: int, box: np.ndarray, **more: float) -> dict:
    left, top, right, bottom = box.tolist()
    width, height = right - left, bottom - top
    bbox = [left, top, width, height]
    return {"image_id": image, "category_id": label, "bbox": bbox, "area": width * height, **more}
