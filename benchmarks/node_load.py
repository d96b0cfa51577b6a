"""What the node costs while it waits for a request, and with three cameras in place of one.

    python benchmarks/node_load.py idle|cameras

Each camera sends 640x480 colour and depth from this process.
"""

import argparse
import os
import re
import sys
import time
from pathlib import Path

from scenes import keep_to, load_frames

from rgbd_detector_ros.testing.fake_camera import FakeCamera, camera_messages, start_node

# What any rclpy node pays for these topics.
RECEIVER = """
import rclpy
from sensor_msgs.msg import CameraInfo, Image
from rgbd_detector_ros.stream.dds import receiving_large_images
with receiving_large_images():
    rclpy.init()
    node = rclpy.create_node("receiver")
for kind, topic in (Image, "rgb/image"), (Image, "depth/image"), (CameraInfo, "rgb/camera_info"):
    node.create_subscription(kind, topic, lambda _: None, 3)
try:
    rclpy.spin(node)
except (KeyboardInterrupt, rclpy.executors.ExternalShutdownException):
    pass
"""
WARM_UP_S = 2


def family(pid: int) -> list[Path]:
    """The /proc folders of a process and its children."""
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [Path(f"/proc/{n}") for n in (pid, *(n for t in tasks for n in t.read_text().split()))]


def cpu_seconds(pid: int) -> float:
    fields = [(folder / "stat").read_text().rpartition(")")[2].split() for folder in family(pid)]
    return sum(int(row[11]) + int(row[12]) for row in fields) / os.sysconf("SC_CLK_TCK")


def megabytes(pid: int) -> float:
    texts = [(folder / "status").read_text() for folder in family(pid)]
    return sum(int(re.findall(r"VmRSS:\s*(\d+)", text)[0]) for text in texts) * 1024 / 1e6


def measure(cameras: list[FakeCamera], rate: float, seconds: float) -> tuple[float, list[float]]:
    """The node's share of a core, and each camera's detections a second."""
    frame, first = load_frames(None, 1)[0], cameras[0]
    messages = camera_messages(frame.rgb, frame.depth, frame.camera)
    for camera in cameras:
        camera.wait_for_node()

    def play(duration: float) -> None:
        end = time.monotonic() + duration
        first.spin_until(lambda: time.monotonic() > end, timeout=2 * duration + 60)

    timer = first.node.create_timer(1 / rate, lambda: [each.send(*messages) for each in cameras])
    play(WARM_UP_S)
    used = cpu_seconds(first.process.pid)
    for camera in cameras:
        camera.latencies.clear()
    play(seconds)
    first.node.destroy_timer(timer)
    share = (cpu_seconds(first.process.pid) - used) / seconds
    return share, [len(camera.latencies) / seconds for camera in cameras]


def idle(model: str, seconds: float) -> None:
    with start_node({}, executable=(sys.executable, "-c", RECEIVER)) as camera:
        receiving, _ = measure([camera], 30, seconds)
    with start_node({"model": model, "on_request": True}) as camera:
        waiting, _ = measure([camera], 30, seconds)
    print(
        f"of a core: {waiting:.1%} on request, {receiving:.1%} for receiving alone, "
        f"{waiting - receiving:.1%} beyond that"
    )


def several(model: str, seconds: float) -> None:
    with start_node({"model": model}) as camera:
        _, (alone,) = measure([camera], 30, seconds)
        memory = megabytes(camera.process.pid)
    print(f"one camera at 30 Hz: {alone:.2f} detections a second, {memory:.0f} MB")
    names = ["front", "left", "right"]
    with start_node({"model": model, "cameras": names}) as camera:
        cameras = [camera.named(name) for name in names]
        for rate in (10, 30):
            _, rates = measure(cameras, rate, seconds)
            print(
                f"three at {rate} Hz: {' + '.join(f'{share:.2f}' for share in rates)}, "
                f"{sum(rates) / alone:.0%} of one; "
                f"{megabytes(camera.process.pid) / memory:.2f}x its memory"
            )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("what", choices=("idle", "cameras"))
    parser.add_argument("--model", default="cmac")
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    keep_to(2)
    (idle if options.what == "idle" else several)(options.model, options.seconds)


if __name__ == "__main__":
    main()
