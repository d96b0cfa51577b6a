"""Selection and whole runs, with stand-ins for the two large models."""

import json

import cv2
import numpy as np
import pytest
import torch

pytest.importorskip("transformers")

from typer.testing import CliRunner

from rgbd_detector_ros.cli.main import app
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.inference.owlvit.regions import Regions
from rgbd_detector_ros.vocabulary import all_names, phrase
from rgbd_detector_training.teachers.labels import TeacherLabels
from rgbd_detector_training.teachers.owlvit import OwlVit
from rgbd_detector_training.teachers.run import run_teachers
from rgbd_detector_training.teachers.sam import Sam
from rgbd_detector_training.teachers.selection import Selector, read_calibration
from rgbd_detector_training.teachers.sources import GivenBox, SourceImage, find_sources

CUP, SOFA = (10, 10, 30, 30), (40, 20, 90, 80)


def write_image(path, shade=0, size=100):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.full((size, size, 3), shade, np.uint8))
    return path


def write_set(root, *images):
    """Each image is a list of (label, more of its annotation), all with SOFA's box."""
    labels = sorted({label for boxes in images for label, _ in boxes})
    coco = {"images": [], "annotations": []}
    coco["categories"] = [{"id": number, "name": label} for number, label in enumerate(labels, 1)]
    for number, boxes in enumerate(images):
        write_image(root / f"{number}.png", number)
        coco["images"].append({"id": number, "file_name": f"{number}.png"})
        for label, more in boxes:
            ids = {"image_id": number, "category_id": labels.index(label) + 1}
            coco["annotations"].append({**ids, "bbox": [40, 20, 50, 60], **more})
    (root / "train.json").write_text(json.dumps(coco))
    return root


@pytest.fixture
def select(tmp_path):
    """The names and boxes chosen from regions, each a box with its raw score by name."""

    def run(regions, classes=None, **labelled):
        selector = Selector(classes or all_names())
        logits = torch.full((len(regions), len(selector.phrases)), -20.0)
        for row, (_, scores) in zip(logits, regions, strict=True):
            for name, score in scores.items():
                row[selector.phrases.index(phrase(name))] = torch.tensor(score).logit()
        boxes = torch.tensor([box for box, _ in regions]) / 100
        image = SourceImage("a.png", write_image(tmp_path / "a.png"), **labelled)
        return [(name, box) for name, _, box in selector.select(boxes, logits, image)]

    return run


def test_one_thing_gets_one_box(select):
    nearly, part = (41, 20, 90, 78), (42, 22, 60, 40)
    regions = [(SOFA, {"sofa": 0.99, "bed": 0.6}), (nearly, {"bench": 0.7}), (part, {"sofa": 0.7})]
    assert select(regions) == [("sofa", SOFA)]


def test_another_thing_on_top_of_it_keeps_its_box(select):
    on_top = (42, 22, 60, 40)
    regions = [(on_top, {"cat": 0.7}), (SOFA, {"sofa": 0.99})]
    assert select(regions) == [("sofa", SOFA), ("cat", on_top)]


def test_peoples_labels_win(select):
    regions = [
        (SOFA, {"bed": 0.9}),
        (CUP, {"cup": 0.9, "vase": 0.5}),
        ((0, 50, 9, 99), {"dog": 0.9}),
    ]
    given = (GivenBox(("sofa",), SOFA, needs_mask=True),)
    found = select(regions, given=given, labelled_classes=("cup", "sofa"))
    assert found == [("dog", (0, 50, 9, 99))]


def test_distractors_weak_boxes_and_boxes_outside_the_image_give_nothing(select):
    outside = (100, 0, 120, 50)
    regions = [(SOFA, {"wall": 0.9, "door": 0.3}), (CUP, {"cup": 0.01}), (outside, {"cat": 0.9})]
    assert select(regions) == []


def test_a_users_word_beats_the_vocabulary_but_a_wanted_name_does_not(select):
    regions = [(CUP, {"cup": 0.9, "red_mug": 0.5}), (SOFA, {"sofa": 0.9, "bed": 0.4})]
    assert select(regions, ["red_mug", "bed"]) == [("red_mug", CUP)]


def test_the_calibration_uses_the_vocabularys_names():
    table = read_calibration()
    assert set(table["thresholds"]) <= set(all_names())
    assert not set(table["distractors"]) & set(all_names())


def test_rooms_come_first_and_a_dining_table_is_not_every_table(tmp_path):
    root = write_set(
        tmp_path, [("airplane", {})], [("couch", {})], [("dining table", {}), ("tv", {})]
    )
    images = find_sources(root)
    assert [image.file_name for image in images] == ["2.png", "1.png", "0.png"]
    assert images[0].labelled_classes == ("aeroplane", "sofa", "television")


