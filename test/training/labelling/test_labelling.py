import json
import os
import re
import zipfile
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from rgbd_detector_ros import InputError
from rgbd_detector_ros.cli.main import app
from rgbd_detector_ros.drawing.overlay import class_colour
from rgbd_detector_training.labelling.store import LabelStore, Proposal

MUG = Proposal("mug", np.array([10.0, 20, 50, 80]), 0.7)
OTHER_MUG = Proposal("mug", np.array([90.0, 20, 130, 80]), 0.6)


def _label(data, *options):
    command = ["label", str(data), "--no-propose", *map(str, options)]
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout


def _propose_everywhere(path, proposal):
    store = LabelStore(path)
    for frame in range(len(store.samples)):
        store.propose(frame, [proposal.name], [proposal], "a model")
    store.save()


def _mugs(path):
    """Each frame's state and the left edges of its mugs, as in "reviewed 10"."""
    dataset = LabelStore(path).dataset().with_classes(["mug"])
    return [
        " ".join(
            ["unreviewed" if sample.unreviewed else "proposed" if sample.proposed else "reviewed"]
            + [f"{left:.0f}" for left in sample.boxes[:, 0]]
        )
        for sample in dataset.samples
    ]


def _export(path, coco, name="annotations/instances_default.json"):
    with zipfile.ZipFile(export := path.parents[2] / "export.zip", "w") as archive:
        archive.writestr(name, json.dumps(coco))
    return export


@pytest.fixture
def unlabelled(coco_file):
    coco = json.loads(coco_file.read_text())
    coco_file.write_text(json.dumps(coco | {"annotations": [], "categories": [], "note": "mine"}))
    return coco_file


@pytest.fixture
def proposed(unlabelled):
    _propose_everywhere(unlabelled, MUG)
    _label(unlabelled.parents[1])
    return unlabelled


def _through_cvat(folder):
    """As CVAT exports what it has imported."""
    coco = json.loads((folder / "cvat.json").read_text())
    for image in coco["images"]:
        image["file_name"] = f"rgb/{image['file_name']}"
    for box in coco["annotations"]:
        assert (box["segmentation"], box["iscrowd"], box["category_id"]) == ([], 0, 1)
        box["attributes"] = {"occluded": False, "rotation": 0.0}
    return "annotations/instances_default.json", coco


def _through_label_studio(folder):
    """As Label Studio exports the first six tasks, once they are submitted."""
    interface = ElementTree.parse(folder / "label_studio.xml")
    names = [label.get("value") for label in interface.iter("Label")]
    coco = {"images": [], "annotations": [], "categories": [{"id": 0, "name": names[0]}]}
    for number, task in enumerate(json.loads((folder / "label_studio.json").read_text())[:6]):
        name = task["data"]["image"].removeprefix("/data/local-files/?d=")
        coco["images"].append({"id": number, "file_name": f"../../data/{name}"})
        for region in task["predictions"][0]["result"]:
            size = (region["original_width"], region["original_height"]) * 2
            box = np.multiply([region["value"][key] for key in ("x", "y", "width", "height")], size)
            coco["annotations"].append({"image_id": number, "category_id": 0, "bbox": [*box / 100]})
    return "result.json", coco


def _cvat_export(path):
    return _through_cvat(path.parents[1] / "labelling")[1]


def _draw_mugs(coco, frames):
    boxes = [{"image_id": n + 1, "category_id": 1, "bbox": [15, 20, 40, 60]} for n in frames]
    categories = [{"id": 1, "name": "mug"}]
    return coco | {"categories": categories, "annotations": coco["annotations"] + boxes}


