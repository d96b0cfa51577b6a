"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from rgbd_detector_ros.names import class_name
from rgbd_detector_ros.stream.settings import SETTINGS, Settings

if TYPE_CHECKING:
    from rgbd_detector_ros.frames.camera import Camera

Model = Annotated[str, Option(help=SETTINGS["model"].description)]
Device = Annotated[str, Option(help=SETTINGS["device"].description)]
Engine = Annotated[str, Option(help=SETTINGS["engine"].description)]
Precision = Annotated[str, Option(help=SETTINGS["precision"].description)]
Threads = Annotated[int, Option(min=0, help=SETTINGS["threads"].description)]
Prompts = Annotated[list[str] | None, Option(help=SETTINGS["prompts"].description)]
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

_Command = Callable[..., None]


def with_settings(*setting_names: str) -> Callable[[_Command], _Command]:
    """Give a command an option for each of these settings.

    The command's `overrides` parameter receives those that the user gave, by name.
    """

    def decorate(command: _Command) -> _Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            values = {name: arguments.pop(name) for name in setting_names}
            given = {name: value for name, value in values.items() if value is not None}
            command(**arguments, overrides=given)

        own = inspect.signature(command, eval_str=True).parameters
        parameters = [parameter for name, parameter in own.items() if name != "overrides"]
        parameters += map(_parameter, setting_names)
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def flag(setting_name: str) -> str:
    """A setting's command option."""
    return "--camera" if setting_name == "camera_file" else f"--{setting_name.replace('_', '-')}"


def load_camera(settings: Settings) -> "Camera":
    """The camera file, for image files. Units that are given as an option replace its own."""
    from rgbd_detector_ros.frames.camera import Camera

    camera = Camera.load(settings.camera_file)
    if not settings.depth_units_per_metre:
        return camera
    return replace(camera, depth_units_per_metre=settings.depth_units_per_metre, long_range=True)


def names(given: list[str] | None) -> list[str]:
    """Class names from an option that is repeated, or that lists them with commas."""
    return [name for text in given or () for name in map(class_name, text.split(",")) if name]


def prompt_names(given: list[str] | None) -> list[str]:
    """`--prompts`, checked before any other work."""
    if not given:
        return []
    from rgbd_detector_ros.inference.prompts import parse_prompts

    return parse_prompts(given)


def _parameter(name: str) -> inspect.Parameter:
    setting = SETTINGS[name]
    value_type: Any = {tuple: list[str], bool: str}.get(
        type(setting.default), type(setting.default)
    )
    option = Option(
        flag(name),
        help=setting.description,
        show_default=str(setting.default).lower() if setting.default else False,
        rich_help_panel="Settings, as the node's parameters",
    )
    annotation = Annotated[value_type | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
