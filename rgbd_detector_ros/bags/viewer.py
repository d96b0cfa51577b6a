"""What the RealSense Viewer records in place of TF and standard units."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

from rgbd_detector_ros.bags.recording import Recording

MAX_SKEW_S = 0.15  # it does not synchronise its streams, and short takes have few frames to pair


def frame_of(image_topic: str) -> str:
    """Its images all have the frame id 0."""
    return f"{image_topic.split('/')[3].lower()}_optical_frame"


def extrinsics(recording: Recording, image_topics: Sequence[str]) -> Iterator[Any]:
    """As TF. Each stream's `tf/0` takes points from a reference frame to its own.

    So the chain runs from colour to the reference, and back along depth's in two steps.
    """
    colour, depth = (recording.first(each.replace("image/data", "tf/0")) for each in image_topics)
    if colour is None or depth is None:
        return
    turn = depth.rotation
    back = SimpleNamespace(x=-turn.x, y=-turn.y, z=-turn.z, w=turn.w)
    shift = SimpleNamespace(**{axis: -getattr(depth.translation, axis) for axis in "xyz"})
    still, level = SimpleNamespace(x=0, y=0, z=0), SimpleNamespace(x=0, y=0, z=0, w=1)
    yield _link(frame_of(image_topics[0]), "reference", colour.translation, colour.rotation)
    yield _link("reference", "turned_reference", still, back)
    yield _link("turned_reference", frame_of(image_topics[1]), shift, level)


def depth_scale(recording: Recording, depth_topic: str) -> float:
    """Millimetres per unit: a D405 counts tenths, and an L515 quarters."""
    sensor = "/".join(depth_topic.split("/")[:3])
    for name in ("Depth Units", "Depth_Units"):
        if units := recording.first(f"{sensor}/option/{name}/value"):
            return round(1000 * units.data, 5)
    return 1.0


def _link(parent: str, child: str, translation: Any, rotation: Any) -> Any:
    header = SimpleNamespace(frame_id=parent, stamp=SimpleNamespace(sec=0, nanosec=0))
    transform = SimpleNamespace(translation=translation, rotation=rotation)
    return SimpleNamespace(header=header, child_frame_id=child, transform=transform)
