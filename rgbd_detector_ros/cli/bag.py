"""`rgbd-detector bag`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from rgbd_detector_ros.cli import options
from rgbd_detector_ros.cli.tables import print_table

_BAG = "A ROS 2 bag's folder, an .mcap or .db3 file, or a ROS 1 .bag."
_DEPTH_SETTINGS = (
    "camera_file",
    "depth_units_per_metre",
    "max_skew",
    "depth_time_offset",
    "depth_baseline",
)

app = Typer(help="Inspect recordings, and turn them into data sets.", no_args_is_help=True)


@app.command()
@options.with_settings(*_DEPTH_SETTINGS)
def info(
    bag: Annotated[Path, Argument(help=_BAG)],
    rgb_topic: options.RgbTopic = None,
    depth_topic: options.DepthTopic = None,
    as_json: options.Json = False,
    *,
    overrides: dict[str, Any],
) -> None:
    """Find the camera's topics, and report counts, rates, pairing and depth quality."""
    from rgbd_detector_ros.bags.playback import Playback
    from rgbd_detector_ros.bags.recording import Recording
    from rgbd_detector_ros.bags.summary import summarise

    with Recording(bag) as recording:
        summary = summarise(Playback(recording, rgb_topic, depth_topic, **overrides))
    if as_json:
        print(json.dumps(summary))
        return
    topics = summary["topics"].items()
    rows = [(name, str(topic["messages"]), f"{topic['hz']:.1f}") for name, topic in topics]
    print_table(("topic", "messages", "Hz"), rows)
    if summary["size"]:
        print("colour: {}x{}".format(*summary["size"]))
    if summary["depth_topic"]:
        print(
            "{pairs} pairs; unpaired: {unpaired_colour} colour, {unpaired_depth} depth".format(
                **summary
            )
        )
    if summary["pairs"]:
        print("median skew: {median_skew_ms} ms".format(**summary))
    if summary["median_depth_m"]:
        print("depth: {valid_depth_percent}% valid, median {median_depth_m} m".format(**summary))


@app.command()
@options.with_settings(*_DEPTH_SETTINGS, "use_depth", "rotation", "fixed_frame", "optical_frame")
def extract(
    bags: Annotated[list[Path], Argument(help=_BAG)],
    out: options.NewDataset,
    interval: Annotated[
        float, Option(min=0.001, help="Keep at most one frame in this many seconds.")
    ] = 0.5,
    boxes_topic: Annotated[
        str | None, Option(help="A Detection2DArray topic to take boxes from.")
    ] = None,
    rgb_topic: options.RgbTopic = None,
    depth_topic: options.DepthTopic = None,
    *,
    overrides: dict[str, Any],
) -> None:
    """Write the sharp, distinct frames of recordings as a data set."""
    from rgbd_detector_ros.bags.playback import Playback
    from rgbd_detector_ros.bags.recording import Recording
    from rgbd_detector_training.data.converters import bags as converter

    def play(recording: Recording) -> Playback:
        return Playback(recording, rgb_topic, depth_topic, **overrides)

    images = converter.extract(bags, out, play, interval, boxes_topic)
    with_depth = sum("depth_file_name" in image.files for image in images)
    boxes = sum(len(image.labels) for image in images)
    print(f"wrote {len(images)} frames, {with_depth} with depth, and {boxes} boxes to {out}")
