from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from rgbd_detector_ros import InputError
from rgbd_detector_training.data.segmentation import as_rle, decode_mask

SQUARE = [1, 2, 4, 2, 4, 5, 1, 5]


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=30)).filter(np.any))
def test_compressed_and_plain_run_lengths_give_the_mask(mask):
    compressed = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    runs = [0] * int(mask[0, 0]) + [len([*run]) for _, run in groupby(mask.T.ravel())]
    for counts in (compressed, runs):
        rle = as_rle({"size": mask.shape, "counts": counts}, mask.shape[::-1])
        assert rle["counts"] == compressed
        assert np.array_equal(decode_mask(rle), mask)


@pytest.mark.parametrize("polygons", [[SQUARE], SQUARE, [[0, 0, 7, 5], SQUARE], [SQUARE, SQUARE]])
def test_polygons_are_filled(polygons):
    expected = np.zeros((6, 8), bool)
    expected[2:5, 1:4] = True
    assert np.array_equal(decode_mask(as_rle(polygons, (8, 6))), expected)


@pytest.mark.parametrize(
    "nothing", [None, [], [[]], [[1, 1, 3, 3]], {"size": [6, 8], "counts": [48]}]
)
def test_a_mask_without_a_pixel_is_none(nothing):
    assert as_rle(nothing, (8, 6)) is None


@pytest.mark.parametrize(
    "damaged",
    [
        "text",
        7,
        {"counts": "0"},
        {"size": [8, 6], "counts": [0, 48]},
        {"size": [6, 8], "counts": [50, -2]},
        {"size": [6, 8], "counts": None},
        [SQUARE[:-1]],
        [[*SQUARE, 1e12, 0]],
        [[*SQUARE, None, 0]],
    ],
)
def test_a_damaged_mask_is_refused(damaged):
    with pytest.raises(InputError, match=r"; (correct|export)"):
        as_rle(damaged, (8, 6))


@given(st.text(max_size=12))
def test_any_string_is_refused_or_covers_the_image(counts):
    try:
        rle = as_rle({"size": [2, 3], "counts": counts}, (3, 2))
    except InputError:
        return
    assert rle is None or decode_mask(rle).shape == (2, 3)
