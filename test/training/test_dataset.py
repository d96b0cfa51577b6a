import json

import numpy as np
import pytest

from rgbd_detector_ros import InputError
from rgbd_detector_ros.geometry.patches import INSIDE, sample_patches
from rgbd_detector_training.dataset import Dataset, Sample, load_training_set
from rgbd_detector_training.views import Window, numbered_view


def test_classes_boxes_and_depth_are_read(coco_file):
    coco_file.write_text("\ufeff" + coco_file.read_text(), encoding="utf-8")
    dataset = load_training_set(coco_file.parents[1])
    assert dataset.classes == ("red_disc", "square")
    sample = dataset.samples[0]
    assert np.all(sample.boxes[:, 2:] - sample.boxes[:, :2] == 48)
    assert np.unique(sample.frame().depth).tolist() == [1.5, 3]


def test_depth_is_found_by_stem_when_an_export_dropped_its_name(coco_file):
    root, coco = coco_file.parents[1], json.loads(coco_file.read_text())
    (root / "depth").mkdir()
    (root / coco["images"][0].pop("depth_file_name")).rename(root / "depth/00.png")
    coco_file.write_text(json.dumps(coco))
    assert Dataset.load(coco_file).samples[0].depth == root / "depth/00.png"


@pytest.mark.parametrize(
    ("section", "change", "cause"),
    [
        ("annotations", {"bbox": [1, 1, 0, 5]}, r"annotations\.1: .*no size"),
        ("annotations", {"bbox": [1, 1]}, r"annotations\.1\.bbox"),
        ("annotations", {"category_id": 99}, "no category has id 99"),
        ("annotations", {"image_id": 99}, "no image has id 99"),
        ("images", {"file_name": "gone.png"}, r"gone\.png is missing"),
        ("images", {"id": 0}, "same id"),
    ],
)
def test_a_bad_entry_is_named(coco_file, section, change, cause):
    coco = json.loads(coco_file.read_text())
    coco[section][1].update(change)
    coco_file.write_text(json.dumps(coco))
    with pytest.raises(InputError, match=cause):
        Dataset.load(coco_file)


@pytest.mark.parametrize(
    ("count", "share"), [(795, 0.15), (12, 0.25), (3, 0.5), (1, 0.15), (20, 0)]
)
def test_validation_is_cut_in_runs_of_neighbours(count, share):
    samples = tuple(Sample(f"{index:04}.jpg", *[None] * 5) for index in range(count))
    training, validation = Dataset(("a",), samples).split(share)
    assert sorted([*training, *validation]) == list(range(count))
    assert len(validation) == round(share * count)
    assert np.count_nonzero(np.diff(validation) > 1) < 10


def test_views_keep_boxes_depth_and_intrinsics_together(coco_file):
    def locate(boxes, frame):
        return np.median(sample_patches(boxes, frame).points[INSIDE], (1, 2))

    sample = Dataset.load(coco_file).samples[0]
    frame = sample.frame()
    expected = locate(sample.boxes, frame)

    def positions(seen, window):
        boxes, recognisable = window.of_boxes(sample.boxes)
        return locate(boxes[recognisable], seen)

    mirrored = positions(*numbered_view(frame, 1, None))
    assert mirrored == pytest.approx(expected * (-1, 1, 1), abs=0.02)
    for sign in (1, -1):
        window = Window(-20, -7, 200, 140, mirrored=sign < 0)
        moved = positions(window.of_frame(frame), window)
        assert moved == pytest.approx(expected * (sign, 1, 1), abs=0.02)
    for seed in range(20):
        view = numbered_view(frame, 1 + seed, np.random.default_rng(seed))
        assert positions(*view)[:, 2] == pytest.approx(1.5)


def test_a_box_without_a_mask_cannot_train_the_silhouette(coco_file):
    with pytest.raises(InputError, match="has no mask"):
        Dataset.load(coco_file).samples[0].masks()
