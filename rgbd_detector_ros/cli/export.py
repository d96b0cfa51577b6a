"""`rgbd-detector export`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from rgbd_detector_ros.cli import options
from rgbd_detector_ros.defaults import MODEL
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.storage import write_whole


def export(
    out: Annotated[Path, Option(help="A new .onnx file.")],
    model: options.Model = MODEL,
    prompts: options.Prompts = None,
    class_rows: Annotated[
        int, Option(min=0, max=10_000, help="Take a class matrix of this many rows as an input.")
    ] = 0,
) -> None:
    """Write a model as one ONNX file, with its backbone, HHA, classes and preprocessing."""
    if os.path.lexists(out):
        raise InputError(f"{out} exists; choose a new name, so that nothing is overwritten")
    from rgbd_detector_ros.inference.export import export_onnx
    from rgbd_detector_ros.inference.weights import Weights

    weights = Weights.load(model)
    content = export_onnx(weights, class_rows, options.prompt_names(prompts))
    out.parent.mkdir(parents=True, exist_ok=True)
    write_whole(out, content)
    print(f"wrote {out}")
