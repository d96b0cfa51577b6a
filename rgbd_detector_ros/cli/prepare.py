"""`rgbd-detector prepare`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from rgbd_detector_ros.cli import options

_log = logging.getLogger(__name__)


def prepare(
    backbone: Annotated[
        Path | None, Option(help="A copy of the backbone's file, in place of a download.")
    ] = None,
    owlvit: Annotated[
        bool | None,
        Option(help="Require or skip OWL-ViT (613 MB), for prompts. By default it is optional."),
    ] = None,
    owlvit_from: Annotated[
        Path | None, Option(help="A folder with OWL-ViT's files, in place of a download.")
    ] = None,
    device: options.Device = "auto",
) -> None:
    """Fetch and build all that models and prompts need, so that they start without a network."""
    from rgbd_detector_ros import Detector
    from rgbd_detector_ros.inference.engines import EngineChoice
    from rgbd_detector_ros.inference.owlvit import published
    from rgbd_detector_ros.inference.owlvit.regions import RegionFinder
    from rgbd_detector_ros.inference.weights import shipped_models
    from rgbd_detector_ros.networks.pretrained import DINOV2_SMALL

    print(f"{DINOV2_SMALL.repository}: {DINOV2_SMALL.keep(backbone)}")
    for name in shipped_models():
        print(f"{name} is ready: {Detector.load(name, device).engine.name}")
    if owlvit is False:
        return
    try:
        print(f"{published.MODEL}: {published.keep(owlvit_from)}")
    except published.UnavailableError as error:
        if owlvit:
            raise
        _log.warning("prompts will work only for the models' own classes: %s", error)
        return
    RegionFinder(EngineChoice.of(device, "auto", "auto", 0))
    print("OWL-ViT is ready")