@pytest.mark.parametrize(("tool", "frames"), [(_through_cvat, 12), (_through_label_studio, 6)])
def test_a_review_is_imported_and_no_later_proposal_undoes_it(proposed, tool, frames):
    root, before = proposed.parents[1], json.loads(proposed.read_text())
    name, coco = tool(root / "labelling")
    coco["annotations"][1]["bbox"][0] += 5
    del coco["annotations"][2]
    said = _label(root, "--from", _export(proposed, coco, name))
    assert f"changes 2 frames and marks {frames} as reviewed; it accepts {frames - 2}" in said
    reviewed = ["reviewed 10", "reviewed 15", "reviewed"] + ["reviewed 10"] * (frames - 3)
    assert _mugs(proposed) == reviewed + ["proposed 10"] * (12 - frames)

    _propose_everywhere(proposed, OTHER_MUG)
    assert _mugs(proposed) == reviewed + ["proposed 90"] * (12 - frames)
    after = json.loads(proposed.read_text())
    assert after["note"] == "mine"
    assert after["annotations"][0] == before["annotations"][0]  # still marked as a model's box
    assert before in [json.loads(path.read_text()) for path in root.glob("labelling/history/*")]


@pytest.mark.parametrize(("tool", "frames"), [(_through_cvat, 12), (_through_label_studio, 6)])
@pytest.mark.parametrize(("kept", "state"), [(True, "reviewed 10"), (False, "reviewed")])
def test_accepting_or_deleting_every_proposal_stands(proposed, tool, frames, kept, state):
    name, coco = tool(proposed.parents[1] / "labelling")
    export = _export(proposed, coco if kept else coco | {"annotations": []}, name)
    for _ in range(2):
        _label(proposed, "--from", export)
        _propose_everywhere(proposed, OTHER_MUG)
        assert _mugs(proposed) == [state] * frames + ["proposed 90"] * (12 - frames)


@pytest.mark.parametrize(
    ("shift", "options", "state"),
    [(0, (), "reviewed"), (5, (), "proposed 10"), (5, ("--reviewed=all",), "reviewed")],
)
def test_a_class_can_be_deleted_in_label_studios_own_json(proposed, shift, options, state):
    """Only a kept proposal of another class shows that the editor had the mugs to delete."""
    _propose_everywhere(proposed, OTHER_MUG._replace(name="bowl"))
    _label(proposed)
    tasks = json.loads((proposed.parents[1] / "labelling/label_studio.json").read_text())[:6]
    for task in tasks:
        regions = task["predictions"][0]["result"]
        (bowl,) = (one for one in regions if one["value"]["rectanglelabels"] == ["bowl"])
        bowl["value"]["x"] += shift
        task["annotations"] = [{"result": [bowl]}]
    _label(proposed, "--from", _export(proposed, tasks, "project-1.json"), *options)
    assert _mugs(proposed) == [state] * 6 + ["proposed 10"] * 6


def test_drawing_in_three_frames_reviews_only_those(unlabelled):
    _label(unlabelled, "--classes=mug")
    coco = _draw_mugs(_cvat_export(unlabelled), range(3))
    _label(unlabelled, "--from", export := _export(unlabelled, coco))
    assert _mugs(unlabelled) == ["reviewed 15"] * 3 + ["unreviewed"] * 9

    # The same export again has not deleted the proposals that were made since.
    _propose_everywhere(unlabelled, OTHER_MUG)
    for again in (lambda: export, lambda: _export(unlabelled, coco)):
        _label(unlabelled, "--from", again())
        assert _mugs(unlabelled) == ["reviewed 15"] * 3 + ["proposed 90"] * 9

    # Nor has a user who goes on drawing without having loaded them.
    _label(unlabelled, "--from", export := _export(unlabelled, _draw_mugs(coco, [3])))
    assert _mugs(unlabelled) == ["reviewed 15"] * 4 + ["proposed 90"] * 8
    _label(unlabelled, "--from", export, "--reviewed=all")
    assert _mugs(unlabelled) == ["reviewed 15"] * 4 + ["reviewed"] * 8


def test_an_export_from_before_the_proposals_has_not_deleted_them(proposed):
    export = _export(proposed, _cvat_export(proposed) | {"annotations": []})
    os.utime(export, (1e9, 1e9))
    _label(proposed, "--from", export)
    assert _mugs(proposed) == ["proposed 10"] * 12


def test_a_partial_review_takes_only_the_edited_frames(proposed):
    coco = _cvat_export(proposed)
    _propose_everywhere(proposed, OTHER_MUG)  # which the editor never gets
    coco["annotations"][1]["bbox"][0] += 5
    _label(proposed, "--from", _export(proposed, coco), "--reviewed=edited")
    assert _mugs(proposed) == ["proposed 90", "reviewed 15", *["proposed 90"] * 10]


