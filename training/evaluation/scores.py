"""Average precision of boxes and masks by pycocotools' rules, against reviewed labels only."""

from __future__ import annotations

import contextlib
import io
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from itertools import compress

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from tqdm import tqdm

from rgbd_detector_ros.defaults import SCORE_THRESHOLD
from rgbd_detector_ros.errors import InputError, listed
from rgbd_detector_ros.frames.files import image_size
from rgbd_detector_ros.inference.detections import Detections
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_ros.inference.nms import MAX_DETECTIONS, suppress
from rgbd_detector_ros.inference.prompts import PromptSet
from rgbd_detector_ros.rle import Rle
from rgbd_detector_ros.vocabulary import canonical_name
from rgbd_detector_training.data.class_matching import model_names
from rgbd_detector_training.data.dataset import Dataset, Usage
from rgbd_detector_training.data.segmentation import usable_rle
from rgbd_detector_training.evaluation.masks import MaskMatcher, mask_ious

LOWEST_SCORE = 0.001
RECALLS = np.linspace(0, 1, 101)
# A row's place is its index among the detections, or the true boxes, of its image and class.
_ROW = np.dtype(
    [("image", int), ("label", int), ("place", int), ("box", float, 4), ("score", float)]
)
_TRUTH = np.dtype([*_ROW.descr, ("crowd", bool), ("has_mask", bool), ("hit", int)])

Matches = dict[str, tuple[str, ...]]
_log = logging.getLogger(__name__)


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
    boxes_per_class: dict[str, int]
    """The number of true boxes behind each class's AP."""
    usage: Usage
    mask_ap50: float | None = None
    """This and the rest are over the objects that have a true mask; None or empty without any."""
    mask_ap: float | None = None
    mask_iou: float | None = None
    """From 0 to 1: the mean over the objects whose box is found at the default threshold."""
    per_class_mask_ap50: dict[str, float] = field(default_factory=dict)
    per_class_mask_ap: dict[str, float] = field(default_factory=dict)
    masks_per_class: dict[str, int] = field(default_factory=dict)

    def as_json(self) -> dict[str, object]:
        fields = asdict(self)
        usage = fields.pop("usage")
        return fields | usage


@dataclass(frozen=True, eq=False)
class Ranking:
    """One class's detections, best first."""

    images: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    hits: np.ndarray
    """[IoU thresholds, N]"""
    false_alarms: np.ndarray
    """[IoU thresholds, N]; a detection on a crowd box is neither."""
    truths: np.ndarray
    """The number of true boxes in each image."""
    objects: np.ndarray
    """Each true box's "image", "box", and the "score" of its hit at an IoU of 0.5, or 0.

    "hit" is that detection's place, or -1.
    """

    def precisions(self, repeats: np.ndarray) -> np.ndarray:
        """[IoU thresholds, RECALLS]: the best precision at that recall or beyond."""
        hits = (self.hits * repeats[self.images]).cumsum(1)
        false_alarms = (self.false_alarms * repeats[self.images]).cumsum(1)
        precision = np.pad(hits / np.maximum(1, hits + false_alarms), ((0, 0), (0, 1)))
        best_from_here = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
        recall = hits / (self.truths @ repeats)
        rows = zip(best_from_here, recall, strict=True)
        return 100 * np.array([best[reached.searchsorted(RECALLS)] for best, reached in rows])

    def counts(self, threshold: float) -> tuple[int, int, int]:
        """Hits, false alarms and true boxes, at an IoU of 0.5."""
        shown = self.scores >= threshold
        hits, false_alarms = self.hits[0, shown].sum(), self.false_alarms[0, shown].sum()
        return int(hits), int(false_alarms), len(self.objects)


def evaluate(detector: Detector, dataset: Dataset) -> Scores:
    return detect_all(detector, dataset).scores()


