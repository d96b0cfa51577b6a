import json
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbd_detector_ros import InputError
from rgbd_detector_ros.geometry.patches import INSIDE, sample_patches
from rgbd_detector_training.data.dataset import Dataset, Sample, load_training_set
from rgbd_detector_training.data.image_files import FilesByName
from rgbd_detector_training.data.validation import split
from rgbd_detector_training.data.views import Crop, numbered_view


def test_classes_boxes_and_depth_are_read(coco_file):
    coco_file.write_text("\ufeff" + coco_file.read_text(), encoding="utf-8")
    dataset = load_training_set(coco_file.parents[1])
    assert dataset.classes == ("red_disc", "square")
    sample = dataset.samples[0]
    assert np.all(sample.boxes[:, 2:] - sample.boxes[:, :2] == 48)
    assert np.unique(sample.frame().depth).tolist() == [1.5, 3]


@pytest.mark.parametrize(
    ("section", "change", "cause"),
    [
        ("annotations", {"bbox": [1, 1, 0, 5]}, r"annotations\.1: .*no size"),
        ("annotations", {"bbox": [1, 1]}, r"annotations\.1\.bbox"),
        ("annotations", {"category_id": 99}, "no category has id 99"),
        ("annotations", {"image_id": 99}, "no image has id 99"),
        ("images", {"file_name": "gone.png"}, r"gone\.png is missing"),
        ("annotations", {"bbox": [200, 1, 5, 5]}, "outside its image"),
        ("images", {"width": 640, "height": 640}, "labelled at 640x640 but is 160x120"),
        ("images", {"file_name": "gone/00.png"}, "both lead to"),
        ("images", {"id": 0}, "same id"),
        ("annotations", {"bbox": [0.1, 0.2, 0.3, 0.4]}, "in fractions of the image, not in pixels"),
        ("annotations", {"bbox": [0, 0, 1, 0.5]}, "in fractions of the image"),
        ("annotations", {"attributes": {"rotation": "left"}}, "rotation must be a number"),
        ("annotations", {"bbox": None, "segmentation": [[1, {}]]}, r"annotations\.1"),
    ],
)
def test_a_bad_entry_is_named(coco_file, section, change, cause):
    coco = json.loads(coco_file.read_text())
    coco[section][1].update(change)
    coco_file.write_text(json.dumps(coco))
    with pytest.raises(InputError, match=cause):
        Dataset.load(coco_file)


def _sequence_of(labels):
    one = np.zeros((1, 4)), np.zeros(1, bool)
    samples = [
        Sample(f"{index:04}.jpg", None, None, one[0], np.array([label]), one[1])
        for index, label in enumerate(labels)
    ]
    return Dataset(tuple("abc"), tuple(samples))


