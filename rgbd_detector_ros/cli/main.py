"""`rgbd-detector`: the commands, and how their errors reach the user."""

from __future__ import annotations

import logging
import sys

import typer

from rgbd_detector_ros.cli import (
    ablate,
    bag,
    bench,
    convert,
    demo,
    detect,
    doctor,
    evaluate,
    export,
    hha,
    label,
    models,
    prepare,
    teach,
    teachers,
    train,
)
from rgbd_detector_ros.cli.map import map_bag
from rgbd_detector_ros.errors import InputError

_WITHOUT_ROS = "source a ROS 2 installation with vision_msgs, or run `make demo` in a clone"
_WITHOUT_TRAINING = "install this package's `training` extra"
_WITHOUT_EXPORT = "install this package's `export` extra"
_REMEDIES = {
    "h5py": _WITHOUT_TRAINING,
    "jinja2": _WITHOUT_TRAINING,
    "tensorboard": _WITHOUT_TRAINING,
    "pycocotools": _WITHOUT_TRAINING,
    "torchvision": _WITHOUT_TRAINING,
    "scipy": _WITHOUT_TRAINING,
    "skimage": "install this package's `demo` extra",
    "transformers": "install this package's `teacher` extra",
    "onnx": _WITHOUT_EXPORT,
    "onnxscript": _WITHOUT_EXPORT,
    "rclpy": _WITHOUT_ROS,
    "std_srvs": _WITHOUT_ROS,
    "vision_msgs": _WITHOUT_ROS,
}

app = typer.Typer(
    help="Detect objects in RGB-D images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    doctor.doctor,
    prepare.prepare,
    models.models,
    detect.detect,
    hha.hha,
    teach.teach,
    label.label,
    teachers.teachers,
    train.train,
    evaluate.evaluate,
    ablate.ablate,
    export.export,
    bench.bench,
):
    app.command()(command)
app.command("map")(map_bag)
app.add_typer(bag.app, name="bag")
app.add_typer(convert.app, name="convert")


def main() -> None:
    logging.basicConfig(format="%(message)s")
    for package in ("rgbd_detector_ros", "rgbd_detector_training"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app(prog_name="rgbd-detector")
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _REMEDIES:
            raise
        sys.exit(f"error: this command needs {package}; {_REMEDIES[package]}")
