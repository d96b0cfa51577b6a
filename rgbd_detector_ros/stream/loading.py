"""Loads and checks what the settings name, for the node and the commands alike."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rgbd_detector_ros.stream.settings import WORKSPACE_SETTINGS, Settings

if TYPE_CHECKING:  # these import torch, which `bag info` does not need
    from rgbd_detector_ros.inference.detector import Detector
    from rgbd_detector_ros.inference.workspace import Workspace


def load_detector(settings: Settings) -> Detector:
    """With its prompts, and checked against the other settings."""
    from rgbd_detector_ros.inference.detector import Detector

    detector = Detector.load(**settings.detector_options(), prompts=settings.prompts)
    check_detector(detector, settings)
    return detector


def check_detector(detector: Detector, settings: Settings) -> None:
    """InputError unless it can report what the settings ask for."""
    from rgbd_detector_ros.inference.unknown import check_model

    detector.class_mask(settings.classes)
    if settings.unknown_objects:
        check_model(detector.architecture)


def load_workspace(settings: Settings) -> Workspace | None:
    """None if objects are reported everywhere."""
    options = {name: getattr(settings, name) for name in WORKSPACE_SETTINGS}
    if not any(options.values()):
        return None
    from rgbd_detector_ros.inference.workspace import Workspace

    return Workspace.load(**options)
