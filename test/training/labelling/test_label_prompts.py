"""Labelling from words, and the tracks that correct it."""

import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from rgbd_detector_ros import Detector
from rgbd_detector_ros.cli.main import app
from rgbd_detector_ros.frames.files import write_picture
from rgbd_detector_training.labelling.store import LabelStore, Proposal
from rgbd_detector_training.labelling.tracks import ProposalTracks, place_in_recording

SHIFT = 12


def view(sample, number):
    """A camera that pans right."""
    return np.ascontiguousarray(sample[0][:, SHIFT * number : SHIFT * number + 640])


def box(number):
    return np.float32([119 - SHIFT * number, 235, 286 - SHIFT * number, 402])


def corrected(sample, scores, follows=True, cut_at=None):
    """The wheel's proposals by frame, from its score in each frame; 0 for no box."""
    tracks = ProposalTracks(0.4)
    for number, score in enumerate(scores):
        rgb = 255 - view(sample, number) if number == cut_at else view(sample, number)
        tracks.add(number, rgb, [Proposal("wheel", box(number), score)] * (score > 0), follows)
    return dict(tracks.proposals())


def test_a_gap_is_filled_where_the_object_went(sample):
    found = corrected(sample, [0.9, 0, 0, 0.8, 0.2, 0.7, 0.2, 0])
    assert sorted(found) == [0, 1, 2, 3, 4, 5]
    for number, (proposal,) in found.items():
        np.testing.assert_allclose(proposal.box, box(number), atol=8)


def test_a_long_gap_stays(sample):
    assert sorted(corrected(sample, [0.9, 0.9, 0, 0, 0, 0.9, 0.9])) == [0, 1, 5, 6]


def test_a_box_in_one_frame_is_dropped_only_if_both_neighbours_speak_against_it(sample):
    assert not corrected(sample, [0, 0.9, 0])
    assert [*corrected(sample, [0, 0.9, 0.2])] == [1]
    assert [*corrected(sample, [0.9, 0, 0])] == [0]
    assert [*corrected(sample, [0, 0.9, 0], cut_at=2)] == [1]
    assert [*corrected(sample, [0, 0.9, 0], follows=False)] == [1]


def test_only_extracted_frames_are_a_sequence():
    assert place_in_recording(Path("rgb/01-my-bag-001_000012.jpg")) == ("01-my-bag-001", 12)
    assert place_in_recording(Path("rgb/IMG_000012.jpg")) is None


def recorded_set(root, sample, count):
    names = [f"01-garage-001_{number + 1:06}.png" for number in range(count)]
    for number, name in enumerate(names):
        write_picture(root / name, view(sample, number))
    images = [{"id": n, "file_name": name, "checked": []} for n, name in enumerate(names)]
    coco = {"images": images, "annotations": [], "categories": [{"id": 1, "name": "motorcycle"}]}
    (root / "train.json").write_text(json.dumps(coco))
    return root / "train.json"


def label(path, *options):
    command = ["label", str(path), "--model=cmac-fast", "--device=cpu", *options]
    CliRunner().invoke(app, command, catch_exceptions=False)
    return LabelStore(path)


def test_words_give_boxes_and_masks_also_in_a_frame_that_was_missed(sample, tmp_path, monkeypatch):
    detect = Detector.detect_frame

    def blind_in_the_middle(self, frame, *arguments):
        found = detect(self, frame, *arguments)
        return found[:0] if np.array_equal(frame.rgb, view(sample, 1)) else found

    monkeypatch.setattr(Detector, "detect_frame", blind_in_the_middle)
    store = label(recorded_set(tmp_path, sample, 3), "--prompts=wheel,motorbike")
    for number in range(3):
        proposals = store.proposals(number)
        sources = {(store.name(one), one.proposed_by) for one in proposals}
        assert sources == {("wheel", "google/owlvit-base-patch32"), ("motorcycle", "cmac-fast")}
        assert all(one.segmentation for one in proposals)
        assert min(np.abs(one.bbox[:2] - box(number)[:2]).max() for one in proposals) < 15


def test_the_teacher_finds_the_motorbike(sample, tmp_path):
    store = label(recorded_set(tmp_path, sample, 1), "--teacher")
    (found,) = [one for one in store.proposals(0) if store.name(one) == "motorcycle"]
    left, top, width, height = found.bbox
    assert (left, left + width, top + height) == pytest.approx([110, 640, 452], abs=25)
