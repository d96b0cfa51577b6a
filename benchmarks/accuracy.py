"""A model's accuracy on the test sets, and on NYUv2's as other cameras would have seen it.

python benchmarks/accuracy.py DATA MODEL [--parts nyu coco ...] [--step N] [--control WEIGHTS]

DATA holds nyuv2/, coco/, voc2007/, cots/, tum_desk/ and kitchen_clip/. `--step` takes every Nth
frame. With a colour-only control, this also gives the gain over it, with a paired bootstrap.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
import torch
from torchvision.ops import box_convert
from tqdm import tqdm

from rgbd_detector_ros import Detections, Detector
from rgbd_detector_ros.defaults import SCORE_THRESHOLD
from rgbd_detector_ros.frames.files import read_frame
from rgbd_detector_ros.frames.frame import Frame, resize_depth
from rgbd_detector_ros.inference.nms import suppress
from rgbd_detector_ros.networks.boxes import pairwise_iou
from rgbd_detector_training.data.dataset import Dataset, Sample
from rgbd_detector_training.data.labels import OUTDOOR
from rgbd_detector_training.data.views import Crop
from rgbd_detector_training.evaluation.scores import LOWEST_SCORE, Evaluator

WIDESCREEN = Crop(left=8, top=64, width=624, height=351)  # inside the white border
NOISE_AT_ONE_METRE = 0.0015
RESAMPLES = 1000
# Each is a share of the exposure, and the mean and deviation of the noise in grey levels.
DARKNESS = ((0.05, 8, 6), (0.02, 0, 3), (0.01, 3, 3), (0.005, 1, 1), (0, 0, 3))
BEST_BOXES = 20
PARTS = ("nyu", "coco", "voc", "cots", "cameras", "dark")

Change = Callable[[Frame], Frame]


def detect_all(
    detector: Detector, dataset: Dataset, change: Change | None = None
) -> list[Detections]:
    frames = (sample.frame() for sample in tqdm(dataset.samples, leave=False))
    changed = map(change, frames) if change else frames
    classes = Evaluator(dataset, detector.classes).classes_to_detect(detector)
    return [detector.detect_frame(frame, LOWEST_SCORE, classes=classes) for frame in changed]


def report(name: str, detector: Detector, dataset: Dataset, found: list[Detections]) -> Evaluator:
    evaluator = Evaluator(dataset, detector.classes)
    for index, detections in enumerate(found):
        evaluator.add(index, detections)
    scores = evaluator.scores()
    print(
        f"{name}: AP50 {scores.ap50:.1f}, AP50:95 {scores.ap:.1f}, "
        f"precision {scores.precision:.0f}%, recall {scores.recall:.0f}%",
        flush=True,
    )
    if scores.mask_iou is not None:
        print(
            f"  masks: AP50 {scores.mask_ap50:.1f}, AP50:95 {scores.mask_ap:.1f}, "
            f"mean IoU {scores.mask_iou:.3f}"
        )
    return evaluator


def print_classes(evaluator: Evaluator) -> None:
    print("  " + ", ".join(f"{name} {ap:.1f}" for name, ap in evaluator.scores().per_class.items()))


def print_gain(ours: Evaluator, control: Evaluator, frames: int) -> None:
    def gain(repeats: np.ndarray) -> tuple[float, float]:
        a, b = ours.scores(repeats), control.scores(repeats)
        return a.ap50 - b.ap50, a.ap - b.ap

    draws = np.random.default_rng(0).multinomial(frames, np.full(frames, 1 / frames), RESAMPLES)
    intervals = np.percentile([*map(gain, draws)], (2.5, 97.5), axis=0).T
    rows = zip(("AP50", "AP50:95"), gain(np.ones(frames, int)), intervals, strict=True)
    for name, value, (low, high) in rows:
        print(f"gain in {name}: {value:+.1f}, 95% interval {low:+.1f} to {high:+.1f}")


def class_free_recall(detector: Detector, root: Path) -> float:
    """The percentage of objects with an IoU of 0.5 among the best boxes, ranked by objectness.

    The set has no intrinsics, so its depth is not used.
    """
    coco, found = json.loads((root / "annotations/test.json").read_bytes()), []
    for image in coco["images"]:
        truth = [box["bbox"] for box in coco["annotations"] if box["image_id"] == image["id"]]
        truth = box_convert(torch.tensor(truth).reshape(-1, 4), "xywh", "xyxy")
        prepared = detector.preprocess(read_frame(root / image["file_name"]))
        outputs = detector.infer(prepared)
        boxes = prepared.inputs.letterbox.boxes_to_pixels(outputs["boxes"])
        objectness = outputs.get("objectness", outputs["scores"].max(1))
        best = suppress(boxes, objectness[:, None], 0).proposals[:BEST_BOXES]
        overlap = pairwise_iou(truth, torch.tensor(boxes[best]))
        found += (overlap.amax(1) >= 0.5).tolist()
    return 100 * float(np.mean(found))


def in_darkness(exposure: float, black_level: float, noise: float) -> Change:
    random = np.random.default_rng(0)

    def change(frame: Frame) -> Frame:
        rgb = exposure * frame.rgb + random.normal(black_level, noise, frame.rgb.shape)
        return replace(frame, rgb=rgb.round().clip(0, 255).astype(np.uint8))

    return change


def changed_cameras(data: Path, nyu: Dataset) -> Iterator[tuple[str, Dataset, Change | None]]:
    random = np.random.default_rng(0)
    tum, kitchen = (
        cycle(cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in sorted(paths))
        for paths in (data.glob("tum_desk/depth/*"), data.glob("kitchen_clip/depth/*"))
    )
    recordings = cycle((tum, kitchen))

    def live_depth(frame: Frame) -> Frame:
        holes = np.isin(next(next(recordings)), (0, 65535))
        noise = (
            NOISE_AT_ONE_METRE * frame.depth**2 * random.standard_normal(holes.shape, np.float32)
        )
        return replace(frame, depth=(frame.depth + noise) * ~holes)

    def halved(frame: Frame) -> Frame:
        rgb = cv2.resize(frame.rgb, (320, 240), interpolation=cv2.INTER_AREA)
        return Frame(rgb, resize_depth(frame.depth, 320, 240), frame.camera.resized(320, 240))

    def cropped(sample: Sample) -> Sample:
        """An object with less than a quarter left counts neither way."""
        boxes, recognisable = WIDESCREEN.of_boxes(sample.boxes)
        return replace(sample, boxes=boxes, crowd=sample.crowd | ~recognisable)

    yield "unchanged", nyu, None
    yield "holes and noise", nyu, live_depth
    yield "no depth", nyu, lambda frame: Frame(frame.rgb)
    yield "16:9", replace(nyu, samples=tuple(map(cropped, nyu.samples))), WIDESCREEN.of_frame
    half = tuple(replace(sample, boxes=sample.boxes / 2) for sample in nyu.samples)
    yield "half size", replace(nyu, samples=half), halved


def score_rooms(detector: Detector, nyu19: Dataset, nyu33: Dataset, control: str | None) -> None:
    assert [sample.rgb for sample in nyu19.samples] == [sample.rgb for sample in nyu33.samples]
    found = detect_all(detector, nyu33)
    clean = report("nyu19_test", detector, nyu19, found)
    print_classes(report("nyu33_test", detector, nyu33, found))
    alarms = sum(
        name in OUTDOOR and score >= SCORE_THRESHOLD
        for detections in found
        for name, score in zip(detections.class_names, detections.scores, strict=True)
    )
    print(f"outdoor classes: {alarms} boxes in {len(found)} rooms")
    if control:
        other = Detector.load(control)
        print_gain(clean, report("control", other, nyu19, detect_all(other, nyu33)), len(found))


def main(data: Path, model: str, parts: list[str], step: int, control: str | None) -> None:
    def load(name: str, split: str, with_masks: bool = False) -> Dataset:
        dataset = Dataset.load(data / f"{name}/annotations/{split}.json", with_masks)
        return replace(dataset, samples=dataset.samples[::step])

    detector, nyu19 = Detector.load(model), load("nyuv2", "nyu19_test")
    print(f"{model}, {detector.engine.name}")
    if "nyu" in parts:
        score_rooms(detector, nyu19, load("nyuv2", "nyu33_test", with_masks=True), control)
    for part, name, split in (("coco", "coco", "test"), ("voc", "voc2007", "val")):
        if part in parts:
            dataset = load(name, split)
            found = detect_all(detector, dataset)
            print_classes(report(f"{name} {split}", detector, dataset, found))
    if "cots" in parts:
        print(f"cots test: recall {class_free_recall(detector, data / 'cots'):.1f}%")
    changes = [*changed_cameras(data, nyu19)] if "cameras" in parts else []
    if "dark" in parts:
        changes += [(f"dark {light}", nyu19, in_darkness(*light)) for light in DARKNESS]
    for name, dataset, change in changes:
        report(name, detector, dataset, detect_all(detector, dataset, change))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--step", type=int, default=1)
    parser.add_argument("--control")
    main(**vars(parser.parse_args()))
