"""Score an OpenVINO export of YOLO's real weights with our evaluator.

    python benchmarks/yolo_accuracy.py EXPORT_FOLDER COCO.json [COCO.json ...]

The weights are under the AGPL, and are used for this comparison only. The settings are those of
Ultralytics' own validation: a grey letterbox, every class of a box, and NMS at an IoU of 0.7.
"""

import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import torch
import yaml
from torchvision.ops import batched_nms, box_convert
from tqdm import tqdm

from rgbd_detector_ros.inference.engines.openvino import ov
from rgbd_detector_ros.inference.nms import MAX_DETECTIONS
from rgbd_detector_ros.vocabulary import canonical_name
from rgbd_detector_training.data.dataset import Dataset
from rgbd_detector_training.evaluation.scores import LOWEST_SCORE, Evaluator

SIDE, GREY, NMS_IOU = 640, 114, 0.7


def detect(model: ov.CompiledModel, names: list[str], rgb: np.ndarray) -> SimpleNamespace:
    scale = SIDE / max(rgb.shape)
    resized = cv2.resize(rgb, None, fx=scale, fy=scale)
    height, width = resized.shape[:2]
    top, left = (SIDE - height) // 2, (SIDE - width) // 2
    canvas = np.full((SIDE, SIDE, 3), GREY, np.float32)
    canvas[top : top + height, left : left + width] = resized
    output = torch.from_numpy(model(canvas.transpose(2, 0, 1)[None] / 255)[0][0].T)
    rows, labels = torch.nonzero(output[:, 4:] > LOWEST_SCORE, as_tuple=True)
    boxes, scores = box_convert(output[rows, :4], "cxcywh", "xyxy"), output[rows, 4 + labels]
    kept = batched_nms(boxes, scores, labels, NMS_IOU)[:MAX_DETECTIONS]
    boxes = (boxes[kept].numpy() - (left, top) * 2).clip(0, (width, height) * 2) / scale
    found = [names[label] for label in labels[kept]]
    return SimpleNamespace(boxes=boxes, scores=scores[kept].numpy(), class_names=found)


def main(export: Path, *sets: Path) -> None:
    names = yaml.safe_load((export / "metadata.yaml").read_bytes())["names"].values()
    names = [canonical_name(name) for name in names]
    model = ov.Core().compile_model(next(export.glob("*.xml")), "CPU")
    for path in sets:
        dataset = Dataset.load(path)
        evaluator = Evaluator(dataset, names)
        for index, sample in enumerate(tqdm(dataset.samples, leave=False)):
            evaluator.add(index, detect(model, names, sample.frame().rgb))
        scores = evaluator.scores()
        print(f"{path}: AP50 {scores.ap50:.1f}, AP50:95 {scores.ap:.1f}")
        print("  " + ", ".join(f"{name} {ap:.1f}" for name, ap in scores.per_class.items()))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
