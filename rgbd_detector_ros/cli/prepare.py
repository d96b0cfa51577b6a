"""`rgbd-detector prepare`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from rgbd_detector_ros.cli import options


def prepare(
    backbone: Annotated[
        Path | None, Option(help="A copy of the backbone's file, in place of a download.")
    ] = None,
    device: options.Device = "auto",
) -> None:
    """Fetch and build all that the shipped models need, so that they start without a network."""
    from rgbd_detector_ros import Detector
    from rgbd_detector_ros.inference.weights import shipped_models
    from rgbd_detector_ros.networks.pretrained import DINOV2_SMALL

    print(f"{DINOV2_SMALL.repository}: {DINOV2_SMALL.keep(backbone)}")
    for name in shipped_models():
        print(f"{name} is ready: {Detector.load(name, device).engine.name}")
