"""The CPU time of the object map and `~/points` for a frame with 20 objects, from a moving camera.

Then the same in a map of 5,000 objects, with its memory, and the cost of sending and saving it.
"""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
from builtin_interfaces.msg import Time
from rclpy.serialization import serialize_message
from std_msgs.msg import Header

from rgbd_detector_ros.mapping.files import load_map, save_map
from rgbd_detector_ros.mapping.object_map import ObjectMap
from rgbd_detector_ros.mapping.views import View
from rgbd_detector_ros.messages.objects import MapMessages
from rgbd_detector_ros.messages.points import labelled_points, points_message
from rgbd_detector_ros.ros.message_types import MESSAGE_TYPES
from rgbd_detector_ros.testing.blocks import Thing, looking, observe
from rgbd_detector_ros.testing.room import VGA_CAMERA

CLASSES = ("bottle", "box", "cup", "bowl")
LARGE_MAP = 5000


def milliseconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.thread_time()
        work()
        times.append(time.thread_time() - start)
    return 1000 * float(np.median(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    repeats = parser.parse_args().repeats
    things = [Thing("", (1.1, 0, 0.35), (1.2, 1.4, 0.7))] + [
        Thing(CLASSES[n % 4], (0.7 + 0.2 * (n // 5), 0.18 * (n % 5 - 2), 0.76), (0.09, 0.09, 0.12))
        for n in range(20)
    ]
    poses = [looking((0, y, 1.6), (0.95, 0, 0.75)) for y in np.linspace(-0.2, 0.2, 5)]
    views = [(pose, *observe(things, pose, VGA_CAMERA, bleed=1)) for pose in poses]
    sweep = cycle([(pose, frame, replace(found, ids=[*range(20)])) for pose, frame, found in views])
    object_map, messages = ObjectMap(), MapMessages(MESSAGE_TYPES, "object_")

    def update() -> None:
        pose, frame, found = next(sweep)
        object_map.update(View(found, frame.depth, VGA_CAMERA, 0, "map", pose, ("odom", np.eye(4))))

    def cloud() -> None:
        _, frame, found = next(sweep)
        points = labelled_points(found, frame.rgb, CLASSES)
        serialize_message(points_message(MESSAGE_TYPES, points, Header()))

    def send() -> None:
        update()
        messages.update(object_map.snapshot())
        serialize_message(messages.detections(Time()))
        serialize_message(messages.markers())

    def report() -> None:
        mapping, clouds = milliseconds(update, repeats), milliseconds(cloud, repeats)
        print(
            f"20 objects in view, {len(object_map.snapshot().objects)} in the map: map "
            f"{mapping:.2f} ms + cloud {clouds:.2f} ms = {mapping + clouds:.2f} ms a frame; "
            f"{milliseconds(send, 5) - mapping:.0f} ms to send the map"
        )

    report()
    snapshot = object_map.snapshot()
    others = [
        replace(snapshot.objects[0], id=n + 1, position=np.array([-2 - n // 70, n % 70 - 35, 0.7]))
        for n in range(len(snapshot.objects), LARGE_MAP)
    ]
    large = snapshot._replace(objects=[*snapshot.objects, *others], next_id=LARGE_MAP + 1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "objects.json")
        saving = milliseconds(lambda: save_map(path, large), 1)
        print(f"saving takes {saving:.0f} ms, for {path.stat().st_size / 1e6:.1f} MB")
        tracemalloc.start()
        object_map.restore(load_map(path))
    for _ in range(2):
        milliseconds(update, 50)
        print(f"the map holds {tracemalloc.get_traced_memory()[0] / 1e6:.2f} MB")
    tracemalloc.stop()
    report()


if __name__ == "__main__":
    main()