def test_a_set_can_be_accepted_and_reopened_without_an_export(proposed):
    _label(proposed, "--reviewed=all")
    assert _mugs(proposed) == ["reviewed 10"] * 12
    _label(proposed, "--reviewed=edited")
    assert _mugs(proposed) == ["proposed 10"] * 12


def test_another_tools_set_stays_reviewed_until_its_empty_frames_are_reopened(unlabelled):
    coco = _draw_mugs(json.loads(unlabelled.read_text()), [-1])
    unlabelled.write_text(original := json.dumps(coco))
    assert "the labels are unchanged" in _label(unlabelled)
    assert unlabelled.read_text() == original
    _propose_everywhere(unlabelled, MUG._replace(name="chair"))
    _propose_everywhere(unlabelled, MUG)
    assert _mugs(unlabelled) == ["reviewed 15"] + ["reviewed"] * 11
    _label(unlabelled, "--reviewed=edited")
    assert _mugs(unlabelled) == ["reviewed 15"] + ["unreviewed"] * 11


def test_an_export_leaves_the_classes_that_its_editor_lacked(proposed):
    drawn = _cvat_export(proposed)
    for name in ("chair", "drill"):
        only = {"annotations": drawn["annotations"][:1], "categories": [{"id": 1, "name": name}]}
        _label(proposed, "--from", _export(proposed, drawn | only))
    store = LabelStore(proposed)
    assert sorted(map(store.name, store.boxes[0])) == ["chair", "drill", "mug"]
    assert _mugs(proposed) == ["proposed 10"] * 12


def test_a_synonym_in_an_option_or_an_export_means_the_sets_own_class(unlabelled):
    _propose_everywhere(unlabelled, MUG._replace(name="sofa"))
    _label(unlabelled, "--classes=couch")
    coco = _cvat_export(unlabelled) | {"categories": [{"id": 1, "name": "Settee"}]}
    assert "accepts 12 proposals" in _label(unlabelled, "--from", _export(unlabelled, coco))
    _label(unlabelled, "--classes=couch,armchair", "--reviewed=all")
    assert LabelStore(unlabelled).reviewed == [{"sofa", "armchair"}] * 12


def test_a_composed_and_a_decomposed_name_are_one_class(unlabelled):
    _label(unlabelled, "--classes=Ger\u00e4t")
    coco = _draw_mugs(_cvat_export(unlabelled), [0])
    export = _export(unlabelled, coco | {"categories": [{"id": 1, "name": "Gera\u0308t"}]})
    _label(unlabelled, "--from", export, "--classes=GER\u00c4T,gera\u0308t")
    labels = ElementTree.parse(unlabelled.parents[1] / "labelling/label_studio.xml").iter("Label")
    assert [label.get("value") for label in labels] == ["ger\u00e4t"]
    assert LabelStore(unlabelled).classes == ["ger\u00e4t"]


def test_an_export_may_have_several_subsets_and_be_unzipped(proposed, tmp_path):
    coco = _cvat_export(proposed)
    (folder := tmp_path / "export/annotations").mkdir(parents=True)
    for name, frames in (("Train", slice(8)), ("Validation", slice(8, 11))):
        part = {key: coco[key][frames] for key in ("images", "annotations")}
        (folder / f"instances_{name}.json").write_text(json.dumps(coco | part))
    _label(proposed, "--from", folder.parent)
    assert _mugs(proposed) == ["reviewed 10"] * 11 + ["proposed 10"]


def test_a_models_own_proposals_are_not_scored(unlabelled, sample):
    cv2.imwrite(str(unlabelled.parents[1] / "garage.png"), sample[0][..., ::-1])
    coco = json.loads(unlabelled.read_text()) | {"images": [{"id": 1, "file_name": "garage.png"}]}
    unlabelled.write_text(json.dumps(coco))

    def run(*words):
        command = [*words, str(unlabelled), "--model=cmac-fast"]
        return CliRunner().invoke(app, command, catch_exceptions=False).stdout

    run("label", "--classes=Motorcycle")
    store = LabelStore(unlabelled)
    assert [*map(store.name, store.proposals(0))] == ["motorcycle"]  # the model's motorbike
    with pytest.raises(InputError, match="no reviewed boxes in 1 frames"):
        run("evaluate")
    _label(unlabelled, "--reviewed=all")
    assert re.search(r"motorcycle +100\.0 .* 1\b", run("evaluate"))


