"""`prompts`, `unknown_objects` and the workspace, as options of `detect` and `map`."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

from rgbd_detector_ros import Detector, Frame, InputError
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.stream.loading import check_detector
from rgbd_detector_ros.stream.settings import Settings
from rgbd_detector_ros.testing.recordings import MESSAGE_TYPES as TYPES
from rgbd_detector_ros.testing.recordings import recorded_frame, write_bag
from rgbd_detector_ros.testing.room import VGA_CAMERA, render_room


@pytest.fixture(autouse=True)
def _loaded(detector, monkeypatch):
    monkeypatch.setattr(Detector, "load", lambda prompts, **_: detector.with_prompts(prompts))


def record(path, frame, pitch=0):
    link = TYPES.TransformStamped(header=TYPES.Header(frame_id="map"), child_frame_id="optical")
    x, y, z, w = Rotation.from_euler("xz", (-90 - pitch, -90), degrees=True).as_quat().tolist()
    link.transform.rotation = TYPES.Quaternion(x=x, y=y, z=z, w=w)
    images = (message for n in range(4) for message in recorded_frame(*frame, 5 + n / 5))
    write_bag(path, [("/tf_static", TYPES.TFMessage(transforms=[link])), *images])
    return path


@pytest.fixture(scope="module")
def bag(sample, tmp_path_factory):
    return record(tmp_path_factory.mktemp("garage") / "bag", sample)


def classes(lines):
    return {entry["class"] for line in lines for entry in line["detections"]}


def test_prompts_and_the_depth_range_reach_the_map(run, bag, detector):
    (printed,) = run("map", bag, "--json", "--prompts", "motorcycle")
    assert {entry["class"] for entry in printed["objects"]} == {"motorcycle"}
    assert not detector.prompts
    assert not run("map", bag, "--json", "--prompts=motorcycle", "--max-depth=1")[0]["objects"]


def test_the_ignore_mask_applies_to_a_bag_and_to_files(run, bag, sample, tmp_path):
    mask = np.full(sample[0].shape[:2], 255, np.uint8)
    mask[:5] = 0
    for name, image in {"mask": mask, "turned": mask.T, "rgb": sample[0][..., ::-1]}.items():
        cv2.imwrite(str(tmp_path / f"{name}.png"), image)
    for source in (bag, tmp_path / "rgb.png"):
        command = ("detect", source, "--json", "--prompts=motorcycle")
        assert classes(run(*command)) == {"motorcycle"}
        assert not classes(run(*command, "--ignore-mask", tmp_path / "mask.png"))
        with pytest.raises(InputError, match="another shape; paint"):
            run(*command, "--ignore-mask", tmp_path / "turned.png")


def test_unknown_objects_are_reported_labelled_and_mapped(run, detector, tmp_path, monkeypatch):
    camera = VGA_CAMERA.resized(320, 240)
    table, carton = ((-0.6, 0, 0.7), (0.6, 0.75, 1.6)), ((-0.3, 0.75, 1.0), (-0.15, 0.95, 1.1))
    depth = render_room(camera, 1.4, 25, furniture=[table, carton])[0]
    mask = depth != render_room(camera, 1.4, 25, furniture=[table])[0]
    rgb = np.where(mask[..., None], (220, 150, 30), 90).astype(np.uint8)
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    # The network proposes the carton and nothing else, whatever its weights are.
    prepared = detector.preprocess(Frame(rgb))
    outputs = {name: np.zeros_like(array) for name, array in detector.infer(prepared).items()}
    box = np.float32([[left, top, left + width, top + height]])
    outputs["boxes"][:1] = prepared.inputs.letterbox.boxes_to_fractions(box)
    outputs["objectness"][0] = 0.8
    monkeypatch.setattr(Detector, "infer", lambda *_: outputs)
    bag = record(tmp_path / "bag", (rgb, depth, camera), pitch=25)

    assert not classes(run("detect", bag, "--json"))
    options = ("--json", "--unknown-objects=true")
    assert classes(run("detect", bag, *options, "--mcap", tmp_path / "out")) == {"object"}
    with AnyReader([tmp_path / "out"]) as reader:
        last = {
            connection.topic.rpartition("/")[2]: reader.deserialize(data, connection.msgtype)
            for connection, _, data in reader.messages()
        }
    label, image = last["label_info"].class_map[-1], last["segmentation"]
    assert (label.class_id, label.class_name) == (len(detector.classes), "object")
    assert image.data.view(f"u{image.step // image.width}").min() == label.class_id
    assert [entry["class"] for entry in run("map", bag, *options)[0]["objects"]] == ["object"]


def test_unknown_objects_are_refused_for_a_model_without_objectness():
    old = SimpleNamespace(class_mask=list, architecture=Architecture(predictor="quality"))
    check_detector(old, Settings())
    with pytest.raises(InputError, match="need objectness"):
        check_detector(old, Settings(unknown_objects=True))


def test_a_prompt_may_have_an_apostrophe():
    given = """["men's shoe", 'red mug']"""
    assert Settings().changed({"prompts": given}).prompts == ("men's shoe", "red mug")