def test_a_models_proposal_is_not_peoples_label(tmp_path):
    proposal = {"proposed": [1, 40, 20, 50, 60]}
    (image,) = find_sources(write_set(tmp_path, [("couch", proposal)]))
    assert (image.given, image.labelled_classes) == ((), ())


class FakeModels:
    """Sees a cup and a sofa in every image, and fills each box."""

    def __init__(self):
        self.searched, self.outlined, self.stop_after = 0, 0, None

    def embed_text(self, phrases):
        return torch.tensor([[phrase == "cup", phrase == "sofa"] for phrase in phrases]).float()

    def regions(self, rgb):
        if self.searched == self.stop_after:
            raise KeyboardInterrupt
        self.searched += 1
        shifts, scales = np.full((2, 1), -0.5, np.float32), np.full((2, 1), 20, np.float32)
        return Regions(np.float32([CUP, SOFA]) / 100, np.eye(2, dtype=np.int8), shifts, scales)

    def masks(self, rgb, boxes):
        self.outlined += 1
        return map(filled, boxes)


def filled(box):
    mask = np.zeros((100, 100), bool)
    mask[box[1] : box[3], box[0] : box[2]] = True
    return mask


@pytest.fixture
def models(monkeypatch, tmp_path):
    fake = FakeModels()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for teacher in (OwlVit, Sam):
        monkeypatch.setattr(teacher, "published", lambda int8: fake)
    return fake


@pytest.fixture
def folder(tmp_path):
    for number in range(3):
        write_image(tmp_path / f"photos/{number}.png", number)
    return tmp_path / "photos"


def test_the_command_labels_a_folder(models, folder, tmp_path):
    out = tmp_path / "new/labels.json.xz"
    arguments = ["teachers", str(folder), "--out", str(out), "--masks", "1", "--classes", "Couch"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert "3 images, with 3 model-labelled boxes and 1 masks" in result.output
    images = TeacherLabels.load(out).images
    assert images["0.png"].objects == (("sofa", 1.0, SOFA),)
    np.testing.assert_array_equal(images["0.png"].mask(SOFA), filled(SOFA))
    assert images["1.png"].mask(SOFA) is None


def test_only_peoples_boxes_without_a_mask_get_one(models, tmp_path):
    polygon = {"segmentation": [[40, 20, 90, 20, 90, 80]]}
    root = write_set(
        tmp_path / "set", *([("couch", more)] for more in ({}, polygon, {"iscrowd": 1}))
    )
    labels = run_teachers(root, tmp_path / "labels.json.xz")
    outlined = [[box for box, _ in image.outlines] for image in labels.images.values()]
    assert outlined == [[SOFA, CUP], [CUP], [CUP]]
    assert labels.searched_classes("0.png") == set(all_names()) - {"sofa"}


def test_a_stopped_or_killed_run_resumes(models, folder, tmp_path):
    out, models.stop_after = tmp_path / "labels.json.xz", 2
    with pytest.raises(KeyboardInterrupt):
        run_teachers(folder, out)
    assert list(TeacherLabels.load(out).images) == ["0.png", "1.png"]
    out.unlink()  # a killed run saves nothing
    models.stop_after = None
    assert len(run_teachers(folder, out).images) == 3
    assert (models.searched, models.outlined) == (3, 3)


def test_a_file_is_extended_without_its_cache(models, folder, tmp_path, monkeypatch):
    run_teachers(folder, out := tmp_path / "labels.json.xz", limit=2, masks=1)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
    assert all(image.outlines for image in run_teachers(folder, out).images.values())
    assert (models.searched, models.outlined) == (3, 3)


def test_a_changed_image_is_labelled_again(models, folder, tmp_path):
    run_teachers(folder, out := tmp_path / "labels.json.xz", masks=0)
    write_image(folder / "1.png", size=200)
    images = run_teachers(folder, out, masks=0).images
    assert images["1.png"].objects[0] == ("cup", 1.0, (20, 20, 60, 60))
    assert models.searched == 4


def test_a_file_for_other_classes_or_of_another_kind_is_left_alone(models, folder, tmp_path):
    run_teachers(folder, out := tmp_path / "labels.json.xz", ["cup"])
    for path, message in ((out, "other classes"), (folder / "0.png", "does not hold")):
        before = path.read_bytes()
        with pytest.raises(InputError, match=message):
            run_teachers(folder, path, ["sofa"])
        assert path.read_bytes() == before
