"""Prompts: accuracy on COCO's indoor classes, speed, and the calibration's fit.

docs/prompts.md has the commands. OWL-ViT's outputs are cached, so another model costs only its own
time. The comparison with transformers needs the `teacher` extra.
"""

from __future__ import annotations

import argparse
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load_file, save_file
from scipy.special import expit
from torchvision.ops import batched_nms, box_convert, box_iou
from tqdm import tqdm

from rgbd_detector_ros import Detections, Detector, Frame
from rgbd_detector_ros.cache import cached_folder, file_hash
from rgbd_detector_ros.defaults import MODEL, SCORE_THRESHOLD
from rgbd_detector_ros.inference.engines import EngineChoice
from rgbd_detector_ros.inference.locating import Locations
from rgbd_detector_ros.inference.owlvit import published
from rgbd_detector_ros.inference.owlvit.regions import RegionFinder, Regions, network_key
from rgbd_detector_ros.inference.owlvit.scoring import PromptScorer
from rgbd_detector_ros.inference.owlvit.text import TextEncoder
from rgbd_detector_ros.inference.prompts import PromptSet
from rgbd_detector_ros.testing.sample import motorcycle
from rgbd_detector_ros.vocabulary import is_narrower, phrase
from rgbd_detector_training.data.dataset import Dataset, Sample
from rgbd_detector_training.evaluation.scores import LOWEST_SCORE, Evaluator

# COCO's furniture, electronics, appliances, kitchenware and indoor things, each in other words.
# fmt: off
OTHER_WORDS = {
    "bed": "beds", "book": "books", "bottle": "water bottle", "bowl": "bowls",
    "cell_phone": "mobile phone", "chair": "chairs", "clock": "wall clock", "couch": "settee",
    "cup": "mug", "dining_table": "table", "fork": "forks", "hair_drier": "hairdryer",
    "keyboard": "computer keyboard", "knife": "a knife", "laptop": "laptop computer",
    "microwave": "microwave oven", "mouse": "computer mouse", "oven": "cooker",
    "potted_plant": "houseplant", "refrigerator": "fridge", "remote": "remote control",
    "scissors": "the scissors", "sink": "washbasin", "spoon": "spoons",
    "teddy_bear": "stuffed animal", "toaster": "a toaster", "toilet": "the toilet",
    "toothbrush": "toothbrushes", "tv": "television", "vase": "vases", "wine_glass": "wineglass",
}
# fmt: on
INDOOR = [*OTHER_WORDS]
PHRASES = [name.replace("_", " ") if is_narrower(name) else phrase(name) for name in INDOOR]
LARGE_AREA, NMS_IOU = 32**2, 0.4


def boxes_only(boxes: np.ndarray, scores: np.ndarray, names: list[str]) -> Detections:
    unknown = Locations.unknown(len(boxes))
    return Detections(boxes, scores, names, unknown.positions, unknown.cuboids, None, None)


class BoxDetector(Detector):
    """Masks would take most of the time, and change no box."""

    def outline(self, *arguments: Any) -> Detections:
        return boxes_only(*arguments[2:5])


@cache
def from_transformers() -> tuple:
    """The model and its processor."""
    from transformers import OwlViTForObjectDetection, OwlViTProcessor

    source = {"pretrained_model_name_or_path": published.MODEL, "revision": published.REVISION}
    model = OwlViTForObjectDetection.from_pretrained(**source, use_safetensors=True).eval()
    return model, OwlViTProcessor.from_pretrained(**source)


@torch.no_grad()
def transformers_regions(rgb: np.ndarray) -> Regions:
    model, processor = from_transformers()
    grid, _ = model.image_embedder(**processor.image_processor(rgb, return_tensors="pt"))
    features, head = grid.flatten(1, 2), model.class_head
    boxes = box_convert(model.box_predictor(features, grid), "cxcywh", "xyxy")
    scales = head.elu(head.logit_scale(features)) + 1
    outputs = (boxes, head.dense0(features), head.logit_shift(features), scales)
    return Regions(*(output[0].numpy() for output in outputs))


@torch.no_grad()
def transformers_call(rgb: np.ndarray) -> None:
    """As its manual has it, which encodes the words again for each image."""
    model, processor = from_transformers()
    model(**processor(text=[PHRASES], images=rgb, return_tensors="pt"))


def cached(key: object, run: Callable[[np.ndarray], Regions], sample: Sample) -> Regions:
    def store(folder: Path) -> None:
        save_file(run(sample.frame().rgb).compact()._asdict(), folder / "regions")

    folder = cached_folder("benchmarks", (key, file_hash(sample.rgb)), store)
    return Regions(**load_file(folder / "regions"))


