"""Prompts. Routing runs on made-up class lists, so that it holds for any shipped weights."""

import itertools
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from rgbd_detector_ros import Detector, Follower, Frame, InputError
from rgbd_detector_ros.cli.main import app
from rgbd_detector_ros.drawing.attention import draw_attention
from rgbd_detector_ros.frames.files import write_picture
from rgbd_detector_ros.inference.owlvit import published
from rgbd_detector_ros.inference.prompts import MAX_PROMPTS, Router, parse_prompts
from rgbd_detector_ros.inference.weights import Description
from rgbd_detector_ros.networks.architecture import Architecture

CLASSES = ("box", "cup", "monitor", "remote", "sofa", "table", "television", "My Drill")
ROUTER = Router(
    Description(architecture=Architecture(), classes=CLASSES, off_by_default=("remote",))
)
WHEELS = [[119, 235, 286, 402], [513, 290, 684, 451]]


def route(words, way="auto"):
    """The model's classes by prompt, and the phrases that OWL-ViT is asked."""
    phrases = []
    return ROUTER.prompt_set(words, way, phrases.extend).by_model, phrases


@pytest.mark.parametrize(
    ("words", "by_model", "phrases"),
    [
        ("Settee, my drill", {"settee": ("sofa",), "my_drill": ("My Drill",)}, []),
        ("a mug,boxes", {"a_mug": ("cup",), "boxes": ("box",)}, []),
        ("tvmonitor", {"tvmonitor": ("television", "monitor")}, []),
        ("couch,sofa,sofas", {"couch": ("sofa",)}, []),
        ("the red mug,drill,remote", {}, ["red mug", "power drill", "remote control"]),
        ("table,coffee table", {"table": ("table",)}, ["coffee table"]),
    ],
)
def test_each_word_takes_the_way_that_can_answer_it(words, by_model, phrases):
    assert route(words) == (by_model, phrases)


def test_the_way_can_be_chosen():
    assert route("sofa", "owlvit") == ({}, ["sofa"])
    assert route("remote", "model") == ({"remote": ("remote",)}, [])
    with pytest.raises(InputError, match="no class of its own for red_mug"):
        route("sofa,red mug", "model")


def test_without_owlvit_a_weak_class_still_works_and_a_new_word_is_refused(caplog):
    def offline(_):
        raise published.UnavailableError("no network")

    assert ROUTER.prompt_set(["remote"], "auto", offline).by_model == {"remote": ("remote",)}
    assert "the model is poor at remote" in caplog.text
    with pytest.raises(InputError, match="no network"):
        ROUTER.prompt_set(["remote", "red mug"], "auto", offline)


def test_empty_and_repeated_prompts_are_left_out():
    typed = ["", " Red  Mug ", "red_mug,", "\ufeffCafe\u0301", "杯子"]
    assert parse_prompts(typed) == ["red_mug", "café", "杯子"]


@pytest.fixture(scope="module")
def prompted():
    return Detector.load("cmac-fast", "cpu", prompts=["wheel", "motorcycle", "pink elephant"])


@pytest.fixture
def changing(prompted):
    """The same detector, for a test that changes its prompts."""
    names = prompted.classes
    yield prompted
    prompted.set_prompts(names)


@pytest.fixture(scope="module")
def found(prompted, sample):
    return prompted.detect(*sample)


def wheels_in(found):
    boxes = found.boxes[np.array(found.class_names) == "wheel"]
    return all(np.abs(boxes - wheel).max(1).min() < 15 for wheel in WHEELS)


def test_both_ways_give_masks_positions_and_tracks(prompted, found, sample):
    assert prompted.classes == prompted.default_classes == ("wheel", "motorcycle", "pink_elephant")
    assert str(prompted.prompts) == (
        "the model answers motorcycle (as motorbike); "
        "OWL-ViT, which is slower, answers wheel, pink_elephant"
    )
    assert set(found.class_names) == {"wheel", "motorcycle"}
    assert wheels_in(found)
    assert (np.diff(found.scores) <= 0).all()
    assert found.masks.any((1, 2)).all()
    assert ((found.positions[:, 2] > 2) & (found.positions[:, 2] < 5)).all()
    assert draw_attention(sample[0], found).shape == sample[0].shape
    follower = Follower()
    assert len(set(follower.merge(follower.observe(Frame(*sample), 0), found).ids)) == len(found)


def test_owlvit_sees_a_rotated_camera_upright(prompted, sample):
    found = prompted.detect(np.rot90(sample[0]), rotation=90, classes=["wheel"])
    left, top, right, bottom = found.boxes.T
    width = sample[0].shape[1]
    found.boxes[:] = np.column_stack([width - bottom, left, width - top, right])
    assert wheels_in(found)
    assert set(found.class_names) == {"wheel"}


