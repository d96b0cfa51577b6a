"""Time Detector.detect against Ultralytics' predict: same frames, same threads, taking turns.

    python benchmarks/versus_yolo.py PEER_PYTHON [--data COCO.json]

PEER_PYTHON belongs to a separate environment with `ultralytics`, which is under the AGPL.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import cv2

from rgbd_detector_ros import Detector
from rgbd_detector_ros.frames.files import write_picture
from rgbd_detector_ros.frames.frame import Frame, resize_depth
from rgbd_detector_ros.frames.sample import motorcycle
from rgbd_detector_training.dataset import Dataset

WARM_UP_TURNS = 3
REST_S = 0.1  # lets the other side's threads stop spinning


def load_frames(data: Path | None, turns: int, width: int, height: int) -> list[Frame]:
    if data is None:
        frames = [Frame(*motorcycle())] * turns
    else:
        samples = Dataset.load(data).samples
        frames = [sample.frame() for sample in samples[:: max(1, len(samples) // turns)][:turns]]
    return [
        Frame(
            cv2.resize(frame.rgb, (width, height)),
            None if frame.depth is None else resize_depth(frame.depth, width, height),
            frame.camera and frame.camera.resized(width, height),
        )
        for frame in frames
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python")
    parser.add_argument("--model", default="cmac")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--size", type=int, nargs=2, default=(640, 480))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=60)
    parser.add_argument("--precision", default="auto")
    arguments = parser.parse_args()

    detector = Detector.load(
        arguments.model, "cpu", precision=arguments.precision, threads=arguments.threads
    )
    script = Path(__file__).with_name("yolo_peer.py")
    ours, theirs = [], []
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(
            [arguments.peer_python, script, "yolov8m", str(arguments.threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            # Offline, Ultralytics sends no usage reports.
            env=os.environ | {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": scratch},
        ) as peer,
    ):
        assert peer.stdin is not None
        assert peer.stdout is not None
        picture = Path(scratch, "frame.bmp")
        for frame in load_frames(arguments.data, WARM_UP_TURNS + arguments.turns, *arguments.size):
            write_picture(picture, frame.rgb)
            print(picture, file=peer.stdin, flush=True)
            theirs.append(float(peer.stdout.readline()))
            time.sleep(REST_S)
            start = time.perf_counter()
            detector.detect(frame.rgb, frame.depth, frame.camera)
            ours.append(time.perf_counter() - start)
            time.sleep(REST_S)

    ours_ms, theirs_ms = (1000 * median(each[WARM_UP_TURNS:]) for each in (ours, theirs))
    print(f"{arguments.model}, {detector.engine.name}: {ours_ms:.1f} ms")
    print(f"YOLOv8m predict: {theirs_ms:.1f} ms")
    print(f"ratio: {theirs_ms / ours_ms:.2f}")


if __name__ == "__main__":
    main()