@pytest.mark.parametrize(
    ("count", "share"), [(795, 0.15), (90, 0.15), (12, 0.25), (4, 0.5), (1, 0.15), (20, 0)]
)
def test_validation_takes_blocks_of_consecutive_frames(count, share):
    training, validation = split(_sequence_of([0] * count), share)
    assert sorted([*training, *validation]) == list(range(count))
    assert len(validation) == round(share * count)
    assert np.count_nonzero(np.diff(validation) > 1) < min(10, max(1, len(validation) // 6))


@pytest.mark.parametrize("start", range(0, 57, 4))
def test_a_class_that_was_filmed_once_is_still_trained_on(start):
    labels = np.zeros(60, int)
    labels[start : start + 4] = 1
    training, validation = split(_sequence_of(labels), 0.15)
    assert labels[training].sum() >= 2
    assert len(validation) == 9


def _from_cvat(coco):
    for image in coco["images"]:
        image["file_name"] = "C:\\frames\\" + image["file_name"]
    for box in coco["annotations"]:
        mask = {"iscrowd": 1, "segmentation": {"counts": [1, 2]}}
        box.update(mask, attributes={"occluded": False, "rotation": 90.0})


def _from_label_studio(coco):
    forms = ("../../media/upload/1/98b7f126-{}", "images/15aa5afe__{}", "/data/local-files/?d={}")
    for image in coco["images"]:
        name = forms[image["id"] % 3].format(image["file_name"])
        image.update(file_name=name, width=None, height=None)


def _from_roboflow(coco):
    coco["categories"].insert(0, {"id": 0, "name": "shapes", "supercategory": "none"})
    for image in coco["images"]:
        image["file_name"] = image["file_name"].replace(".png", "_png.rf.hZxgta7G4n8alrNt0cnu.jpg")


@pytest.mark.parametrize("export", [_from_cvat, _from_label_studio, _from_roboflow])
def test_a_labelling_tools_export_reads_as_the_clean_file(coco_file, export):
    root, coco = coco_file.parents[1], json.loads(coco_file.read_text())
    (root / "depth").mkdir()
    for image in coco["images"]:
        (root / image.pop("depth_file_name")).rename(root / "depth" / image["file_name"])
    del coco["annotations"][:2]
    coco_file.write_text(json.dumps(coco))
    clean = Dataset.load(coco_file)
    assert clean.samples[0].depth == root / "depth/00.png"

    export(coco)
    coco_file.unlink()
    (root / "result.json").write_text(json.dumps(coco))
    exported = load_training_set(root)
    assert exported.classes == clean.classes
    for ours, theirs in zip(clean.samples, exported.samples, strict=True):
        assert (ours.rgb, ours.depth, ours.camera) == (theirs.rgb, theirs.depth, theirs.camera)
        for column in ("boxes", "labels", "crowd"):
            assert getattr(theirs, column) == pytest.approx(getattr(ours, column), abs=1e-4)


def test_a_box_past_the_edge_is_clipped_and_a_rotated_one_is_bounded(coco_file):
    coco = json.loads(coco_file.read_text())
    coco["annotations"][0]["bbox"] = [-10, 100, 50, 50]
    coco["annotations"][1].update(bbox=[40, 50, 60, 20], attributes={"rotation": 270})
    coco_file.write_text(json.dumps(coco))
    boxes = Dataset.load(coco_file).samples[0].boxes
    assert boxes == pytest.approx(np.array([[0, 100, 40, 120], [60, 30, 80, 90]]))


@given(st.text("abü 0_-.%(", min_size=1, max_size=12).filter(lambda stem: stem.strip(". ")))
def test_an_image_is_found_under_any_name_that_a_tool_gives_it(stem):
    path = Path("set/rgb", f"{stem}.png")
    files = FilesByName([path, Path("set/rgb/other.png")])
    uploaded = quote(f"1cb93a09-{stem.replace(' ', '_')}.png")
    for name in (f"{stem}.png", f"a\\b\\{stem}.jpg", uploaded, f"{stem}_png.rf.0a1b.jpg"):
        assert files.find(name) == path


def test_images_of_one_name_are_told_apart_by_their_folders():
    files = FilesByName([Path("rgb/hall/1.png"), Path("rgb/lab/1.png")])
    assert files.find("../../x/rgb/lab/1.png") == Path("rgb/lab/1.png")
    with pytest.raises(InputError, match="its own name"):
        files.find("1.png")


def test_views_keep_boxes_depth_and_intrinsics_together(coco_file):
    def locate(boxes, frame):
        return np.median(sample_patches(boxes, frame).points[INSIDE], (2, 3))

    sample = Dataset.load(coco_file).samples[0]
    frame = sample.frame()
    expected = locate(sample.boxes, frame)

    def positions(seen, crop):
        boxes, recognisable = crop.of_boxes(sample.boxes)
        return locate(boxes[recognisable], seen)

    mirrored = positions(*numbered_view(frame, 1, None))
    assert mirrored == pytest.approx(expected * (-1, 1, 1), abs=0.02)
    for sign in (1, -1):
        crop = Crop(-20, -7, 200, 140, mirrored=sign < 0)
        moved = positions(crop.of_frame(frame), crop)
        assert moved == pytest.approx(expected * (sign, 1, 1), abs=0.02)
    for seed in range(20):
        view = numbered_view(frame, 1 + seed, np.random.default_rng(seed))
        assert positions(*view)[:, 2] == pytest.approx(1.5)


def test_a_box_without_a_mask_is_refused_where_masks_are_needed(coco_file):
    with pytest.raises(InputError, match="has no mask"):
        Dataset.load(coco_file, with_masks=True).samples[0].masks()
