import json
from base64 import b64decode
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask
from pycocotools.cocoeval import COCOeval

from rgbd_detector_ros import Detections
from rgbd_detector_ros.cli.evaluate import print_scores
from rgbd_detector_ros.geometry.cuboids import Cuboids
from rgbd_detector_training.data.dataset import Dataset, Sample, load_evaluation_set
from rgbd_detector_training.evaluation.report import page
from rgbd_detector_training.evaluation.report.mistakes import Box
from rgbd_detector_training.evaluation.report.pictures import picture_uri
from rgbd_detector_training.evaluation.scores import Evaluator

SIZE, CLASSES = (160, 120), ("chair", "desk")
BOXES = np.array([[0, 10, 40, 50], [50, 10, 90, 50], [100, 10, 140, 50]], np.float32)
FULL, LEFT_HALF = np.ones((4, 4)), np.tile([1.0, 1, -1, -1], (4, 1))


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    path = tmp_path_factory.mktemp("images") / "room.png"
    cv2.imwrite(str(path), np.zeros((*SIZE[::-1], 3), np.uint8))
    return path


def detections(names, boxes, logits, scores=None):
    count = len(names)
    return Detections(
        np.reshape(boxes, (-1, 4)),
        np.linspace(0.9, 0.5, count) if scores is None else np.array(scores),
        names,
        np.full((count, 3), np.nan),
        Cuboids.unknown(count),
        None,
        None,
        box_masks=np.array(logits, np.float32),
        image_size=SIZE,
    )


def encoded(found):
    rles = coco_mask.encode(np.asfortranarray(found.masks.transpose(1, 2, 0), np.uint8))
    return [rle | {"counts": rle["counts"].decode()} for rle in rles]


def rectangle(left, top, right, bottom):
    return [[left, top, right, top, right, bottom, left, bottom]]


def chairs(image, *masks):
    count = len(masks)
    return Sample(
        image, None, None, BOXES[:count], np.zeros(count, int), np.zeros(count, bool), masks
    )


def evaluated(*frames):
    evaluator = Evaluator(Dataset(CLASSES, tuple(sample for sample, _ in frames)), CLASSES)
    for index, (_, found) in enumerate(frames):
        evaluator.add(index, found)
    return evaluator


@given(st.integers(0, 1000))
def test_mask_ap_is_pycocotools(image, seed):
    random, frames, true_rles, found_rles = np.random.default_rng(seed), [], [], []
    for _ in range(3):
        labels, shapes = random.integers(2, size=3), random.normal(1, 1, (3, 6, 6)) + 0.2
        rles = encoded(detections(["any"] * 3, BOXES, shapes))
        rows = random.integers(3, size=7)
        found = detections(
            random.choice(CLASSES, 7).tolist(),
            BOXES[rows] + random.normal(0, 3, (7, 4)),
            shapes[rows] + random.normal(0, 0.5, (7, 6, 6)),
            random.random(7),
        )
        frames.append((Sample(image, None, None, BOXES, labels, np.arange(3) > 1, rles), found))
        true_rles += rles
        order = np.lexsort((-found.scores, found.class_names))
        found_rles += [encoded(found)[row] for row in order]
    evaluator = evaluated(*frames)
    files = evaluator.as_coco()
    for coco, rles in zip(files, (true_rles, found_rles), strict=True):
        for entry in coco.imgs.values():
            entry["width"], entry["height"] = SIZE
        for entry, rle in zip(coco.anns.values(), rles, strict=True):
            entry["segmentation"] = rle
    reference = COCOeval(*files, "segm")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    scores = evaluator.scores()
    assert (scores.mask_ap, scores.mask_ap50) == pytest.approx(100 * reference.stats[:2], abs=1e-6)


def test_the_mean_iou_is_over_the_objects_that_are_found_at_the_default_threshold(image):
    sample = chairs(image, *(rectangle(*box) for box in BOXES.tolist()))
    found = detections(["chair"] * 3, BOXES[::-1], [-FULL, LEFT_HALF, FULL], [0.01, 0.9, 0.8])
    scores = evaluated((sample, found)).scores()
    assert (scores.ap50, scores.mask_iou) == pytest.approx((100, 0.75))
    assert scores.masks_per_class == {"chair": 3}


def test_a_box_without_a_mask_counts_neither_way(image):
    mixed, bare = chairs(image, rectangle(*BOXES[0]), [], None), chairs(image, [])
    loose = BOXES[1] - (0, 0, 15, 0)
    scores = evaluated(
        (mixed, detections(["chair"] * 2, [loose, BOXES[0]], [LEFT_HALF, FULL])),
        (bare, detections(["chair"], BOXES[2], [FULL])),
    ).scores()
    assert (scores.mask_ap50, scores.mask_ap, scores.mask_iou) == pytest.approx((100, 100, 1))
    assert (scores.masks_per_class, scores.boxes_per_class) == ({"chair": 1}, {"chair": 4})

    twice = detections(["chair"] * 3, BOXES[[1, 1, 0]], [FULL] * 3)
    assert evaluated((mixed, twice)).scores().mask_ap50 == pytest.approx(50)


def test_masks_change_no_box_score_and_are_shown_only_where_there_are_any(image, capsys):
    sample = replace(chairs(image, rectangle(*BOXES[0]), []), labels=np.arange(2))
    found = detections([*CLASSES], BOXES[:2], [LEFT_HALF] * 2)
    with_masks = evaluated((sample, found))
    without = evaluated((replace(sample, segmentations=()), found))
    ours, theirs = (json.loads(json.dumps(e.scores().as_json())) for e in (with_masks, without))
    assert {key for key in ours if ours[key] != theirs[key]} == {k for k in ours if "mask" in k}
    assert (theirs["mask_ap50"], theirs["mask_iou"], theirs["masks_per_class"]) == (None, None, {})

    print_scores(with_masks.scores())
    printed = " ".join(capsys.readouterr().out.split())
    assert "chair 100.0 100.0 1 100.0 10.0 1 desk 100.0 100.0 1 - - - mean" in printed
    assert printed.endswith("mask IoU 0.50")
    assert "<b>10.0</b>mask AP50:95" in page.render(with_masks, "val.json", "cmac")
    print_scores(without.scores())
    assert "mask" not in capsys.readouterr().out + page.render(without, "val.json", "cmac")


def test_the_reports_picture_shows_the_mask_of_the_missed_object_alone(image):
    sample = chairs(image, *(rectangle(*box) for box in BOXES.tolist()))
    jpeg = b64decode(picture_uri(sample, Box("chair", BOXES[1]), None).partition(",")[2])
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert (picture[100, [55, 190, 330]] > 20).tolist() == [False, True, False]


def test_a_set_is_loaded_with_its_masks_and_a_damaged_one_costs_only_a_warning(coco_file, caplog):
    coco = json.loads(coco_file.read_text())
    first, second = coco["annotations"][:2]
    left, top, *_ = first["bbox"]
    first["segmentation"] = rectangle(left, top, left + 48, top + 48)
    second["segmentation"] = {"size": [7, 7], "counts": [0, 49]}
    coco_file.write_text(json.dumps(coco))
    dataset = load_evaluation_set(coco_file)
    scores = Evaluator(dataset, dataset.classes).scores()
    assert (sum(scores.masks_per_class.values()), scores.mask_ap50) == (1, 0)
    assert "00.png: a mask is 7x7 but its image is 160x120" in caplog.text