def test_edited_files_for_the_editors_are_kept_and_the_others_updated(proposed):
    folder = proposed.parents[1] / "labelling"
    interface = folder / "label_studio.xml"
    interface.write_text(edited := interface.read_text().replace('"mug"', '"mug" hotkey="m"'))
    for _ in range(2):
        _label(proposed, "--classes=drill")
        assert interface.read_text() == edited
    assert [path.name for path in folder.glob("*.new.*")] == ["label_studio.new.xml"]
    assert "drill" in (folder / "label_studio.new.xml").read_text()
    assert json.loads((folder / "cvat_labels.json").read_text()) == [
        {"name": name, "type": "any", "attributes": []} for name in ("drill", "mug")
    ]


def test_editors_files_without_checksums_are_not_lost(proposed):
    folder = proposed.parents[1] / "labelling"
    (folder / ".written.sha256").unlink()
    for name in ("label_studio.xml", "cvat.json"):
        (folder / name).write_text("from an earlier version")
    _label(proposed)
    kept = [folder / "label_studio.xml", *folder.glob("history/*-cvat.json")]
    assert [path.read_text() for path in kept] == ["from an earlier version"] * 2
    assert len(_cvat_export(proposed)["annotations"]) == 12


def test_a_damaged_zip_is_refused(proposed, tmp_path):
    (export := tmp_path / "export.zip").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(InputError, match="damaged zip"):
        _label(proposed, "--from", export)


def test_a_proposal_that_was_moved_in_place_is_reviewed(proposed):
    coco = json.loads(proposed.read_text())
    assert coco["annotations"][0]["attributes"]["model_labelled"]
    coco["annotations"][0]["bbox"][0] = 3
    proposed.write_text(json.dumps(coco))
    _propose_everywhere(proposed, OTHER_MUG)
    assert _mugs(proposed)[:2] == ["reviewed 3", "proposed 90"]


def test_a_file_that_is_edited_meanwhile_is_left_alone(proposed):
    store = LabelStore(proposed)
    proposed.write_text(edited := proposed.read_text() + "\n")
    with pytest.raises(InputError, match="edited meanwhile"):
        store.save()
    assert proposed.read_text() == edited


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"file_name": "elsewhere.png"}, "is not in"),
        ({"file_name": "00.png"}, "twice"),
        ({"width": 640}, "without resizing"),
    ],
)
def test_another_sets_export_changes_nothing(proposed, tmp_path, change, cause):
    before, (_, coco) = proposed.read_bytes(), _through_cvat(proposed.parents[1] / "labelling")
    coco["images"][3].update(change)
    (export := tmp_path / "export.json").write_text(json.dumps(coco | {"annotations": []}))
    with pytest.raises(InputError, match=cause):
        _label(proposed, "--from", export)
    assert proposed.read_bytes() == before


def test_class_names_stay_text_and_the_sheet_shows_each_box(proposed):
    folder, markup = proposed.parents[1] / "labelling", '"/><script>&'
    _label(proposed, "--classes", markup)
    labels = ElementTree.parse(folder / "label_studio.xml").iter("Label")
    assert [label.get("value") for label in labels] == [markup, "mug"]
    sheet = cv2.imread(str(folder / "sheet-001.jpg"))[..., ::-1].astype(int)
    bottom_edges = sheet[159::243, 60::323]
    assert bottom_edges.shape == (2, 6, 3)
    assert np.abs(bottom_edges.mean(2) - np.mean(class_colour("mug"))).max() < 40


@pytest.mark.parametrize("name", ["drill", "armchair"])
def test_an_unknown_class_is_refused_with_the_ways_to_get_it(proposed, name):
    command = ["label", str(proposed), f"--classes={name.title()}"]
    with pytest.raises(InputError, match=rf"no class {name}; draw a few boxes .*--teacher"):
        CliRunner().invoke(app, command, catch_exceptions=False)
