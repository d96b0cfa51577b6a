"""The peer's side of versus_yolo.py: reads "MODEL FORM THREADS", and answers with seconds."""

import os
import sys
import time
from collections.abc import Callable
from functools import cache

import cv2
import torch

sys.modules["openvino_telemetry"] = None


@cache
def load(name: str, form: str, size: tuple[int, ...]) -> Callable:
    from ultralytics import YOLO

    model = YOLO(f"{name}.yaml")  # random weights, which leave its NMS idle
    if form == "predict":
        return model
    return YOLO(model.export(format="openvino", imgsz=size), task="detect")


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        name, form, threads = line.split()
        image = cv2.imread("frame.bmp")
        # The canvas that `predict` chooses, so that the export is not padded to a square.
        size = tuple(-(-side * 640 // max(image.shape) // 32) * 32 for side in image.shape[:2])
        model = load(name, form, size)
        torch.set_num_threads(int(threads))  # its first predict sets a count of its own
        start = time.perf_counter()
        model.predict(image, imgsz=size, device="cpu", verbose=False)
        print(time.perf_counter() - start, file=answers, flush=True)
