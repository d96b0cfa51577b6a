"""`rgbd-detector detect`."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from rgbd_detector_ros.cli import options
from rgbd_detector_ros.cli.tables import print_detections
from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.stream.loading import load_detector, load_workspace
from rgbd_detector_ros.stream.settings import (
    DETECTOR_SETTINGS,
    NODE_SETTINGS,
    SETTINGS,
    WORKSPACE_SETTINGS,
    Settings,
)

if TYPE_CHECKING:
    from rgbd_detector_ros import Detections, Detector, Frame
    from rgbd_detector_ros.bags.playback import Playback

    _Show = Callable[[dict, list[dict], str, Frame, Detections, bool], None]

_FILE_SETTINGS = (
    DETECTOR_SETTINGS
    | WORKSPACE_SETTINGS
    | {
        "score_threshold",
        "classes",
        "prompts",
        "unknown_objects",
        "rotation",
        "camera_height",
        "camera_file",
        "use_depth",
        "depth_units_per_metre",
    }
)


@options.with_settings(*(name for name in SETTINGS if name not in NODE_SETTINGS))
def detect(
    rgb: Annotated[Path, Argument(help="A colour image, a folder of them, or a bag.")],
    depth: Annotated[
        Path | None, Option(help="Registered 16-bit depth, or a folder of it with the same stems.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="A folder for overlay, attention and HHA pictures.")
    ] = None,
    video: Annotated[
        Path | None, Option(help="For a bag: a new .mp4 or .avi of the overlay.")
    ] = None,
    mcap: Annotated[
        Path | None, Option(help="For a bag: a new folder for a bag of the results.")
    ] = None,
    detect_every: Annotated[
        int,
        Option(min=1, help="For a bag: detect in one frame of so many, with optical flow between."),
    ] = 1,
    rgb_topic: options.RgbTopic = None,
    depth_topic: options.DepthTopic = None,
    as_json: options.Json = False,
    *,
    overrides: dict[str, Any],
) -> None:
    """Find objects in image files or in a recording."""
    from rgbd_detector_ros.bags.playback import Playback
    from rgbd_detector_ros.bags.recording import Recording, is_recording

    settings, show = Settings().changed(overrides), partial(_show, as_json, out)
    if is_recording(rgb):
        if depth:
            raise InputError("a bag brings its own depth; name its topic with --depth-topic")
        with Recording(rgb) as recording:
            playback = Playback(recording, rgb_topic, depth_topic, **overrides)
            _detect_in_recording(playback, load_detector(settings), detect_every, show, video, mcap)
        return
    bag_options = {"video": video, "mcap": mcap, "rgb_topic": rgb_topic, "depth_topic": depth_topic}
    misplaced = [name for name, value in bag_options.items() if value]
    misplaced += ["detect_every"] if detect_every > 1 else []
    misplaced += [name for name in overrides if name not in _FILE_SETTINGS]
    if misplaced:
        flags = ", ".join(map(options.flag, misplaced))
        raise InputError(f"{rgb} is no recording; leave out the options for bags: {flags}")
    _detect_in_files(rgb, depth if settings.use_depth else None, settings, show)


def _detect_in_files(rgb: Path, depth: Path | None, settings: Settings, show: _Show) -> None:
    from rgbd_detector_ros.frames.files import find_images, read_frame

    images = find_images(rgb, depth)
    camera = options.load_camera(settings) if settings.camera_file else None
    workspace, detector, refusals = load_workspace(settings), load_detector(settings), []
    stems_differ = len({path.stem for path, _ in images}) == len(images)
    for rgb_file, depth_file in images:
        try:
            frame = read_frame(rgb_file, depth_file, camera)
            with blame(rgb_file):
                found = detector.detect_frame(
                    frame,
                    settings.score_threshold,
                    classes=settings.classes,
                    unknown_objects=settings.unknown_objects,
                    camera_height=settings.camera_height or None,
                    rotation=0 if settings.rotation == "auto" else settings.rotation,
                )
                found = workspace.filter(found) if workspace else found
        except InputError as error:
            refusals.append(str(error))
            continue
        prefix = rgb_file.stem if stems_differ else rgb_file.name
        show({"file": str(rgb_file)}, _entries(found), prefix, frame, found, False)
    if refusals:
        raise InputError("\n".join(refusals))


def _detect_in_recording(
    playback: Playback,
    detector: Detector,
    detect_every: int,
    show: _Show,
    video: Path | None,
    mcap: Path | None,
) -> None:
    from rgbd_detector_ros.bags.results import ResultBag, Video
    from rgbd_detector_ros.drawing.overlay import draw_overlay
    from rgbd_detector_ros.frames.transforms import frame_name

    stream = playback.stream
    target_frame = frame_name(stream.settings.target_frame)
    labels = detector.labels(stream.settings.unknown_objects)
    with ExitStack() as stack:
        video_file = video and stack.enter_context(Video(video))
        bag = mcap and stack.enter_context(ResultBag(mcap, stream, labels, detector.engine.name))
        results = playback.results(detector, detect_every)
        for number, pair, frame, result, result_3d, carried in results:
            found = result.detections
            source: dict = {"stamp": pair.stamp}
            entries = _entries(result_3d.detections if result_3d else found)
            if target_frame:
                source["frame"] = target_frame
                if result_3d is None:  # these positions are in the camera's frame
                    entries = [entry | {"position": None, "covariance": None} for entry in entries]
            show(source, entries, f"{number:06}", frame, found, carried)
            if video_file or bag:
                overlay = draw_overlay(frame.rgb, found)
                if video_file:
                    video_file.write(pair.time, overlay)
                if bag:
                    bag.write(pair.time, result, result_3d, overlay)
    if not stream.health.values()["frames published"]:
        raise InputError(
            f"{playback.recording.path}: no frame can be used; `rgbd-detector bag info` says why"
        )


def _show(
    as_json: bool,
    out: Path | None,
    source: dict,
    entries: list[dict],
    prefix: str,
    frame: Frame,
    found: Detections,
    carried: bool,
) -> None:
    from rgbd_detector_ros.drawing.files import save_picture
    from rgbd_detector_ros.drawing.pictures import PICTURES
    from rgbd_detector_ros.rle import encode_rle

    if as_json:
        entries = [
            entry | {"mask": encode_rle(*found.mask_in_box(index), frame.size)}
            for index, entry in enumerate(entries)
        ]
        print(json.dumps(source | {"detections": entries}), flush=True)
    else:
        print(*source.values())
        print_detections(entries)
    for name, draw in PICTURES.items():
        of_this_frame = name == "overlay" or not carried
        if out and of_this_frame and (picture := draw(frame, found)) is not None:
            save_picture(out / f"{prefix}_{name}.png", picture)


def _entries(found: Detections) -> list[dict]:
    columns = (
        found.class_names,
        found.scores.tolist(),
        found.boxes.tolist(),
        found.positions.tolist(),
    )
    return [
        {
            "class": name,
            "score": round(score, 4),
            "box": [round(side, 1) for side in box],
            "position": None if math.isnan(position[0]) else [round(axis, 3) for axis in position],
            "covariance": _covariance(found, index),
        }
        | ({"id": found.ids[index]} if found.ids else {})
        for index, (name, score, box, position) in enumerate(zip(*columns, strict=True))
    ]


def _covariance(found: Detections, index: int) -> list[list[float]] | None:
    rows = found.covariances[index].tolist()
    # A fixed number of decimals would round a near object's variances to 0.
    return None if math.isnan(rows[0][0]) else [[float(f"{n:.6g}") for n in row] for row in rows]
