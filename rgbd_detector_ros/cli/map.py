"""`rgbd-detector map`."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from rgbd_detector_ros.cli import options
from rgbd_detector_ros.cli.tables import print_table
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.stream.loading import load_detector
from rgbd_detector_ros.stream.settings import NODE_SETTINGS, SETTINGS

if TYPE_CHECKING:
    from rgbd_detector_ros.mapping.object_map import Snapshot

_MAP_FILE, _PICTURE = "objects.json", "objects.png"
_UNUSED_SETTINGS = NODE_SETTINGS | {"target_frame"}


@options.with_settings(*(name for name in SETTINGS if name not in _UNUSED_SETTINGS))
def map_bag(
    bag: Annotated[Path, Argument(help="A bag with colour, depth and TF.")],
    out: Annotated[
        Path | None, Option(help=f"A folder for {_MAP_FILE}, which map_file loads, and {_PICTURE}.")
    ] = None,
    rgb_topic: options.RgbTopic = None,
    depth_topic: options.DepthTopic = None,
    as_json: options.Json = False,
    *,
    overrides: dict[str, object],
) -> None:
    """List the objects in a recording, each once, with their places in the map."""
    from rgbd_detector_ros.bags.playback import Playback
    from rgbd_detector_ros.bags.recording import Recording
    from rgbd_detector_ros.drawing.files import save_picture
    from rgbd_detector_ros.drawing.top_down import draw_top_down
    from rgbd_detector_ros.mapping.files import save_map, summary
    from rgbd_detector_ros.mapping.object_map import ObjectMap

    if out:
        _check_folder(out)
    object_map = ObjectMap()
    with Recording(bag) as recording:
        playback = Playback(recording, rgb_topic, depth_topic, object_map=object_map, **overrides)
        stream = playback.stream
        if not stream.settings.use_depth:
            raise InputError(f"{bag}: a map needs depth; record it, or name its --depth-topic")
        if not playback.streams.tf and not playback.streams.tf_static:
            raise InputError(
                f"{bag}: nothing is mapped, since there is no fixed frame; record /tf and "
                "/tf_static, with map or odom above the camera"
            )
        detector = load_detector(stream.settings)
        path = [
            view.pose[:3, 3] for _ in playback.results(detector) for view in stream.update_map()
        ]
    if not path:
        no_depth = "no frame has usable depth; `rgbd-detector bag info` says why"
        raise InputError(f"{bag}: {stream.health.status()[2].get('object map', no_depth)}")

    snapshot = object_map.snapshot()
    if as_json:
        print(json.dumps(summary(snapshot)))
    else:
        _print_objects(snapshot)
    if out:
        save_picture(out / _PICTURE, draw_top_down(snapshot, path))
        save_map(out / _MAP_FILE, snapshot)


def _check_folder(out: Path) -> None:
    from rgbd_detector_ros.drawing.files import check_picture_path

    if os.path.lexists(out) and not out.is_dir():
        raise InputError(f"{out} is not a folder; give --out a folder's name")
    if os.path.lexists(out / _MAP_FILE):  # a robot may have added to it since
        raise InputError(f"{out / _MAP_FILE} exists, and is kept; delete it, or write elsewhere")
    check_picture_path(out / _PICTURE)


def _print_objects(snapshot: Snapshot) -> None:
    print(f"{len(snapshot.objects)} objects in {snapshot.frame_id}")
    rows = [
        (
            mapped.class_name,
            str(mapped.id),
            f"{mapped.score:.2f}",
            " ".join(f"{axis:5.2f}" for axis in mapped.position),
            " ".join(f"{side:4.2f}" for side in mapped.size),
            f"{mapped.yaw:.2f}",
        )
        for mapped in snapshot.objects
    ]
    if rows:
        print_table(("class", "id", "score", "x, y, z (m)", "size (m)", "yaw (rad)"), rows)