def detect_all(detector: Detector, dataset: Dataset) -> Evaluator:
    """Run the detector as a robot does, but with a low threshold, on each reviewed frame."""
    if detector.prompts:
        evaluator = Evaluator.of_prompts(dataset, detector.prompts)
    else:
        evaluator = Evaluator(dataset, detector.classes)
    classes = evaluator.classes_to_detect(detector)
    for index in tqdm(evaluator.reviewed_frames, "evaluate", unit="frame"):
        frame = dataset.samples[index].frame()
        found = detector.detect(frame.rgb, frame.depth, frame.camera, LOWEST_SCORE, classes=classes)
        evaluator.add(index, found)
    return evaluator


class Evaluator:
    """Scores each class on the frames that are reviewed for it.

    A class that the model lacks scores 0. One that the data set lacks is ignored.
    """

    def __init__(
        self, dataset: Dataset, model_classes: Sequence[str], matches: Matches | None = None
    ) -> None:
        """`matches` has the model's classes for each of the set's; by default its synonyms."""
        dataset.check_reviewed()
        reviewed = dataset.reviewed()
        self.usage = Usage.of(dataset, reviewed)
        samples = tuple(map(dataset.without_proposals, dataset.samples))
        self.dataset = Dataset(dataset.classes, samples)
        """Every frame, so that indices stay valid, but no proposal."""
        self.reviewed_frames = [
            index
            for index, sample in enumerate(samples)
            if not sample.unreviewed.issuperset(dataset.classes)
        ]
        self._model_names = matches or model_names(
            dataset.classes, model_classes, partial_labels=True
        )
        self.unknown_classes = [name for name in reviewed.classes if not self._model_names[name]]
        if len(self.unknown_classes) == len(reviewed.classes):
            raise InputError(
                f"the model knows none of {', '.join(reviewed.classes)}; "
                f"name the categories as it does: {listed(model_classes)}"
            )
        if self.unknown_classes:
            _log.warning("the model lacks %s; each scores 0", ", ".join(self.unknown_classes))
        # As dicts, the million detections in 10,000 images would take a gigabyte.
        self._found = [np.empty(0, _ROW)]
        self._mask_ious: dict[tuple[int, int], np.ndarray] = {}
        self._has_mask: dict[int, list[bool]] = {}

    @classmethod
    def of_prompts(cls, dataset: Dataset, prompts: PromptSet) -> Evaluator:
        """Scores only the classes that are asked for. "mugs" asks for `cup`, failing `mug`."""
        matches = model_names(dataset.classes, prompts.names, partial_labels=True)
        for prompt, word in zip(prompts.names, prompts.words, strict=True):
            free = [name for name, matched in matches.items() if not matched]
            alike = [name for name in free if canonical_name(name) == canonical_name(word)]
            if alike and not any(prompt in matched for matched in matches.values()):
                matches[word if word in alike else alike[0]] = (prompt,)
        matches = {name: matched for name, matched in matches.items() if matched}
        if unused := sorted(set(prompts.names).difference(*matches.values())):
            problem = f"the data set has no class for {', '.join(unused)}"
            if not matches:
                raise InputError(f"{problem}; ask for its classes: {listed(dataset.classes)}")
            _log.warning("%s, which is not scored", problem)
        return cls(dataset.with_classes(matches), prompts.names, matches)

    def classes_to_detect(self, detector: Detector) -> set[str]:
        """Those that are scored, and the default ones, which compete with them on a robot too."""
        return set(detector.default_classes).union(*self._model_names.values())

    def add(self, index: int, found: Detections) -> None:
        """Add the detections for the data set's sample at this index."""
        class_names = np.array(found.class_names, str)
        sample, masks = self.dataset.samples[index], self._true_masks(index)
        rows: list[tuple] = []
        for label, (name, names) in enumerate(self._model_names.items()):
            if name in sample.unreviewed:
                continue
            chosen = np.isin(class_names, names).nonzero()[0]
            boxes, scores = found.boxes[chosen], found.scores[chosen]
            if len(names) > 1 and len(chosen) > 1:
                # A screen that is detected as both television and monitor is one tvmonitor.
                kept, _, scores = suppress(boxes, scores[:, None], LOWEST_SCORE)
                chosen = chosen[kept]
            order = np.argsort(-scores, kind="stable")
            chosen, scores = chosen[order], scores[order]
            rows += [
                (index, label, place, found.boxes[row], score)
                for place, (row, score) in enumerate(zip(chosen, scores, strict=True))
            ]
            if any(masks) and len(chosen) and (true := sample.labels == label).any():
                self._mask_ious[index, label] = mask_ious(
                    found, chosen, sample.boxes[true], [*compress(masks, true)], sample.crowd[true]
                )
        self._found.append(np.array(rows, _ROW))

    def scores(self, repeats: np.ndarray | None = None) -> Scores:
        """`repeats` counts each image that many times towards AP, as a bootstrap needs."""
        if repeats is None:
            repeats = np.ones(len(self.dataset.samples), int)
        ap50, ap, boxes = _per_class(self.rankings, repeats)
        mask_ap50, mask_ap, masks = _per_class(self._mask_rankings, repeats)
        precision, recall = self.precision_and_recall()
        return Scores(
            ap50=float(np.mean([*ap50.values()])),
            ap=float(np.mean([*ap.values()])),
            per_class=ap50,
            per_class_ap=ap,
            precision=precision,
            recall=recall,
            boxes_per_class=boxes,
            usage=self.usage,
            mask_ap50=_mean([*mask_ap50.values()]),
            mask_ap=_mean([*mask_ap.values()]),
            mask_iou=self.mask_iou(),
            per_class_mask_ap50=mask_ap50,
            per_class_mask_ap=mask_ap,
            masks_per_class=masks,
        )

    def precision_and_recall(self, threshold: float = SCORE_THRESHOLD) -> tuple[float, float]:
        counts = [ranking.counts(threshold) for ranking in self.rankings.values()]
        hits, false_alarms, truths = map(sum, zip((0, 0, 0), *counts, strict=True))
        return 100 * hits / max(1, hits + false_alarms), 100 * hits / max(1, truths)

    def mask_iou(self, threshold: float = SCORE_THRESHOLD) -> float | None:
        """The mean over the objects that have a mask, and whose box is hit at this score."""
        ious: list[float] = []
        for ranking in self.rankings.values():
            objects = ranking.objects
            hits = objects[
                objects["has_mask"] & (objects["hit"] >= 0) & (objects["score"] >= threshold)
            ]
            ious += [
                self._mask_ious[image, label][hit, place]
                for image, label, hit, place in hits[["image", "label", "hit", "place"]].tolist()
            ]
        return _mean(ious)

    def as_coco(self) -> tuple[COCO, COCO]:
        """The true boxes, and the detections."""
        return self._as_coco(*self._rows())

    @cached_property
    def rankings(self) -> dict[str, Ranking]:
        """The ranking of each class that has boxes or detections."""
        return self._rank(*self._rows(), lambda truth, found: COCOeval(truth, found, "bbox"))

    @cached_property
    def _mask_rankings(self) -> dict[str, Ranking]:
        """The ranking by mask IoU, of each class that has masks."""
        truth, found = self._rows()
        masked = truth[truth["has_mask"]]
        # A frame whose boxes all lack masks could add false alarms, but no hits.
        skipped = np.setdiff1d(truth["image"], masked["image"])
        truth, found = (
            rows[np.isin(rows["label"], masked["label"]) & ~np.isin(rows["image"], skipped)]
            for rows in (truth, found)
        )
        return self._rank(truth, found, partial(MaskMatcher, ious=self._mask_ious))

    def _rank(
        self, all_truth: np.ndarray, all_found: np.ndarray, make: Callable[[COCO, COCO], COCOeval]
    ) -> dict[str, Ranking]:
        rankings = {}
        for label, name in enumerate(self.dataset.classes):
            truth, found = (rows[rows["label"] == label] for rows in (all_truth, all_found))
            if len(truth) or len(found):
                with contextlib.redirect_stdout(io.StringIO()):
                    matcher = make(*self._as_coco(truth, found))
                    matcher.params.catIds = [label]
                    matcher.params.areaRng = matcher.params.areaRng[:1]
                    matcher.params.maxDets = [MAX_DETECTIONS]
                    matcher.evaluate()
                rankings[name] = _ranked(matcher.evalImgs, truth, found)
        return rankings

    def _true_masks(self, index: int) -> list[Rle | None]:
        sample = self.dataset.samples[index]
        masks: list[Rle | None] = [None] * len(sample.boxes)
        if any(sample.segmentations):
            size = image_size(sample.rgb, upright=True)
            masks = [usable_rle(given, size, sample.rgb) for given in sample.segmentations]
        self._has_mask[index] = [*map(bool, masks)]
        return masks

    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        truth = []
        for index, sample in enumerate(self.dataset.samples):
            if index not in self._has_mask:
                self._true_masks(index)
            labels = sample.labels.tolist()
            objects = zip(labels, sample.boxes, sample.crowd, self._has_mask[index], strict=True)
            truth += [
                (index, label, labels[:row].count(label), box, 0, crowd, has_mask, -1)
                for row, (label, box, crowd, has_mask) in enumerate(objects)
            ]
        return np.array(truth, _TRUTH), np.concatenate(self._found)

    def _as_coco(self, truth: np.ndarray, found: np.ndarray) -> tuple[COCO, COCO]:
        return (
            self._indexed(
                [
                    _entry(row, iscrowd=int(row["crowd"]), has_mask=bool(row["has_mask"]))
                    for row in truth
                ]
            ),
            self._indexed([_entry(row, score=float(row["score"])) for row in found]),
        )

    def _indexed(self, entries: list[dict]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": index} for index in range(len(self.dataset.samples))],
            "categories": [{"id": index} for index in range(len(self.dataset.classes))],
            "annotations": [{"id": number, **entry} for number, entry in enumerate(entries, 1)],
        }
        coco.createIndex()
        return coco


