from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import cv2
import numpy as np
import pytest
import torch

from rgbd_detector_ros import Camera, Detector, Frame, InputError
from rgbd_detector_ros.inference.weights import Description
from rgbd_detector_ros.networks.boxes import iou


def test_finds_the_boxes_on_the_garage_shelf(detector, sample):
    found = detector.detect(*sample, classes=["Box"])
    assert set(found.class_names) == {"box"}
    assert np.all(found.boxes[:, 0] > 480)
    assert np.all((found.positions[:, 2] > 3) & (found.positions[:, 2] < 5))


def test_classes_may_be_named_by_a_synonym(detector):
    def named(*names):
        return np.array(detector.classes)[detector.class_mask(names)].tolist()

    assert named("Couch", "motorcycle") == ["motorbike", "sofa"]
    assert named("tvmonitor") == ["monitor", "television"]
    with pytest.raises(InputError, match="no class chiar; did you mean chair"):
        named("chiar")


def test_a_models_own_names_come_before_synonyms(detector):
    classes = ("sofa", "couch", "gera\u0308t")
    own = Detector(
        Description(architecture=detector.architecture, classes=classes), detector.engine
    )
    assert own.class_mask(["couch"]).tolist() == [False, True, False]
    assert own.class_mask(["Ger\u00e4t"]).tolist() == [False, False, True]


@pytest.mark.parametrize("fault", ["intrinsics", "units"])
def test_impossible_geometry_gives_boxes_without_positions(detector, sample, fault, caplog):
    rgb, depth, camera = sample
    if fault == "units":
        depth = 10 * depth
    else:
        camera = Camera(camera.width, camera.height, *(value / 2 for value in camera.intrinsics))
    found = detector.detect(rgb, depth, camera)
    np.testing.assert_array_equal(found.scores, detector.detect(rgb).scores)
    assert np.isnan(found.positions).all()
    assert fault in caplog.text


def test_colour_alone_gives_boxes_without_positions(detector, sample):
    rgb, depth, camera = sample
    alone, covered = detector.detect(rgb), detector.detect(rgb, depth * np.nan, camera)
    assert len(alone) > 0
    assert np.isnan(alone.positions).all()
    assert np.isnan(covered.positions).all()
    np.testing.assert_array_equal(alone.scores, covered.scores)


def test_depth_and_its_ground_reach_the_network(detector, sample):
    scores = [
        detector.detect(sample[0]).scores[0],
        detector.detect(*sample).scores[0],
        detector.detect(*sample, camera_height=0.1).scores[0],
        detector.detect(*sample, up=(0, 0, -1)).scores[0],
    ]
    assert len(set(scores)) == 4


@pytest.mark.parametrize("scale", [0.6, 4])
def test_boxes_are_in_the_pixels_of_the_colour_image(sample, scale):
    detector = Detector.load("cmac", "cpu", precision="fp32")  # int8 rounds differently on each CPU
    rgb, depth, camera = sample
    expected = detector.detect(*sample)
    resized = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    found = detector.detect(resized, depth, camera, 0.2)
    overlap, nearest = iou(torch.tensor(found.boxes / scale), torch.tensor(expected.boxes[0])).max(
        0
    )
    assert overlap > 0.9
    assert found.positions[nearest] == pytest.approx(expected.positions[0], abs=0.1)


@pytest.mark.parametrize(("width", "height"), [(1, 1), (300, 500), (741, 3)])
def test_boxes_stay_inside_an_image_of_any_shape(detector, sample, width, height):
    rgb, depth, camera = sample
    part = np.s_[:height, :width]
    found = detector.detect(rgb[part], depth[part], camera.cropped(0, 0, width, height), 0)
    assert np.all((found.boxes >= 0) & (found.boxes <= (width, height, width, height)))
    assert np.all(found.boxes[:, 2:] > found.boxes[:, :2])


def test_keeps_no_state_even_between_threads(detector, sample):
    frames = [sample, (sample[0][:, ::-1],)] * 3
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda frame: detector.detect(*frame), frames))
    for earlier, later in zip(results, results[2:], strict=False):
        np.testing.assert_array_equal(earlier.boxes, later.boxes)
        np.testing.assert_array_equal(earlier.attention.context, later.attention.context)


def test_attention_differs_between_objects_and_between_images(detector, sample):
    found = detector.detect(*sample, score_threshold=0.2)
    mirrored = detector.detect(sample[0][:, ::-1])
    assert found.attention.context.sum((1, 2)) == pytest.approx(1, abs=1e-3)
    between_objects = [np.abs(a - b).sum() / 2 for a, b in combinations(found.attention.context, 2)]
    assert np.mean(between_objects) > 0.15
    assert np.abs(found.attention.context[0] - mirrored.attention.context[0]).sum() / 2 > 0.15

    corners, sizes = found.boxes[:, None, :2], (found.boxes[:, 2:] - found.boxes[:, :2])[:, None]
    places = (found.attention.parts[..., :2] - corners) / sizes
    assert places.std(0).mean() > 0.04
    assert np.abs(places[:, 0] - places[:, 1]).mean() > 0.1


