"""Check CUDA against the CPU, and time it. Needs no network, no ROS and no installation:

    python -m benchmarks.check_cuda

Several frames go through one captured graph, with a random backbone, and raw tensors are compared.
"""

import copy
import sys
import timeit
from pathlib import Path

import numpy as np
import torch

from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.geometry.synthetic import VGA_CAMERA, render_room
from rgbd_detector_ros.inference.detector import Detector
from rgbd_detector_ros.inference.engines import choose_device
from rgbd_detector_ros.inference.engines.cuda import CudaEngine
from rgbd_detector_ros.inference.engines.eager import EagerEngine
from rgbd_detector_ros.inference.inputs import prepare
from rgbd_detector_ros.inference.stopwatch import Stopwatch
from rgbd_detector_ros.inference.weights import Weights

TOLERANCES = {"fp32": 0.005, "fp16": 0.02}


def difference(found: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """The median over proposals of the largest difference in any output.

    Near ties may reorder or replace proposals, so each is compared with its nearest.
    """
    ours, theirs = (
        np.hstack([each.reshape(len(each), -1) for each in side]) for side in (found, expected)
    )
    return float(np.median(np.abs(ours[:, None] - theirs).max(2).min(1)))


def main() -> int:
    device = choose_device("cuda")
    torch.manual_seed(0)
    weights = Weights.load(Path(__file__).parents[1] / "models/cmac.safetensors")
    network, architecture = weights.build(random_backbone=True), weights.description.architecture
    random = np.random.default_rng(0)
    frames = [
        Frame(
            random.integers(0, 256, (480, 640, 3), np.uint8),
            render_room(VGA_CAMERA, 1, pitch)[0],
            VGA_CAMERA,
        )
        for pitch in (0, 20, 50)
    ]
    inputs = [prepare(frame, architecture) for frame in (*frames, Frame(frames[0].rgb))]
    cpu = EagerEngine(network, architecture, torch.device("cpu"), "fp32")
    expected = [cpu.run(each, Stopwatch()) for each in inputs]

    passed = True
    for precision, tolerance in TOLERANCES.items():
        engine = CudaEngine(copy.deepcopy(network), architecture, device, precision)
        found = [engine.run(each, Stopwatch()) for each in inputs]
        error = np.max(list(map(difference, found, expected)))
        passed &= bool(error <= tolerance) and "captured" in engine.name
        detector, frame = Detector(weights.description, engine), frames[1]
        times = timeit.repeat(
            lambda d=detector, f=frame: d.detect(f.rgb, f.depth, f.camera), number=1, repeat=200
        )
        print(f"{engine.name}: error {error:.5f} of {tolerance}, {1000 * np.median(times):.2f} ms")
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
