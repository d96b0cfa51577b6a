"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rgbd_detector_ros.names import class_name

Model = Annotated[str, Option(help="A shipped model's name, or a weights file.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Engine = Annotated[str, Option(help="auto, openvino (CPU only) or torch.")]
Precision = Annotated[str, Option(help="auto, int8, bf16, fp16 or fp32.")]
Threads = Annotated[int, Option(min=0, help="CPU threads for the network; 0 for all.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of a table.")]
Recipe = Annotated[
    str, Argument(help="finetune, a shipped model's name, cmac-paper, rja-paper, or a YAML file.")
]
Data = Annotated[
    list[Path], Option(help="A training set's COCO JSON, or its folder. Repeat it to mix sets.")
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change the recipe, as in detection.epochs=5."),
]
NewDataset = Annotated[Path, Option(help="A new or empty folder for the data set.")]
CameraFile = Annotated[
    Path | None, Option(help="The colour camera's camera.json, or a ROS camera_info YAML.")
]
RgbTopic = Annotated[str | None, Option(help="A bag's colour topic, where it has several cameras.")]
DepthTopic = Annotated[str | None, Option(help="A bag's depth topic.")]
DepthTimeOffset = Annotated[float, Option(help="Seconds added to a bag's depth stamps.")]


def names(given: list[str] | None) -> list[str]:
    """Class names from an option that is repeated, or lists them with commas."""
    return [name for each in given or () for name in map(class_name, each.split(",")) if name]
