"""Follows the commands in docs/tutorial.md, with the fast model where its boxes are good enough."""

import json
import re
import shlex
import zipfile
from pathlib import Path

import cv2
import numpy as np
from pycocotools import mask
from rclpy.time import Time
from typer.testing import CliRunner

from rgbd_detector_ros.cli.main import app
from rgbd_detector_ros.messages.vision import read_detections
from rgbd_detector_ros.testing import recordings
from rgbd_detector_ros.testing.fake_camera import camera_messages, start_node

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
FRAMES, UNSEEN = 14, range(95, 102)
# The fast model needs the tutorial's upper figure of ten drawn frames to place every box well.
EXPORTS = {"export.zip": [n for n in range(FRAMES) if n % 4 != 1], "reviewed.zip": range(FRAMES)}
FAST = ["--model=cmac-fast"]
QUICKER = {"detect": FAST, "label": FAST, "train": ["--set=detection.steps=200"]}


def _scene(sample, number):
    """A frame of the panned sample garage with a yellow drill in it, and the drill's box."""
    rgb, depth = (np.roll(image[::2, ::2], 23 * number, 1) for image in sample[:2])
    left, top = np.random.default_rng(number).integers((10, 10), (280, 160)).tolist()
    outline = np.array([(0, 0), (80, 8), (80, 24), (36, 32), (40, 76), (6, 76), (14, 32), (0, 28)])
    cv2.fillPoly(rgb, [outline + np.array([left, top])], (250, 210, 20))
    cv2.fillPoly(depth, [outline + np.array([left, top])], 1.2)
    return (rgb, depth, sample[2].resized(*rgb.shape[1::-1])), [left, top, 80, 76]


def _best_iou(boxes, truth):
    """Boxes are COCO's left, top, width and height."""
    return float(mask.iou(boxes, [truth], [0]).max()) if boxes else 0


def _export_from_cvat(sample, name, frames):
    """Draw the drill in these frames, unless a proposal fits it, and delete the other proposals."""
    coco = json.loads(Path("drills/labelling/cvat.json").read_text())
    (label,) = json.loads(Path("drills/labelling/cvat_labels.json").read_text())
    assert len(coco["images"]) == FRAMES
    boxes = []
    for number in frames:
        image_id, truth = coco["images"][number]["id"], _scene(sample, number)[1]
        given = [box["bbox"] for box in coco["annotations"] if box["image_id"] == image_id]
        if name == "reviewed.zip":  # the word need not find a yellow polygon
            assert _best_iou(given, truth) > 0.5, f"no drill was proposed in frame {number}"
        bbox = next((box for box in given if _best_iou([box], truth) > 0.85), truth)
        boxes.append({"image_id": image_id, "category_id": 1, "bbox": bbox})
    coco |= {"categories": [{"id": 1, "name": label["name"]}], "annotations": boxes}
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("annotations/instances_default.json", json.dumps(coco))


def _detections_of(camera, frame):
    """What the node publishes for this frame. Answers to earlier frames have earlier stamps."""
    start = camera.node.get_clock().now().nanoseconds

    def answers():
        return [
            message
            for message in camera.heard["detections"]
            if Time.from_msg(message.header.stamp).nanoseconds > start
        ]

    camera.play(camera_messages(*frame), answers, rate=4)
    return read_detections(answers()[0])


def test_the_tutorial_ends_with_the_node_publishing_the_new_class(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = (recordings.recorded_frame(*_scene(sample, n)[0], 100 + n) for n in range(FRAMES))
    recordings.write_bag(Path("drill_bag"), (message for frame in frames for message in frame))
    Path("test_drills").symlink_to("drills")

    for line in re.findall(r"^    rgbd-detector (.*)", TUTORIAL, re.MULTILINE):
        words = shlex.split(line)
        if words[0] == "teach":  # the motorbike stands in, since a flat polygon gets no proposal
            words[words.index("--box") + 1] = "55,40,345,227"
        for name in EXPORTS.keys() & words:
            _export_from_cvat(sample, name, EXPORTS[name])
        command = [*words, *QUICKER.get(words[0], [])]
        assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    assert Path("drill.safetensors").is_file()
    report = Path("report/index.html").read_text()
    assert f"Frames used: {FRAMES}. Reviewed boxes: {FRAMES}." in report
    assert "<b>100.0</b>AP50<" in report

    (model,) = re.findall(r"model:=\$PWD/(run/\S+)", TUTORIAL)
    overlaps, classes = {}, set()
    with start_node({"model": str(tmp_path / model), "device": "cpu"}) as camera:
        camera.wait_for_node(120)
        for number in UNSEEN:
            frame, truth = _scene(sample, number)
            found = _detections_of(camera, frame)
            classes |= {detection["class"] for detection in found}
            drills = [detection["box"] for detection in found if detection["class"] == "drill"]
            boxes = [[x1, y1, x2 - x1, y2 - y1] for x1, y1, x2, y2 in drills]
            overlaps[number] = [_best_iou([box], truth) for box in boxes]
    assert "motorbike" in classes
    assert all(len(ious) == 1 and ious[0] > 0.7 for ious in overlaps.values()), overlaps
