"""`rgbd-detector teach`."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, Option

from rgbd_detector_ros.cli import options
from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.stream.settings import Settings

if TYPE_CHECKING:
    from rgbd_detector_ros.teaching import Example, Taught

_Box = list[float]
_Source = TypeVar("_Source")


@options.with_settings("model", "camera_file", "use_depth", "depth_units_per_metre", "rotation")
def teach(
    name: Annotated[str, Argument(help="The new class's name.")],
    images: Annotated[
        list[Path], Argument(help="One colour image, one for each box, or a bag with --frame.")
    ],
    box: Annotated[
        list[str],
        Option(metavar="X1,Y1,X2,Y2", help="An example's corners in pixels. Give one to five."),
    ],
    out: Annotated[Path, Option(help="A new .safetensors file.")],
    depth: Annotated[
        list[Path] | None, Option(help="Registered 16-bit depth: one file for each image.")
    ] = None,
    frame: Annotated[
        list[int] | None,
        Option(min=1, help="For a bag: one frame's number, from 1, or one for each box."),
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Replace the model's class of this name.")
    ] = False,
    rgb_topic: options.RgbTopic = None,
    depth_topic: options.DepthTopic = None,
    *,
    overrides: dict[str, Any],
) -> None:
    """Write a weights file that also knows an object, from one to five boxed examples."""
    if os.path.lexists(out):
        raise InputError(f"{out} exists; choose a new name, so that nothing is overwritten")
    settings, boxes = Settings().changed(overrides), [*map(_parse_box, box)]
    from rgbd_detector_ros import teaching
    from rgbd_detector_ros.bags.recording import is_recording

    teaching.examples.check_count(len(boxes))
    if any(map(is_recording, images)):
        if len(images) > 1 or depth or not frame:
            raise InputError(
                "give a bag alone, without --depth, and choose its frames with --frame; "
                "`rgbd-detector detect BAG --out FOLDER` writes the frames under their numbers"
            )
        frames = _by_source(frame, boxes, "frame")
        examples = [*_from_bag(images[0], frames, rgb_topic, depth_topic, overrides)]
    else:
        if frame or rgb_topic or depth_topic:
            raise InputError(f"{images[0]} is no recording; leave out --frame and the topics")
        examples = [*_from_files(images, depth or [], boxes, settings)]
    taught = teaching.teach(name, examples, settings.model, replace=replace)
    out.parent.mkdir(parents=True, exist_ok=True)
    taught.weights.save(out)
    _report(taught, examples, out)


def _parse_box(text: str) -> _Box:
    try:
        left, top, right, bottom = map(float, text.strip("[]() ").split(","))
    except ValueError as error:
        raise InputError(
            f"--box is {text!r}; give left, top, right and bottom in pixels, as in 120,80,260,310"
        ) from error
    return [left, top, right, bottom]


def _by_source(sources: list[_Source], boxes: list[_Box], noun: str) -> dict[_Source, list[_Box]]:
    """A repeated source is one example, so that its boxes are not each other's negatives."""
    if len(sources) not in (1, len(boxes)):
        raise InputError(
            f"there are {len(sources)} {noun}s for {len(boxes)} --box; give one {noun} for all "
            f"boxes, or one for each box in the same order, repeating a {noun} that has several"
        )
    grouped = defaultdict(list)
    for index, box in enumerate(boxes):
        grouped[sources[index % len(sources)]].append(box)
    return grouped


def _from_files(
    images: list[Path], depths: list[Path], boxes: list[_Box], settings: Settings
) -> Iterator[Example]:
    from rgbd_detector_ros.frames.files import read_frame
    from rgbd_detector_ros.teaching import Example

    if depths and len(depths) != len(images):
        raise InputError(
            f"there are {len(depths)} --depth for {len(images)} images; "
            "give one for each image, in the same order, or none"
        )
    depth_of = dict(zip(images, depths, strict=False)) if settings.use_depth else {}
    camera = options.load_camera(settings) if settings.camera_file else None
    rotation = 0 if settings.rotation == "auto" else int(settings.rotation)
    for image, its_boxes in _by_source(images, boxes, "image").items():
        example = Example(read_frame(image, depth_of.get(image), camera), its_boxes, rotation)
        with blame(image):
            example.checked_boxes()
        yield example


def _from_bag(
    path: Path,
    frames: Mapping[int, list[_Box]],
    rgb_topic: str | None,
    depth_topic: str | None,
    overrides: dict[str, Any],
) -> Iterator[Example]:
    from rgbd_detector_ros.bags.playback import Playback
    from rgbd_detector_ros.bags.recording import Recording
    from rgbd_detector_ros.teaching import Example

    number, last = 0, max(frames)
    with Recording(path) as recording:
        playback = Playback(recording, rgb_topic, depth_topic, **overrides)
        for number, pair in enumerate(playback.pairs(), 1):
            if number not in frames:
                continue
            if (observation := playback.stream.assemble(pair)) is None:
                raise InputError(f"{path}: frame {number} cannot be decoded; choose another")
            yield Example(observation.frame, frames[number], observation.rotation)
            if number == last:
                return
    raise InputError(f"{path} has no frame {last}; choose from its {number} frames")


def _report(taught: Taught, examples: list[Example], out: Path) -> None:
    from rgbd_detector_ros.cli.tables import print_table
    from rgbd_detector_ros.defaults import SCORE_THRESHOLD

    boxes = [box for example in examples for box in example.checked_boxes()]
    rows = [
        (",".join(f"{side:g}" for side in box), f"{score:.2f}")
        for box, score in zip(boxes, taught.scores, strict=True)
    ]
    print_table(("example", "score"), rows)
    if min(taught.scores) < SCORE_THRESHOLD:
        print(f"an example that scores under {SCORE_THRESHOLD} is missed; show it larger and whole")
    if taught.other_boxes:
        print(
            f"other things in these frames that are taken for it: {taught.other_boxes}; "
            "box them too if they are the same, or else raise the score threshold"
        )
    print(f"wrote {out}; give it as --model to detect {taught.weights.description.classes[-1]}")
