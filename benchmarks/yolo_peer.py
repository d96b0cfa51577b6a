"""The peer's side of versus_yolo.py: reads an image's path, and answers with predict's seconds."""

import sys
import time
from contextlib import redirect_stdout

import cv2
import torch

if __name__ == "__main__":
    answers = sys.stdout
    with redirect_stdout(sys.stderr):
        from ultralytics import YOLO

        model = YOLO(f"{sys.argv[1]}.yaml")  # random weights, which leave its NMS idle
        for line in sys.stdin:
            image = cv2.imread(line.strip())
            torch.set_num_threads(int(sys.argv[2]))  # its first predict sets a count of its own
            start = time.perf_counter()
            model.predict(image, device="cpu", verbose=False)
            print(time.perf_counter() - start, file=answers, flush=True)
