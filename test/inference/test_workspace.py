import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbd_detector_ros import Detections, InputError
from rgbd_detector_ros.geometry.cuboids import Cuboids
from rgbd_detector_ros.inference.detections import RjaAttention
from rgbd_detector_ros.inference.workspace import Workspace

LOWER_HALF = np.repeat(np.arange(48)[:, None] >= 24, 64, 1)


def _objects(boxes, depths, **more):
    count = len(boxes)
    return Detections(
        np.float32(boxes).reshape(-1, 4),
        np.ones(count),
        [str(index) for index in range(count)],
        np.outer(depths, [0, 0, 1]),
        Cuboids.unknown(count),
        RjaAttention(np.ones((1, 1)), np.ones((count, count)), (640, 480)),
        None,
        image_size=(640, 480),
        **more,
    )


def test_the_depth_range_keeps_objects_without_a_position():
    found = _objects([(0, 0, 9, 9)] * 4, [0.2, 1, 5, np.nan])
    assert Workspace().filter(found) is found
    assert Workspace(min_depth=0.3).filter(found).class_names == ["1", "2", "3"]
    assert Workspace(None, 0.3, 2).filter(found).class_names == ["1", "3"]


@given(st.integers(0, 380).filter(lambda top: abs(top - 190) > 3))
def test_an_object_goes_once_most_of_it_is_ignored(top):
    found = Workspace(LOWER_HALF).filter(_objects([(50, top, 90, top + 100)], [np.nan]))
    assert len(found) == (top < 190)


def test_the_mask_counts_and_not_the_box():
    upper = np.float32([[1], [-1], [-1], [-1]])
    masks = np.array([upper, upper[::-1], -abs(upper)])
    found = _objects([(0, 200, 50, 400)] * 3, [1] * 3, box_masks=masks)
    assert Workspace(LOWER_HALF).filter(found).class_names == ["0"]
    assert not len(Workspace(LOWER_HALF).filter(found[:0]))


@pytest.mark.parametrize(
    ("name", "white"),
    [("a.png", np.uint8(1)), ("a.png", np.uint16(1)), ("a.jpg", np.uint8([255] * 3))],
)
def test_a_mask_is_read_from_an_image_file(name, white, tmp_path):
    cv2.imwrite(str(tmp_path / name), LOWER_HALF[..., None] * white)
    np.testing.assert_array_equal(Workspace.load(tmp_path / name).ignore_mask, LOWER_HALF)


def test_bad_settings_are_refused(tmp_path):
    cv2.imwrite(str(tmp_path / "black.png"), np.zeros((48, 64), np.uint8))
    (tmp_path / "text.png").write_text("no image")
    for name, cause in (("none", "no such file"), ("black", "one colour"), ("text", "text.png")):
        with pytest.raises(InputError, match=cause):
            Workspace.load(tmp_path / f"{name}.png")
    for near, far in ((2, 1), (-1, 0), (np.nan, 0), (0, np.nan), (0, -1)):
        with pytest.raises(InputError, match="give metres"):
            Workspace(None, near, far)
    with pytest.raises(InputError, match="bool HxW"):
        Workspace(np.zeros((4, 4)))
    with pytest.raises(InputError, match="48x64 but the image is 640x480"):
        Workspace(LOWER_HALF.T).filter(_objects([], []))
