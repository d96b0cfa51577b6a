"""HHA's error against the authors' MATLAB code, and its time.

python benchmarks/hha.py FOLDER      # with 0.png, matlab_hha.png and camera.json
"""

import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rgbd_detector_ros import Camera, encode_hha
from rgbd_detector_ros.frames.files import read_depth, read_frame
from rgbd_detector_ros.frames.frame import resize_depth
from rgbd_detector_ros.geometry.ground import estimate_ground
from rgbd_detector_ros.networks.architecture import Architecture


def report(name: str, work: Callable[[], object]) -> None:
    print(f"{name}: {1000 * np.median(timeit.repeat(work, number=1, repeat=100)):.2f} ms")


def main(folder: Path) -> None:
    camera = Camera.load(folder / "camera.json")
    depth = read_depth(folder / "0.png", camera)
    reference = read_frame(folder / "matlab_hha.png").rgb.astype(int)
    print(
        "mean error per channel:",
        np.abs(encode_hha(depth, camera) - reference).mean((0, 1)).round(2),
    )

    small = resize_depth(depth, *Architecture().depth_size)

    def over_a_fitted_floor() -> np.ndarray:
        ground = estimate_ground(small, camera)
        return encode_hha(small, camera, ground.up, ground.camera_height)

    report("network's size, fitted floor", over_a_fitted_floor)
    report("network's size, reference's rules", lambda: encode_hha(small, camera))
    report("full size, reference's rules", lambda: encode_hha(depth, camera))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
