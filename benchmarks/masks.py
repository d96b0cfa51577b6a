"""Masks, positions and covariances against a data set's instance masks, in one pass.

python benchmarks/masks.py COCO.json [--model M] [--validation] [--no-ap]

IoU and errors are over the detections at the default threshold that have the right class and a
box IoU of 0.5. Mask AP is given with depth and without, on the same boxes.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import typer
from scipy.optimize import brentq
from scipy.stats import chi2
from tqdm import tqdm

from rgbd_detector_ros import Detections, Detector
from rgbd_detector_ros.defaults import MODEL, SCORE_THRESHOLD
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.geometry.cuboids import fit_cuboids
from rgbd_detector_ros.inference.locating import DOUBT_SCALE, sensor_covariances
from rgbd_detector_ros.networks.boxes import pairwise_iou
from rgbd_detector_training.data.dataset import Dataset, Sample
from rgbd_detector_training.data.validation import split
from rgbd_detector_training.evaluation.scores import Evaluator
from rgbd_detector_training.segmenter.__main__ import VALIDATION_SHARE

LOWEST_SCORE = 0.05
ELLIPSOID_90 = chi2.ppf(0.9, 3)
CENTRES = ("the points' mean", "their box's centre")


def matches(found: Detections, sample: Sample, names: np.ndarray) -> Iterator[tuple[int, int]]:
    overlap = pairwise_iou(torch.from_numpy(found.boxes), torch.from_numpy(sample.boxes)).numpy()
    overlap *= np.array(found.class_names, str)[:, None] == names[sample.labels]
    overlap *= found.scores[:, None] >= SCORE_THRESHOLD
    for index, row in enumerate(overlap):
        if row.max(initial=0) >= 0.5:
            yield index, (truth := row.argmax())
            overlap[:, truth] = 0


def mask_iou(found: Detections, index: int, truth: np.ndarray) -> float:
    window, mask = found.mask_in_box(index)
    shared = np.count_nonzero(mask & truth[window])
    return shared / (np.count_nonzero(mask) + np.count_nonzero(truth) - shared)


def usual_centre(box: np.ndarray, frame: Frame) -> np.ndarray:
    """The box's centre, at the median depth in the box."""
    left, top, right, bottom = box.round().astype(int)
    readings = frame.depth[top:bottom, left:right]
    ray = frame.camera.rays(*((box[:2] + box[2:]) / 2 - 0.5))
    return np.median(readings[readings > 0]) * np.array([*ray, 1])


def offsets(one: Detections, mask: np.ndarray, frame: Frame) -> np.ndarray:
    """[CENTRES, ours and the usual method's, 3] in metres."""
    v, u = np.nonzero(mask & (frame.depth > 0))
    points = frame.depth[v, u, None] * np.stack([*frame.camera.rays(u, v), np.ones(len(u))], 1)
    some = points[None, :: 1 + len(points) // 5000]
    middle = fit_cuboids(some, np.ones(some.shape[:2]), one.ground.up).centres[0]
    usual = usual_centre(one.boxes[0], frame)
    ours = one.positions[0], one.cuboids.centres[0]
    return np.array([[ours[0], usual] - points.mean(0), [ours[1], usual] - middle])


def squared_distances(errors: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    return (errors[:, None] @ np.linalg.solve(matrices, errors[..., None]))[:, 0, 0]


def fit_doubt_scale(errors: np.ndarray, positions: np.ndarray, reported: np.ndarray) -> float:
    sensor = sensor_covariances(positions)
    pull = (reported - sensor) / DOUBT_SCALE

    def excess(scale: float) -> float:
        return np.percentile(squared_distances(errors, scale * pull + sensor), 90) - ELLIPSOID_90

    return brentq(excess, 1e-3, 1e3)


def report_positions(table: dict[str, np.ndarray], fit: bool) -> None:
    known = np.isfinite(table["offsets"]).all((1, 2, 3))
    print(f"{np.count_nonzero(~known)} have no position")
    centimetres = 100 * np.linalg.norm(table["offsets"][known], axis=3)
    for name, (ours, usual) in zip(CENTRES, centimetres.transpose(1, 2, 0), strict=True):
        print(f"cm from {name}")
        for method, error in (("ours", ours), ("median depth", usual)):
            worst, hardest = (error[by >= np.percentile(by, 90)].mean() for by in (error, usual))
            print(
                f"  {method}: median {np.median(error):.1f}, mean of its worst tenth {worst:.1f}, "
                f"mean on median depth's worst tenth {hardest:.1f}"
            )
    errors, reported = table["offsets"][known, 0, 0], table["covariances"][known]
    covered = np.mean(squared_distances(errors, reported) <= ELLIPSOID_90)
    radius = np.median(np.sqrt(ELLIPSOID_90 * np.linalg.eigvalsh(reported)[:, 2]))
    print(f"the 90% ellipsoid covers {covered:.1%}; median longest semi-axis {100 * radius:.1f} cm")
    if fit:
        scale = fit_doubt_scale(errors, table["positions"][known], reported)
        print(f"a DOUBT_SCALE of {scale:.2f} would cover 90%; it is {DOUBT_SCALE}")


def main(data: Path, model: str = MODEL, validation: bool = False, ap: bool = True) -> None:
    """--validation scores the frames that training holds out, and fits the covariance on them."""
    dataset, detector = Dataset.load(data, with_masks=True), Detector.load(model)
    if validation:
        dataset = dataset.subset(split(dataset, VALIDATION_SHARE)[1])
    evaluators = {name: Evaluator(dataset, detector.classes) for name in ("with", "without")}
    classes = evaluators["with"].classes_to_detect(detector)
    threshold, table = LOWEST_SCORE if ap else SCORE_THRESHOLD, defaultdict(list)
    for number, sample in enumerate(tqdm(dataset.samples)):
        frame, masks = sample.frame(), sample.masks()
        prepared = detector.preprocess(frame)
        outputs = detector.infer(prepared)
        colour_only = prepared._replace(frame=Frame(frame.rgb), ground=None)
        results = {
            name: detector.postprocess(given, outputs, threshold, classes=classes)
            for name, given in (("with", prepared), ("without", colour_only))
        }
        for name, found in results.items():
            evaluators[name].add(number, found)
        for index, truth in matches(results["with"], sample, np.array(dataset.classes)):
            for name, found in results.items():
                table[name].append(mask_iou(found, index, masks[truth]))
            one = results["with"][index]
            table["offsets"].append(offsets(one, masks[truth], frame))
            table["covariances"].append(one.covariances[0])
            table["positions"].append(one.positions[0])
    print(f"{model}: {len(table['with'])} correct detections in {len(dataset.samples)} frames")
    for name, evaluator in evaluators.items():
        line = f"masks {name} depth: IoU {np.mean(table[name]):.3f}"
        if ap:
            scores = evaluator.scores()
            line += f", AP {scores.mask_ap:.1f}, AP50 {scores.mask_ap50:.1f}"
        print(line)
    report_positions({name: np.array(values) for name, values in table.items()}, validation)


if __name__ == "__main__":
    typer.run(main)
