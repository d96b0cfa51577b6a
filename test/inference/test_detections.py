from dataclasses import replace

import numpy as np
import pytest

from rgbd_detector_ros import Detections
from rgbd_detector_ros.geometry.cuboids import Cuboids
from rgbd_detector_ros.inference.detections import CmacAttention, RjaAttention


def numbered(*shape):
    """Four rows, each filled with its own index."""
    return np.stack([np.full(shape, row, np.float32) for row in range(4)])


def four_objects(attention):
    cuboids = Cuboids(numbered(3), numbered(3, 3), numbered(3))
    names, ids = [*"abcd"], [10, 11, 12, 13]
    return Detections(numbered(4), numbered(), names, numbered(3), cuboids, attention, None, ids)


CMAC = four_objects(CmacAttention(numbered(5, 5), numbered(2, 4), (640, 480)))
RJA = four_objects(RjaAttention(np.ones((3, 4)), np.arange(16).reshape(4, 4), (640, 480)))


@pytest.mark.parametrize(
    ("index", "rows"),
    [
        (2, [2]),
        (np.int64(-1), [3]),
        (slice(1, 3), [1, 2]),
        ([3, 0], [3, 0]),
        ([], []),
        (CMAC.scores > 1, [2, 3]),
        ([True, False, False, True], [0, 3]),
    ],
)
def test_indexing_selects_the_same_objects_in_every_field(index, rows):
    found = CMAC[index]
    assert len(found) == len(rows)
    assert found.class_names == ["abcd"[row] for row in rows]
    assert found.ids == [10 + row for row in rows]
    attention = (found.attention.context, found.attention.parts)
    for array in (found.boxes, found.scores, found.positions, *found.cuboids, *attention):
        np.testing.assert_array_equal(array, numbered(*array.shape[1:])[rows])
    assert RJA[index].attention.edges.tolist() == [[4 * i + j for j in rows] for i in rows]


def test_iterating_gives_one_object_at_a_time():
    assert [one.class_names for one in CMAC] == [["a"], ["b"], ["c"], ["d"]]


@pytest.mark.parametrize("index", [4, np.ones(3, bool)])
def test_an_index_that_does_not_fit_is_an_index_error(index):
    with pytest.raises(IndexError):
        CMAC[index]


def test_detections_that_are_built_without_masks_have_filled_boxes():
    found = replace(CMAC, boxes=numbered(4) + np.array([0, 0, 5, 2]), image_size=(0, 0))
    assert found.masks.shape == (4, 5, 8)
    assert found.masks.sum((1, 2)).tolist() == [10] * 4
    assert found[0].masks.shape == (1, 5, 8)
    assert found[[]].instances().shape == (5, 8)
    assert found.points(0).shape == (0, 3)
    assert np.isnan(found.covariances).all()


def test_masks_and_covariances_follow_their_objects():
    covariances = numbered(3, 3) * np.diag([1, 2, 3])
    found = replace(CMAC, box_masks=numbered(2, 2), covariances=covariances)[[3, 1]]
    np.testing.assert_array_equal(found.box_masks, numbered(2, 2)[[3, 1]])
    pose = np.array([[0, 0, 1, 5], [-1, 0, 0, 6], [0, -1, 0, 7], [0, 0, 0, 1.0]])
    np.testing.assert_allclose(found.moved(pose).covariances[0], np.diag([9, 3, 6]))
