"""`rgbd-detector detect`."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from rgbd_detector_ros.cli import options
from rgbd_detector_ros.cli.tables import print_detections
from rgbd_detector_ros.defaults import MODEL, SCORE_THRESHOLD
from rgbd_detector_ros.errors import InputError

if TYPE_CHECKING:
    from rgbd_detector_ros import Detections


def detect(
    rgb: Annotated[Path, Argument(help="A colour image, or a folder of them.")],
    depth: Annotated[
        Path | None, Option(help="Registered 16-bit depth, or a folder of it with the same stems.")
    ] = None,
    camera: Annotated[Path | None, Option(help="camera.json, or a ROS camera_info YAML.")] = None,
    out: Annotated[
        Path | None, Option(help="A folder for overlay, attention and HHA pictures.")
    ] = None,
    score_threshold: Annotated[
        float, Option(min=0, max=1, help="The lowest score shown.")
    ] = SCORE_THRESHOLD,
    rotation: Annotated[
        int, Option(help="The clockwise turn that stands the images upright: 90, 180 or 270.")
    ] = 0,
    as_json: options.Json = False,
    model: options.Model = MODEL,
    device: options.Device = "auto",
    engine: options.Engine = "auto",
    precision: options.Precision = "auto",
    threads: options.Threads = 0,
) -> None:
    """Find objects in image files."""
    from rgbd_detector_ros import Camera, Detector
    from rgbd_detector_ros.drawing.pictures import PICTURES
    from rgbd_detector_ros.frames.files import find_images, read_frame, write_picture

    intrinsics = Camera.load(camera) if camera else None
    images = find_images(rgb, depth)
    detector = Detector.load(model, device, engine=engine, precision=precision, threads=threads)
    stems = {path.stem for path, _ in images}
    refusals = []
    for rgb_path, depth_path in images:
        try:
            frame = read_frame(rgb_path, depth_path, intrinsics)
        except InputError as error:
            refusals.append(str(error))
            continue
        found = detector.detect(
            frame.rgb, frame.depth, frame.camera, score_threshold, rotation=rotation
        )
        if as_json:
            print(json.dumps({"file": str(rgb_path), "detections": _entries(found)}), flush=True)
        else:
            print(rgb_path)
            print_detections(_entries(found))
        if out:
            prefix = rgb_path.stem if len(stems) == len(images) else rgb_path.name
            for name, draw in PICTURES.items():
                if (picture := draw(frame, found)) is not None:
                    write_picture(out / f"{prefix}_{name}.png", picture)
    if refusals:
        raise InputError("\n".join(refusals))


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
        }
        for name, score, box, position in zip(*columns, strict=True)
    ]
