"""How well `teach` learns a category from five examples, and one object from one example.

python benchmarks/teach.py DATA [--parts nyu kitchen] [--model MODEL] [--step N] [--pictures FOLDER]

DATA holds nyuv2/, and kitchen/ with frames 0 to 400 of 7-Scenes' red kitchen. `--step` scores every
Nth frame.
"""

import argparse
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from rgbd_detector_ros import Camera, Detector, Frame
from rgbd_detector_ros.defaults import MODEL
from rgbd_detector_ros.drawing.overlay import draw_overlay
from rgbd_detector_ros.frames.files import read_frame, write_picture
from rgbd_detector_ros.frames.frame import clean_depth
from rgbd_detector_ros.inference.weights import Weights
from rgbd_detector_ros.networks.boxes import area, iou
from rgbd_detector_ros.teaching import MAX_EXAMPLES, Example, teach
from rgbd_detector_training.data.dataset import Dataset
from rgbd_detector_training.evaluation.scores import LOWEST_SCORE, Evaluator

CLASSES, MIN_EXAMPLE_SIDE = 10, 32
BY_CLASS = ("classify.weight", "classify.bias", "classify_detail.weight", "matrix", "dual_basis")

# A frame's number and a model-labelled box. `teach` was tuned on other objects.
KITCHEN_OBJECTS = {
    "white_mug": (0, (362, 163, 399, 201)),
    "purple_journals": (0, (494, 255, 601, 341)),
    "open_book": (0, (487, 22, 580, 93)),
    "wooden_speaker": (144, (290, 84, 357, 163)),
    "pink_book": (232, (501, 106, 549, 166)),
}
KITCHEN_FRAMES = 401
KITCHEN_CAMERA = Camera(640, 480, 585.0, 585.0, 320.0, 240.0)
# The sequence's colour is not registered. These are a Kinect's usual values.
COLOUR_FOCAL_LENGTH, COLOUR_OFFSET_M, CENTRE = 525, np.array([0.025, 0]), np.array([320, 240])
MATCH_IOU = 0.3  # the poses place a box only to about 10 pixels
SHOWN_SHARE = 0.8


def without_rows(weights: Weights, names: list[str]) -> Weights:
    """The model with every tensor's rows for these classes taken out."""
    old = weights.description
    rows = [row for row, name in enumerate(old.classes) if name not in names]
    tensors = {
        name: tensor[rows] if ".predictor." in name and name.endswith(BY_CLASS) else tensor
        for name, tensor in weights.tensors.items()
    }
    changes = {
        field: tuple(name for name in getattr(old, field) if name not in names)
        for field in ("classes", "off_by_default")
    }
    return replace(weights, description=old.model_copy(update=changes), tensors=tensors)


def taught_detector(weights: Weights, lessons: dict[str, list[Example]]) -> Detector:
    seconds = []
    for name, examples in lessons.items():
        start = time.process_time()
        weights = teach(name, examples, weights).weights
        seconds.append(time.process_time() - start)
    print(f"CPU seconds to teach a class: mean {np.mean(seconds):.1f}, most {max(seconds):.1f}")
    with tempfile.TemporaryDirectory() as folder:
        weights.save(Path(folder, "taught.safetensors"))
        return Detector.load(Path(folder, "taught.safetensors"), threads=1)


def draw_examples(dataset: Dataset, name: str, random: np.random.Generator) -> list[Example]:
    label = dataset.classes.index(name)
    boxes = [
        (index, box)
        for index, sample in enumerate(dataset.samples)
        for box in sample.boxes[sample.labels == label]
        if min(box[2:] - box[:2]) >= MIN_EXAMPLE_SIDE
    ]
    by_frame = defaultdict(list)
    for choice in random.choice(len(boxes), MAX_EXAMPLES, replace=False):
        by_frame[boxes[choice][0]].append(boxes[choice][1])
    return [Example(dataset.samples[index].frame(), own) for index, own in by_frame.items()]


