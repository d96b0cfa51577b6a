"""Masks on their way through a review."""

import json

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from rgbd_detector_ros import Detector
from rgbd_detector_ros.cli.main import app
from rgbd_detector_ros.frames.files import write_picture
from rgbd_detector_ros.rle import encode_rle, expand_runs
from rgbd_detector_training.data.dataset import Dataset
from rgbd_detector_training.data.segmentation import decode_mask
from rgbd_detector_training.labelling.store import LabelStore, Proposal

TRIANGLE = encode_rle(np.s_[25:55, 15:45], np.tri(30, dtype=bool), (160, 120))
SQUARE = encode_rle(np.s_[25:55, 15:45], np.ones((30, 30), bool), (160, 120))
POLYGON = [[12.345, 20, 50, 22, 30, 80]]


def label(path, *options):
    command = ["label", str(path), *map(str, options)]
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout


@pytest.fixture
def proposed(coco_file):
    coco = json.loads(coco_file.read_text())
    empty = {"images": coco["images"][:4], "annotations": [], "categories": []}
    coco_file.write_text(json.dumps(empty))
    store = LabelStore(coco_file)
    for frame in range(4):
        mug = Proposal("mug", np.array([10.0, 20, 50, 80]), 0.7, TRIANGLE)
        store.propose(frame, ["mug"], [mug], "a model")
    store.save()
    label(coco_file, "--no-propose", "--classes=mug,bowl")
    return coco_file


def for_cvat(path, name):
    coco = json.loads((path.parents[1] / "labelling" / name).read_text())
    return coco | {"categories": [{"id": 1, "name": "mug"}, {"id": 2, "name": "bowl"}]}


def as_cvat_exports_a_mask(box, rle):
    runs = rle | {"counts": expand_runs(rle["counts"])}
    box.update(segmentation=runs, iscrowd=1, bbox=[15, 25, 29, 29], attributes={"occluded": False})


def imported(path, coco, *options):
    (export := path.parents[2] / "export.json").write_text(json.dumps(coco))
    return label(path, "--no-propose", "--from", export, *options)


def stored_masks(path):
    return [box["segmentation"] for box in json.loads(path.read_text())["annotations"]]


def true_masks(path):
    return [sample.segmentations[0] for sample in Dataset.load(path, with_masks=True).samples]


def test_a_review_of_boxes_keeps_the_masks_of_those_that_did_not_move(proposed):
    coco = for_cvat(proposed, "cvat.json")
    assert not any(box["segmentation"] for box in coco["annotations"])
    coco["annotations"][1]["bbox"][0] += 5
    coco["annotations"][2]["category_id"] = 2
    imported(proposed, coco)
    assert stored_masks(proposed) == [TRIANGLE, [], TRIANGLE, TRIANGLE]
    assert not any(true_masks(proposed))  # nobody has seen them


def test_a_review_of_masks_accepts_them_or_takes_the_edited_ones(proposed):
    coco = for_cvat(proposed, "cvat_masks.json")
    assert [box["segmentation"] for box in coco["annotations"]] == [TRIANGLE] * 4
    for box, rle in zip(coco["annotations"], [TRIANGLE, SQUARE, TRIANGLE], strict=False):
        as_cvat_exports_a_mask(box, rle)
    coco["annotations"][2]["category_id"] = 2
    coco["annotations"][3]["segmentation"] = POLYGON
    assert "changes 3 frames and marks 4 as reviewed; it accepts 1" in imported(proposed, coco)
    assert true_masks(proposed) == [TRIANGLE, SQUARE, TRIANGLE, POLYGON]
    boxes = json.loads(proposed.read_text())["annotations"]
    assert (boxes[0]["bbox"], boxes[0]["proposed_by"]) == ([10, 20, 40, 60], "a model")
    assert not any(box["iscrowd"] for box in boxes)

    # Neither editor's round trip changes them.
    before = proposed.read_bytes()
    coco["annotations"][3]["segmentation"] = np.round(POLYGON, 2).tolist()
    imported(proposed, coco)
    boxes_only = json.loads((proposed.parents[1] / "labelling/cvat.json").read_text())
    imported(proposed, boxes_only)
    assert proposed.read_bytes() == before


def test_masks_can_be_accepted_after_their_boxes(proposed):
    imported(proposed, for_cvat(proposed, "cvat.json"))
    imported(proposed, for_cvat(proposed, "cvat_masks.json"), "--reviewed=all")
    assert true_masks(proposed) == [TRIANGLE] * 4


def test_a_box_that_is_moved_away_from_its_mask_loses_it(proposed):
    coco = for_cvat(proposed, "cvat_masks.json")
    coco["annotations"][1]["bbox"][0] += 30
    imported(proposed, coco)
    assert stored_masks(proposed) == [TRIANGLE, [], TRIANGLE, TRIANGLE]


def test_a_box_that_is_moved_in_the_file_loses_a_models_mask_but_not_a_persons(proposed):
    coco = json.loads(proposed.read_text())
    for box in coco["annotations"][:2]:
        box["bbox"][0] = 3
    coco["annotations"][1]["segmentation"] = SQUARE
    proposed.write_text(json.dumps(coco))
    assert true_masks(proposed) == [None, SQUARE, None, None]
    label(proposed, "--no-propose")
    assert stored_masks(proposed) == [[], SQUARE, TRIANGLE, TRIANGLE]


def test_the_sheet_shows_the_masks(proposed):
    sheet = cv2.imread(str(proposed.parents[1] / "labelling/sheet-001.jpg")).astype(int)
    inside, outside = sheet[90:104, 36:50].mean((0, 1)), sheet[54:68, 70:84].mean((0, 1))
    assert np.abs(inside - outside).max() > 20


def test_a_models_proposals_have_its_masks(tmp_path, sample):
    write_picture(tmp_path / "a.png", sample[0])
    coco = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [], "categories": []}
    (path := tmp_path / "train.json").write_text(json.dumps(coco))
    label(path, "--model=cmac-fast", "--device=cpu", "--classes=motorbike")
    found = Detector.load("cmac-fast", "cpu").detect(sample[0], classes=["motorbike"])
    assert found.masks.any()
    assert np.array_equal([*map(decode_mask, stored_masks(path))], found.masks)
