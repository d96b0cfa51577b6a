"""Unknown objects on the table tops of COTS, with every class turned off.

python benchmarks/unknown.py DATA [--split dev] [--model MODEL] [--pictures FOLDER]

DATA holds cots/. It has no intrinsics; a ruler in its images fits a focal length near 900 pixels.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from pycocotools import mask as rle

from rgbd_detector_ros import Camera, Detector
from rgbd_detector_ros.defaults import MODEL
from rgbd_detector_ros.drawing.overlay import draw_overlay
from rgbd_detector_ros.frames.files import read_frame, write_picture
from rgbd_detector_ros.inference.unknown import add_unknown_objects

CAMERA = Camera(1280, 720, 900.0, 900.0, 639.5, 359.5)
MATCH_IOU = 0.5


def share_inside(points: np.ndarray, mask: np.ndarray) -> float:
    pixels = points[:, :2] / points[:, 2:] * (CAMERA.fx, CAMERA.fy) + (CAMERA.cx, CAMERA.cy)
    columns, rows = pixels.round().astype(int).T
    return float(mask[rows, columns].mean()) if len(points) else 0.0


def main(data: Path, split: str, model: str, pictures: Path | None) -> None:
    root, detector = data / "cots", Detector.load(model, threads=1)
    coco = json.loads((root / f"annotations/{split}.json").read_bytes())
    shares, reported, seconds = [], 0, 0.0
    for image in coco["images"]:
        frame = read_frame(root / image["file_name"], root / image["depth_file_name"], CAMERA)
        prepared = detector.preprocess(frame)
        outputs = detector.infer(prepared)
        nothing = detector.postprocess(prepared, outputs, 1)[:0]
        start = time.process_time()
        found = add_unknown_objects(detector, prepared, outputs, nothing)
        seconds += time.process_time() - start
        reported += len(found)
        labels = [label for label in coco["annotations"] if label["image_id"] == image["id"]]
        unmatched = [rle.decode(label["segmentation"]) > 0 for label in labels]
        for index, mask in enumerate(found.masks):
            overlaps = [(mask & true).sum() / (mask | true).sum() for true in unmatched]
            if max(overlaps, default=0) >= MATCH_IOU:
                shares.append(share_inside(found.points(index), unmatched.pop(np.argmax(overlaps))))
        if pictures:
            name = Path(image["file_name"]).name
            write_picture(pictures / name, draw_overlay(frame.rgb, found))
    frames, objects = len(coco["images"]), len(coco["annotations"])
    print(f"{model}, {detector.engine.name}, cots {split}: {frames} frames")
    print(f"found: {len(shares)} of {objects}, {len(shares) / objects:.1%}")
    print(f"false objects a frame: {(reported - len(shares)) / frames:.2f}")
    print(f"a found object's points in its true mask: {np.mean(shares):.1%} on average")
    print(f"CPU time a frame: {1000 * seconds / frames:.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test", choices=("dev", "test"))
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--pictures", type=Path)
    main(**vars(parser.parse_args()))