def score_categories(root: Path, model: str, step: int) -> None:
    """For the ten classes with the most boxes in the training split."""
    train, test = (
        Dataset.load(root / f"annotations/nyu19_{split}.json") for split in ("train", "test")
    )
    counts = Counter(train.classes[label] for sample in train.samples for label in sample.labels)
    names, random = [name for name, _ in counts.most_common(CLASSES)], np.random.default_rng(0)
    test = replace(test, samples=test.samples[::step]).with_classes(names)
    lessons = {name: draw_examples(train, name, random) for name in names}
    taught = taught_detector(without_rows(Weights.load(model), names), lessons)
    ap50 = []
    for title, detector in (("taught", taught), ("trained", Detector.load(model, threads=1))):
        evaluator = Evaluator(test, detector.classes)
        for index, sample in enumerate(test.samples):
            evaluator.add(index, detector.detect_frame(sample.frame(), LOWEST_SCORE, classes=names))
        scores = evaluator.scores()
        ap50.append(scores.ap50)
        print(
            f"{title}: AP50 {scores.ap50:.1f}, precision {scores.precision:.0f}%, "
            f"recall {scores.recall:.0f}%\n  "
            + ", ".join(f"{name} {ap:.1f}" for name, ap in scores.per_class.items()),
            flush=True,
        )
    print(f"{ap50[0] / ap50[1]:.1%} of the trained AP50, on {len(test.samples)} frames")


def kitchen_frame(root: Path, number: int) -> tuple[Frame, np.ndarray]:
    """The frame, and its camera's pose."""
    rgb, depth, pose = (
        root / f"frame-{number:06}.{end}" for end in ("color.jpg", "depth.png", "pose.txt")
    )
    return read_frame(rgb, depth, KITCHEN_CAMERA), np.loadtxt(pose)


def to_colour(points: np.ndarray) -> np.ndarray:
    return COLOUR_FOCAL_LENGTH * (points[..., :2] + COLOUR_OFFSET_M) / points[..., 2:] + CENTRE


def place(frame: Frame, pose: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A boxed object's centre in the world, and half of its box's sides at a depth of 1 m."""
    middle, half = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) / 2
    rows, columns = np.nonzero(clean_depth(frame.depth))
    z = frame.depth[rows, columns]
    points = np.stack([*KITCHEN_CAMERA.rays(columns, rows), np.ones(len(z))], 1) * z[:, None]
    depth = np.median(z[(abs(to_colour(points) - middle) < half / 2).all(1)])
    across = (middle - CENTRE) / COLOUR_FOCAL_LENGTH * depth - COLOUR_OFFSET_M
    return pose @ [*across, depth, 1], half * depth


def score_objects(root: Path, model: str, step: int, pictures: Path | None) -> None:
    """A second box on an object is false. One on a partly visible object counts neither way."""
    lessons, places = {}, {}
    for name, (number, box) in KITCHEN_OBJECTS.items():
        frame, pose = kitchen_frame(root, number)
        lessons[name], places[name] = [Example(frame, box)], place(frame, pose, np.array(box))
    detector = taught_detector(Weights.load(model), lessons)
    counts = {name: Counter() for name in lessons}
    for number in range(1, KITCHEN_FRAMES, step):
        frame, pose = kitchen_frame(root, number)
        found = detector.detect_frame(frame, classes=[*lessons])
        for name, (centre, half) in places.items():
            if number <= KITCHEN_OBJECTS[name][0]:
                continue
            point = np.linalg.solve(pose, centre)[:3]
            corners = to_colour(point) + np.outer([-1, 1], half / point[2])
            whole, visible = (
                torch.tensor(box).flatten() for box in (corners, corners.clip(0, frame.size))
            )
            shown = bool(area(visible) > SHOWN_SHARE * area(whole) > 0)
            boxes = torch.tensor(found.boxes[np.array(found.class_names, str) == name])
            hit = bool((iou(boxes, visible) >= (MATCH_IOU if shown else 1e-3)).any())
            counts[name].update(frames=1, shown=shown, found=hit and shown, false=len(boxes) - hit)
        if pictures:
            write_picture(pictures / f"{number:03}.jpg", draw_overlay(frame.rgb, found))
    for name, count in (*counts.items(), ("all", sum(counts.values(), Counter()))):
        print(
            f"{name}: found in {count['found']} of {count['shown']} frames, "
            f"{count['found'] / count['shown']:.1%}, "
            f"with {count['false'] / count['frames']:.3f} false boxes a frame and object"
        )


def main(data: Path, parts: list[str], model: str, step: int, pictures: Path | None) -> None:
    torch.set_num_threads(1)
    if "nyu" in parts:
        score_categories(data / "nyuv2", model, step)
    if "kitchen" in parts:
        score_objects(data / "kitchen", model, step, pictures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--parts", nargs="+", default=("nyu", "kitchen"), choices=("nyu", "kitchen")
    )
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--step", type=int, default=1)
    parser.add_argument("--pictures", type=Path)
    main(**vars(parser.parse_args()))
