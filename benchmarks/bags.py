"""The time and memory of `bag extract`, on a 640x480 bag at 30 Hz and on one ten times as long."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from rgbd_detector_ros.bags.synthetic import Message, camera_messages, write_bag
from rgbd_detector_ros.frames.frame import resize_depth
from rgbd_detector_ros.frames.sample import motorcycle

RATE = 30


def pan(seconds: int) -> Iterator[Message]:
    """A view that never repeats, so that as many frames as possible are kept."""
    rgb, depth, camera = motorcycle()
    rgb, depth = cv2.resize(rgb, (640, 480)), resize_depth(depth, 640, 480)
    for number in range(RATE * seconds):
        moved = (np.roll(each, (number, 7 * number), (0, 1)) for each in (rgb, depth))
        yield from camera_messages(*moved, camera.resized(640, 480), 100 + number / RATE)


def main() -> None:
    program = Path(sys.executable).with_name("rgbd-detector")
    for seconds in (6, 60):
        with tempfile.TemporaryDirectory() as scratch:
            write_bag(Path(scratch, "bag"), pan(seconds))
            start = time.perf_counter()
            process = subprocess.Popen(
                [program, "bag", "extract", "bag", "--out", "set"], cwd=scratch
            )
            _, status, usage = os.wait4(process.pid, 0)
            taken = time.perf_counter() - start
        assert status == 0
        megabytes = usage.ru_maxrss * 1024 / 1e6
        print(f"{seconds} s: {taken:.1f} s, {seconds / taken:.1f}x real time, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
