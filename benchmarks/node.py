"""The node's rate, latency and peak memory, with a 30 Hz camera in another process."""

import argparse
import os
import re
import time
from pathlib import Path

import cv2
import numpy as np

from rgbd_detector_ros.drawing.pictures import PICTURES
from rgbd_detector_ros.frames.frame import resize_depth
from rgbd_detector_ros.frames.sample import motorcycle
from rgbd_detector_ros.ros.rig import DDS_PROFILE_VARIABLE, camera_messages, start_rig


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=2, default=(640, 480))
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--pictures", nargs="*", default=(), choices=PICTURES)
    parser.add_argument("--default-dds", action="store_true", help="without config/fastdds.xml")
    arguments = parser.parse_args()
    if arguments.default_dds:
        os.environ[DDS_PROFILE_VARIABLE] = str(Path(__file__).with_name("default_dds.xml"))

    rgb, depth, camera = motorcycle()
    size = arguments.size
    messages = camera_messages(
        cv2.resize(rgb, size), resize_depth(depth, *size), camera.resized(*size)
    )
    launched = time.monotonic()
    with start_rig({}) as rig:
        for name in arguments.pictures:
            rig.listen(name)
        rig.wait_for_node()
        rig.play(messages, lambda: rig.latencies)
        start = time.monotonic()
        rig.latencies.clear()
        rig.play(messages, lambda: time.monotonic() > start + arguments.seconds, timeout=np.inf)
        status = Path(f"/proc/{rig.process.pid}/status").read_text()

    middle, worst = 1000 * np.percentile(rig.latencies, (50, 99))
    rate = len(rig.latencies) / arguments.seconds
    peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
    print(f"first detection after {start - launched:.1f} s")
    print(f"{rate:.1f} Hz, latency p50 {middle:.0f} ms, p99 {worst:.0f} ms")
    print(f"peak memory {peak_kib * 1024 / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