def raw_detections(regions: Regions, text: torch.Tensor, size: tuple[int, int]) -> Detections:
    """OWL-ViT as it is published: its own scores, with NMS in each class."""
    boxes = torch.tensor(regions.boxes).clamp(0, 1) * torch.tensor(size * 2)
    scores = regions.logits(text).sigmoid()
    rows, labels = torch.nonzero(scores >= 0.005).T
    kept = batched_nms(boxes[rows], scores[rows, labels], labels, NMS_IOU)[:100]
    rows, labels = rows[kept], labels[kept]
    names = [INDOOR[label] for label in labels]
    return boxes_only(boxes[rows].numpy(), scores[rows, labels].numpy(), names)


def indoor_set(annotations: Path, step: int) -> Dataset:
    dataset = Dataset.load(annotations).with_classes(INDOOR)
    samples = [sample for sample in dataset.samples if len(sample.boxes)]
    print(f"{len(samples[::step])} of the {len(samples)} images with an indoor class")
    return replace(dataset, samples=tuple(samples[::step]))


def accuracy(annotations: Path, model: str, step: int, threads: int) -> None:
    dataset, detector = indoor_set(annotations, step), BoxDetector.load(model, threads=threads)
    choice, text = EngineChoice.of("auto", "auto", "auto", threads), TextEncoder().embed(PHRASES)

    def prompts(words: Sequence[str], way: str) -> PromptSet:
        detector.set_prompts(words, way)
        return detector.prompts

    variants = {
        "the trained classes": prompts(INDOOR, "model"),
        "other words": prompts([*OTHER_WORDS.values()], "auto"),
        "COCO's words": prompts(INDOOR, "auto"),
        "the OWL-ViT way": prompts(INDOOR, "owlvit"),
        "the same from transformers": prompts(INDOOR, "owlvit"),
        "other words, the OWL-ViT way": prompts([*OTHER_WORDS.values()], "owlvit"),
    }
    evaluators, finder = {}, RegionFinder(choice)
    for title, asked in variants.items():
        matches = {name: (asked.names[INDOOR.index(name)],) for name in dataset.classes}
        evaluators[title] = Evaluator(dataset, asked.names, matches)
    evaluators["OWL-ViT as published"] = as_published = Evaluator(dataset, INDOOR)
    for index, sample in enumerate(tqdm(dataset.samples, unit="image", disable=None)):
        prepared = detector.preprocess(sample.frame())
        outputs = detector.infer(prepared)
        ours = cached((network_key(), choice[:3]), finder.regions, sample)
        theirs = cached(published.REVISION, transformers_regions, sample)
        as_published.add(index, raw_detections(theirs, text, prepared.frame.size))
        for title, asked in variants.items():
            regions = theirs if "transformers" in title else ours
            frame = prepared._replace(prompts=asked)
            found = detector.postprocess(frame, outputs, 5 * LOWEST_SCORE, regions=regions)
            evaluators[title].add(index, found)

    scores = {title: evaluator.scores() for title, evaluator in evaluators.items()}
    for title, evaluator in evaluators.items():
        print(f"{title}: AP50 {scores[title].ap50:.1f}; {operating_point(evaluator)}")
    trained, owlvit = scores["the trained classes"], scores["the OWL-ViT way"]
    print(f"{model} against OWL-ViT by text: {trained.ap50 - as_published.scores().ap50:+.1f}")
    for title in ("the trained classes", "the OWL-ViT way"):
        print(f"{title}, right boxes by score: {reliability(evaluators[title])}")
    weak = variants["COCO's words"].by_owlvit
    for group in (weak, variants["COCO's words"].by_model):
        if names := [name for name in group if name in trained.per_class]:
            means = [np.mean([one.per_class[name] for name in names]) for one in (trained, owlvit)]
            print(f"model {means[0]:.1f}, OWL-ViT {means[1]:.1f}: {', '.join(names)}")
    for name, count in trained.boxes_per_class.items():
        print(f"  {name} ({count}): {trained.per_class[name]:.0f}, {owlvit.per_class[name]:.0f}")


def operating_point(evaluator: Evaluator) -> str:
    false_boxes, absent, found = 0, 0, []
    frames = len(evaluator.dataset.samples)
    for name in evaluator.dataset.classes:
        if (ranking := evaluator.rankings.get(name)) is None:
            absent += frames
            continue
        shown = ranking.images[ranking.scores >= SCORE_THRESHOLD]
        false_boxes += (ranking.truths[shown] == 0).sum()
        absent += (ranking.truths == 0).sum()
        boxes = ranking.objects["box"]
        large = (boxes[:, 2:] - boxes[:, :2]).prod(1) > LARGE_AREA
        found += (ranking.objects["score"][large] >= SCORE_THRESHOLD).tolist()
    return (
        f"at {SCORE_THRESHOLD}: {false_boxes / absent:.4f} false boxes a frame if absent, "
        f"{np.mean(found):.1%} of {len(found)} objects over 32 pixels found, "
        f"precision {evaluator.precision_and_recall()[0]:.0f}%"
    )


