"""Whether the object map stays the same when a room is walked again, with and without drift.

    python benchmarks/object_map.py KITCHEN [--out FOLDER]

KITCHEN has frames 0 to 400 of 7-Scenes' kitchen, as frame-000000.color.jpg, .depth.png and
.pose.txt. Each walk takes every sixth frame (5 Hz) from another start, with a look away between.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from rgbd_detector_ros import Camera, Detections, Detector, Follower, Frame
from rgbd_detector_ros.drawing.files import save_picture
from rgbd_detector_ros.drawing.top_down import draw_top_down
from rgbd_detector_ros.frames.files import read_frame
from rgbd_detector_ros.frames.pose import CameraPose
from rgbd_detector_ros.mapping.association import match
from rgbd_detector_ros.mapping.object_map import ObjectMap, Snapshot
from rgbd_detector_ros.mapping.objects import cuboids_of, level_axes
from rgbd_detector_ros.mapping.views import View

CAMERA = Camera(640, 480, 585.0, 585.0, 320.0, 240.0)
UP = -np.array([-0.00887460355, 0.904425621, 0.426539183])
FRAMES, STEP, RATE = 401, 6, 30
DRIFT_M, DRIFT_DEGREES, NEAR_M = 0.1, 3, 0.2
LOOK_AWAY_FRAMES = 25

Detect = Callable[[int], tuple[Frame, Detections, np.ndarray]]


def detecting(folder: Path, detector: Detector) -> Detect:
    to_level = np.eye(4)
    to_level[:3, :3] = level_axes(UP).T

    @cache
    def detect(number: int) -> tuple[Frame, Detections, np.ndarray]:
        stem = folder / f"frame-{number:06}"
        frame = read_frame(Path(f"{stem}.color.jpg"), Path(f"{stem}.depth.png"), CAMERA)
        pose = to_level @ np.loadtxt(f"{stem}.pose.txt")
        return frame, detector.detect_frame(frame, up=pose[2, :3]), pose

    return detect


def motion(degrees: float, shift: np.ndarray, pivot: np.ndarray) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3] = cv2.Rodrigues(np.radians([0, 0, float(degrees)]))[0]
    pose[:3, 3] = shift + pivot - pose[:3, :3] @ pivot
    return pose


def walks(detect: Detect, start: int, drift: Callable[[float], np.ndarray]) -> Iterator[Snapshot]:
    """The map after each of three walks. `drift` gives the poses' error after so many walks."""
    object_map, follower, stamp = ObjectMap(), Follower(), 0.0
    for walk in range(3):
        steps = [(n, *detect(n)) for n in range(start + 2 * walk, FRAMES, STEP)]
        _, frame, found, pose = steps[-1]
        # Turned round, the camera sees a room that is as deep, and has no objects.
        away = motion(180, np.zeros(3), pose[:3, 3]) @ pose
        steps += [(FRAMES, frame, found[:0], away)] * LOOK_AWAY_FRAMES
        for number, frame, found, pose in steps:
            stamp += STEP / RATE
            pose = drift(walk + number / FRAMES) @ pose
            tracked = follower.merge(follower.observe(frame, stamp, CameraPose("map", pose)), found)
            object_map.update(View(tracked, frame.depth, CAMERA, stamp, "map", pose))
        yield object_map.snapshot()


def compare(label: str, once: Snapshot, thrice: Snapshot) -> None:
    first, last = (cuboids_of(snapshot.objects).centres for snapshot in (once, thrice))
    distances = np.linalg.norm(first[:, None] - last, axis=2)
    names = [[mapped.class_name for mapped in snapshot.objects] for snapshot in (once, thrice)]
    near = (distances <= NEAR_M) & np.equal.outer(*(np.array(n, object) for n in names))
    pairs = match(np.where(near, distances, np.inf), [*range(len(first))])
    ids = {mapped.id for mapped in once.objects} & {mapped.id for mapped in thrice.objects}
    print(
        f"{label}: {len(first)} objects after one walk, {len(last)} after three "
        f"({len(last) / len(first):.2f}x); of the first, {len(pairs) / len(first):.0%} have their "
        f"class and are within {100 * NEAR_M:.0f} cm, and {len(ids)} have kept their id"
    )


def report(detect: Detect, start: int, out: Path | None = None) -> None:
    once, _, thrice = walks(detect, start, lambda _: np.eye(4))
    compare("true poses", once, thrice)
    if out:
        save_picture(out / "once.png", draw_top_down(once))
        save_picture(out / "thrice.png", draw_top_down(thrice))
    pivot = detect(start)[2][:3, 3]
    # The whole error builds up evenly, or comes at once while the camera first looks away.
    for label, share in (("even", lambda walked: walked / 3), ("sudden", lambda w: float(w >= 1))):
        for heading, sign in ((0, 1), (90, -1), (180, 1), (270, -1)):
            shift = DRIFT_M * np.array([np.cos(a := np.radians(heading)), np.sin(a), 0])

            def drift(walked: float, shift=shift, sign=sign, share=share) -> np.ndarray:  # noqa: ANN001
                return motion(sign * DRIFT_DEGREES * share(walked), shift * share(walked), pivot)

            compare(f"{label} drift to {heading}", once, [*walks(detect, start, drift)][-1])


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("kitchen", type=Path)
    parser.add_argument("--model", default="cmac")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--start", type=int, default=1, help="the map was tuned on 0")
    parser.add_argument("--out", type=Path, help="a folder for pictures of the maps")
    options = parser.parse_args()
    detector = Detector.load(options.model, threads=options.threads)
    report(detecting(options.kitchen, detector), options.start, options.out)


if __name__ == "__main__":
    main()
