"""`rgbd-detector train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from rgbd_detector_ros.cli import options
from rgbd_detector_ros.cli.evaluate import print_scores


def train(
    recipe: options.Recipe,
    data: options.Data,
    out: Annotated[Path, Option(help="A new folder for the weights and checkpoints.")],
    overrides: options.Overrides = None,
    device: options.Device = "auto",
) -> None:
    """Train a detector, and score it on frames held out from the first training set."""
    from rgbd_detector_training import train as training
    from rgbd_detector_training.dataset import load_training_set
    from rgbd_detector_training.recipe import Recipe

    chosen = Recipe.load(recipe, overrides or ())
    scores = training.train(chosen, [*map(load_training_set, data)], out, device)
    if scores is not None:
        print_scores(scores)
    print(f"wrote {out / 'model.safetensors'}")