def test_the_model_answers_and_prompts_change_while_owlvit_runs(changing, sample, monkeypatch):
    finder, started, release = changing._owlvit.finder, threading.Event(), threading.Event()
    run = finder._run

    def held(square):
        started.set()
        assert release.wait(120)
        return run(square)

    monkeypatch.setattr(finder, "_run", held)
    prepared = changing.preprocess(Frame(*sample))
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(changing.detect_owlvit, prepared, changing.infer(prepared))
        assert started.wait(120)
        fast = changing.detect_frame(Frame(*sample), owlvit=False)
        changing.set_prompts(["headlight"])
        release.set()
    assert set(fast.class_names) == {"motorcycle"}
    assert set(slow.result().class_names) == {"wheel"}


def test_a_known_word_gives_its_classes_result_and_no_prompts_restore_all(changing, sample):
    changing.set_prompts(["motorcycles"])
    asked = changing.detect(*sample)
    changing.set_prompts([""])
    usual = changing.detect(*sample, classes=["motorbike"])
    assert changing.classes == changing.model_classes
    assert asked.class_names == ["motorcycles"] * len(usual) != []
    np.testing.assert_array_equal(asked.boxes, usual.boxes)
    np.testing.assert_array_equal(asked.scores, usual.scores)


def test_one_thing_gets_the_prompt_that_fits_best(changing, sample):
    changing.set_prompts(["blue motorcycle", "red motorcycle", "café", "杯子"])
    found = changing.detect(sample[0])
    assert found[found.boxes[:, 2] - found.boxes[:, 0] > 400].class_names == ["red_motorcycle"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["x" * 101], "101 characters, and the limit is 100"),
        (["a b c d e f g h i j k l"], "11 tokens, and OWL-ViT's limit is 10"),
        (map(str, itertools.count()), f"limit of {MAX_PROMPTS}"),
        (["cup", 7], "7 is not text"),
        (["?!"], "is not a word"),
        (["cu\udcffp"], "is not a word"),
    ],
)
def test_bad_prompts_are_refused_and_the_old_ones_stay(prompted, words, cause):
    before = prompted.prompts
    with pytest.raises(InputError, match=cause):
        prompted.set_prompts(words)
    assert prompted.prompts is before


def test_classes_choose_among_the_prompts(prompted):
    assert prompted.class_mask(["motorbike"]).tolist() == [False, True, False]
    with pytest.raises(InputError, match="no class sofa among the prompts"):
        prompted.class_mask(["sofa"])


def test_weights_of_format_1_take_prompts(prompted, sample):
    old = Detector.load(Path(__file__).parents[1] / "released/rja.safetensors", engine="torch")
    old._owlvit = prompted._owlvit  # saves loading it again
    old.set_prompts([old.classes[0], "wheel"])
    found = old.detect(*sample)
    assert wheels_in(found)
    assert found.attention.edges.shape == (len(found), len(found))


def test_detect_takes_prompts_without_transformers(found, sample, tmp_path):
    write_picture(tmp_path / "a.png", sample[0])
    program = "import sys; sys.modules['transformers'] = sys.modules['torchvision'] = None; "
    program += "from rgbd_detector_ros.cli.main import main; main()"
    words = ["detect", tmp_path / "a.png", "--json", "--model=cmac-fast", "--device=cpu"]
    command = [sys.executable, "-c", program, *words, "--prompts=wheel, Motorcycle"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    names = {entry["class"] for entry in json.loads(result.stdout)["detections"]}
    assert names == {"wheel", "motorcycle"}
    assert "OWL-ViT, which is slower, answers wheel" in result.stderr


def test_evaluate_scores_only_what_is_asked_for(sample, tmp_path):
    write_picture(tmp_path / "a.png", sample[0])
    boxes = [(1, [110, 70, 580, 382]), (2, [119, 235, 167, 167]), (3, [0, 0, 9, 9])]
    coco = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [
            {"id": number, "name": name}
            for number, name in enumerate(("motorbike", "wheel", "sofa"), 1)
        ],
        "annotations": [{"image_id": 1, "category_id": n, "bbox": box} for n, box in boxes],
    }
    (tmp_path / "test.json").write_text(json.dumps(coco))
    command = ["evaluate", str(tmp_path / "test.json"), "--json", "--model=cmac-fast", "--prompts"]
    output = CliRunner().invoke(app, [*command, "motorcycles,wheel"], catch_exceptions=False).stdout
    scores = json.loads(output)["per_class"]
    assert scores.keys() == {"motorbike", "wheel"}
    assert min(scores.values()) > 30
    with pytest.raises(InputError, match="no class for person; ask for its classes"):
        CliRunner().invoke(app, [*command, "person"], catch_exceptions=False)