def test_bad_input_is_refused(detector, sample):
    rgb, depth, camera = sample
    for arguments, options, cause in [
        ((rgb / 255,), {}, "uint8"),
        ((rgb[..., 0],), {}, "HxWx3"),
        ((rgb, depth), {}, "intrinsics"),
        ((rgb, (1000 * depth).astype(np.uint16), camera), {}, "metres"),
        ((rgb, 1000 * depth, camera), {}, "too far to be metres"),
        ((rgb, depth[:300], camera), {}, "registered"),
        ((rgb,), {"score_threshold": 1.5}, "0 to 1"),
        ((rgb,), {"classes": ["unicorn"]}, "no class unicorn; choose from 182 classes"),
    ]:
        with pytest.raises(InputError, match=cause):
            detector.detect(*arguments, **options)


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_a_rotated_camera_gives_the_upright_result_mapped_back(detector, sample, rotation):
    rgb, depth, camera = sample
    expected = detector.detect(*sample)
    boxes, positions, up = expected.boxes, expected.positions, expected.ground.up
    for _ in range(rotation // 90):  # anticlockwise
        rgb, depth, width = np.rot90(rgb), np.rot90(depth), camera.width
        camera = Camera(
            camera.height, width, camera.fy, camera.fx, camera.cy, width - 1 - camera.cx
        )
        boxes = boxes[:, [1, 2, 3, 0]] * (1, -1, 1, -1) + (0, width, 0, width)
        positions, up = positions[:, [1, 0, 2]] * (1, -1, 1), up[[1, 0, 2]] * (1, -1, 1)
    found = detector.detect(rgb, depth, camera, 0.3, rotation=rotation)
    same = np.abs(found.boxes - boxes[:, None]).sum(2).argmin(1)
    assert [found.class_names[row] for row in same] == expected.class_names
    assert found.boxes[same] == pytest.approx(boxes, abs=10)
    assert found.positions[same] == pytest.approx(positions, abs=0.08)
    assert found.ground.up == pytest.approx(up, abs=0.02)
    upright = expected.attention.context[0, : round(20 * 500 / expected.attention.span[1])]
    rotated = np.rot90(found.attention.context[same[0]], -rotation // 90)
    assert found.attention.span == rgb.shape[1::-1]
    assert np.corrcoef(cv2.resize(upright, (20, 20)).ravel(), rotated.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("share", [0.2, 0.6])
def test_holes_in_depth_lose_nothing_that_colour_alone_finds(detector, sample, share):
    rgb, depth, camera = sample
    blobs = cv2.resize(np.random.default_rng(0).random((20, 30)), depth.shape[::-1])
    found = detector.detect(rgb, depth * (blobs > np.quantile(blobs, share)), camera, 0.3)
    alone = detector.detect(rgb)
    overlap = iou(torch.tensor(alone.boxes)[:, None], torch.tensor(found.boxes))
    assert overlap.amax(1).min() > 0.6


def test_at_most_100_objects_are_reported(detector, sample):
    assert len(detector.detect(sample[0], score_threshold=0)) == 100


def test_the_three_steps_give_what_detect_gives_even_when_frames_overlap(detector, sample):
    frames = [Frame(*sample), Frame(sample[0][::-1], *sample[1:])]
    prepared = [detector.preprocess(frame) for frame in frames]
    outputs = [detector.infer(one) for one in prepared]
    names = ["boxes", "scores", "objectness", "embeddings", "context", "parts", "mask_features"]
    assert [*outputs[0]] == names
    found, expected = detector.postprocess(prepared[0], outputs[0]), detector.detect(*sample)
    assert found.class_names == expected.class_names
    np.testing.assert_array_equal(found.boxes, expected.boxes)
    np.testing.assert_array_equal(found.positions, expected.positions)


def test_an_excluded_class_affects_no_score(detector, sample):
    prepared = detector.preprocess(Frame(sample[0]))
    outputs = detector.infer(prepared)
    scores = np.zeros_like(outputs["scores"])
    scores[0, [detector.classes.index(name) for name in ("cup", "bowl")]] = 0.9, 0.6
    outputs |= {"scores": scores}
    assert detector.postprocess(prepared, outputs).class_names == ["cup"]
    found = detector.postprocess(prepared, outputs, classes=["bowl"])
    assert (found.class_names, found.scores.tolist()) == (["bowl"], [pytest.approx(0.6)])


def test_detecting_never_changes_pytorchs_thread_count(detector, sample, monkeypatch):
    changes = []
    monkeypatch.setattr("torch.set_num_threads", changes.append)
    assert np.isfinite(detector.detect(*sample).positions).all()
    assert changes == []


def test_auto_takes_the_cpu_without_a_gpu_and_says_so(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert Detector.load("rja-fast", "auto").engine.name.endswith("on cpu")
