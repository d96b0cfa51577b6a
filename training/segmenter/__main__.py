"""Train the mask network. models/parts/segmenter.md has the commands for the shipped one."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

from rgbd_detector_ros.networks.segmenter.network import Segmenter
from rgbd_detector_training.data.dataset import Dataset
from rgbd_detector_training.data.validation import split
from rgbd_detector_training.segmenter.scenes import dataset_examples, rendered_examples
from rgbd_detector_training.segmenter.train import train

VALIDATION_SHARE = 0.15
_RGBD_VIEWS, _RGBD_REPEATS, _PHOTO_REPEATS, _ROOMS = 3, 15, 6, 900


def main(
    rgbd: Annotated[Path, typer.Argument(help="RGB-D frames with masks; 15% are held out.")],
    out: Annotated[Path, typer.Option(help="The weights file to write.")],
    rgbd_labels: Annotated[Path | None, typer.Option(help="The teachers' labels of them.")] = None,
    photos: Annotated[Path | None, typer.Option(help="Colour images with masks.")] = None,
    photo_labels: Annotated[Path | None, typer.Option(help="The teachers' labels of them.")] = None,
    start: Annotated[Path | None, typer.Option(help="Weights to go on from.")] = None,
    steps: Annotated[int, typer.Option(min=1)] = 8000,
    depth: Annotated[bool, typer.Option(help="Without it, train the colour-only control.")] = True,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    if out.exists():
        raise typer.BadParameter(f"{out} exists; choose a new name, so that nothing is overwritten")
    torch.manual_seed(seed)
    randoms = [np.random.default_rng([seed, source]) for source in range(3)]
    frames = Dataset.load(rgbd, with_masks=True)
    frames = frames.subset(split(frames, VALIDATION_SHARE)[0])
    network = Segmenter.load(start) if start else Segmenter(frames.classes)
    classes = network.classes
    examples = [
        *dataset_examples(frames, rgbd_labels, classes, _RGBD_VIEWS, _RGBD_REPEATS, randoms[0])
    ]
    if photos:
        images = Dataset.load(photos, with_masks=True)
        examples += dataset_examples(images, photo_labels, classes, 1, _PHOTO_REPEATS, randoms[1])
    examples += rendered_examples(_ROOMS, randoms[2])
    torch.manual_seed(seed)
    train(network, examples, steps, depth)
    network.save(out)


if __name__ == "__main__":
    torch.set_flush_denormal(True)  # denormals are slow; this holds for the whole process
    typer.run(main)
