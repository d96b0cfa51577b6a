"""Show that a recipe can learn: train it on a few real frames, and score it on the same ones.

python benchmarks/overfit.py RECIPE COCO.json [KEY=VALUE ...]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from rgbd_detector_ros import Detector
from rgbd_detector_training.dataset import Dataset
from rgbd_detector_training.evaluation import evaluate
from rgbd_detector_training.recipe import Recipe
from rgbd_detector_training.train import train

FRAMES, MIN_OBJECTS = 3, 3
STEPS_PER_EPOCH = 30


def main(name: str, annotations: str, *overrides: str) -> None:
    recipe = Recipe.load(name, ["validation=0", "views=1", *overrides])
    dataset = Dataset.load(Path(annotations))
    busy = np.flatnonzero([np.sum(~each.crowd) >= MIN_OBJECTS for each in dataset.samples])
    few = dataset.subset(busy[:: len(busy) // FRAMES][:FRAMES])
    repeated = few.subset(np.arange(STEPS_PER_EPOCH * recipe.batch) % FRAMES)
    with tempfile.TemporaryDirectory() as run:
        train(recipe, [repeated], Path(run))
        print(Path(run, "losses.jsonl").read_text(), end="")
        scores = evaluate(Detector.load(Path(run, "model.safetensors"), engine="torch"), few)
    objects = sum(np.sum(~each.crowd) for each in few.samples)
    print(f"{FRAMES} frames, {objects} objects: AP50 {scores.ap50:.1f}, AP50:95 {scores.ap:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
