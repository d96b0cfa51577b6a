"""`rgbd-detector train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rgbd_detector_ros.cli import options
from rgbd_detector_ros.cli.evaluate import print_scores


def train(
    recipe: Annotated[str, Argument(help="A shipped recipe's name (cmac), or a YAML file.")],
    data: Annotated[Path, Option(help="The training set's COCO JSON, or its folder.")],
    out: Annotated[Path, Option(help="A new folder for the weights and checkpoints.")],
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change the recipe, as in detection.epochs=5."),
    ] = None,
    device: options.Device = "auto",
) -> None:
    """Train a detector, and score it on frames held out from the training set."""
    from rgbd_detector_training import train as training
    from rgbd_detector_training.dataset import Dataset, find_training_file
    from rgbd_detector_training.recipe import Recipe

    chosen = Recipe.load(recipe, overrides)
    scores = training.train(chosen, Dataset.load(find_training_file(data)), out, device)
    if scores is not None:
        print_scores(scores)
    print(f"wrote {out / 'model.safetensors'}")