def reliability(evaluator: Evaluator) -> str:
    scores = np.concatenate([ranking.scores for ranking in evaluator.rankings.values()])
    hits = np.concatenate([ranking.hits[0] for ranking in evaluator.rankings.values()])
    bins = {low: hits[(scores >= low) & (scores < low + 0.2)] for low in (0.2, 0.4, 0.6, 0.8)}
    return ", ".join(f"from {low}: {of.sum()} of {len(of)}" for low, of in bins.items())


def speed(model: str, threads: int, repeats: int) -> None:
    detector, frame = Detector.load(model, threads=threads), Frame(*motorcycle())
    known, salt = detector.default_classes[:29], uuid.uuid4().int % 900
    finder = RegionFinder(EngineChoice.of("auto", "auto", "auto", threads))
    # Numbers keep the words out of the cache of text embeddings.
    new = ([f"red mug {salt + n}", f"torque wrench {salt + n}"] for n in range(repeats + 1))
    for title, call in {
        "set_prompts, 29 known words": lambda: detector.set_prompts(known),
        "set_prompts, 2 new words": lambda: detector.set_prompts(next(new)),
        "detect, the model alone": lambda: detector.detect_frame(frame, owlvit=False),
        "detect, both ways": lambda: detector.detect_frame(frame),
        "OWL-ViT, ours": lambda: finder.regions(frame.rgb),
        "OWL-ViT, transformers' image half": lambda: transformers_regions(frame.rgb),
        "OWL-ViT, transformers' whole call": lambda: transformers_call(frame.rgb),
    }.items():
        call()
        clocks = [(time.perf_counter(), time.process_time())]
        for _ in range(repeats):
            call()
            clocks.append((time.perf_counter(), time.process_time()))
        wall, processor = 1000 * np.median(np.diff(clocks, axis=0), 0)
        print(f"{title}: {wall:.1f} ms, and {processor:.1f} ms of CPU time", flush=True)


def calibrate(annotations: Path, chosen: slice) -> None:
    """Prints `scoring.py`'s constants, from a logistic regression on the boxes that NMS keeps."""
    from rgbd_detector_training.teachers.run import Teachers
    from rgbd_detector_training.teachers.sources import find_sources

    dataset, teachers = Dataset.load(annotations).with_classes(INDOOR), Teachers(())
    samples = {sample.rgb: sample for sample in dataset.samples}
    columns = np.array([*map(INDOOR.index, dataset.classes)])
    scorer, rows = PromptScorer(TextEncoder().embed(PHRASES)), defaultdict(list)
    for image in find_sources(annotations)[chosen]:
        regions, sample = teachers.cached_regions(image), samples[image.path]
        features = scorer.features(regions.logits(scorer.text))
        boxes = torch.tensor(regions.boxes).clamp(0, 1) * torch.tensor(image.size() * 2)
        likely, labels = torch.nonzero(features[..., 0].sigmoid() > 0.04).T
        kept = batched_nms(boxes[likely], features[likely, labels, 0], labels, NMS_IOU)
        likely, labels = likely[kept], labels[kept]
        overlap = box_iou(boxes[likely], torch.tensor(sample.boxes)).numpy()
        # After NMS, two boxes of a class rarely hit one object.
        hits = (overlap >= 0.5) & (labels.numpy()[:, None] == columns[sample.labels])
        rows["features"].append(features[likely, labels].numpy())
        rows["hits"].append(hits.any(1))
    hits = np.concatenate(rows["hits"])
    inputs, line = np.column_stack([np.vstack(rows["features"]), np.ones(len(hits))]), np.zeros(4)
    for _ in range(20):  # Newton's method
        chance = expit(inputs @ line)
        curvature = (inputs.T * chance * (1 - chance)) @ inputs
        line += np.linalg.solve(curvature, inputs.T @ (hits - chance))
    print(f"{len(hits)} boxes, {hits.sum()} right; weights and bias: {line.round(2).tolist()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("accuracy", "speed", "calibrate"))
    parser.add_argument("annotations", type=Path, nargs="?", help="COCO's test or training labels")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--step", type=int, default=1, help="one image in so many")
    parser.add_argument("--start", type=int, default=0, help="calibrate: the first image")
    parser.add_argument("--limit", type=int, help="calibrate: stop before this image")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=10)
    arguments = parser.parse_args()
    if arguments.what == "speed":
        speed(arguments.model, arguments.threads, arguments.repeats)
    elif arguments.annotations is None:
        parser.error(f"{arguments.what} needs a label file")
    elif arguments.what == "accuracy":
        accuracy(arguments.annotations, arguments.model, arguments.step, arguments.threads)
    else:
        calibrate(arguments.annotations, slice(arguments.start, arguments.limit, arguments.step))


if __name__ == "__main__":
    main()