def _per_class(
    rankings: dict[str, Ranking], repeats: np.ndarray
) -> tuple[dict[str, float], dict[str, float], dict[str, int]]:
    """AP50, AP50:95 and the number of true objects, of each class that has any."""
    counts = {name: int(ranking.truths @ repeats) for name, ranking in rankings.items()}
    counts = {name: count for name, count in counts.items() if count}
    table = {name: rankings[name].precisions(repeats).mean(1) for name in counts}
    ap50 = {name: float(row[0]) for name, row in table.items()}
    return ap50, {name: float(row.mean()) for name, row in table.items()}, counts


def _mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None


def _ranked(matches: list[dict | None], truth: np.ndarray, found: np.ndarray) -> Ranking:
    """From pycocotools' matches of one class in each image. Ids count the rows from 1."""
    present = [match for match in matches if match]

    def joined(key: str) -> np.ndarray:
        return np.hstack([match[key] for match in present]).astype(int)

    ranked = found[joined("dtIds") - 1]
    order = np.argsort(-ranked["score"], kind="stable")
    images, boxes, scores = (ranked[key][order] for key in ("image", "box", "score"))
    matched, ignored = (joined(key)[:, order] > 0 for key in ("dtMatches", "dtIgnore"))
    objects = truth[joined("gtIds") - 1]
    hit_ids = joined("gtMatches")[0]
    objects["score"] = np.append(0, found["score"])[hit_ids]
    objects["hit"] = np.append(-1, found["place"])[hit_ids]
    objects = objects[joined("gtIgnore") == 0]
    truths = np.bincount(objects["image"], minlength=len(matches))
    return Ranking(images, boxes, scores, matched & ~ignored, ~matched & ~ignored, truths, objects)


def _entry(row: np.void, **more: float) -> dict:
    left, top, right, bottom = row["box"].tolist()
    width, height = right - left, bottom - top
    ids = {"image_id": int(row["image"]), "category_id": int(row["label"])}
    return {**ids, "bbox": [left, top, width, height], "area": width * height, **more}
