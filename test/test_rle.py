import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from rgbd_detector_ros.rle import compress_runs, encode_rle, expand_runs

MARGINS = st.tuples(*[st.sampled_from([0, 0, 1, 40, 700])] * 2)


def reference(image):
    rle = coco_mask.encode(np.asfortranarray(image, np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40)), MARGINS, MARGINS)
def test_a_mask_in_a_window_is_encoded_as_pycocotools_encodes_the_image(mask, rows, columns):
    image = np.pad(mask, (rows, columns))
    window = np.s_[rows[0] : rows[0] + mask.shape[0], columns[0] : columns[0] + mask.shape[1]]
    assert encode_rle(window, mask, image.shape[::-1]) == reference(image)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (3, 3)])
def test_an_empty_mask_is_one_run(shape):
    window = np.s_[2 : 2 + shape[0], 1 : 1 + shape[1]]
    assert encode_rle(window, np.zeros(shape, bool), (7, 5)) == reference(np.zeros((5, 7)))


@given(st.lists(st.integers(0, 2**26), min_size=1, max_size=30))
def test_runs_of_any_length_are_compressed_as_pycocotools_does_and_come_back(runs):
    size = (1, sum(runs))
    counts = compress_runs(runs, size)["counts"]
    assert expand_runs(counts) == runs
    # pycocotools allows six characters for each run and none for the end of the string.
    padded = coco_mask.frPyObjects({"size": size[::-1], "counts": [*runs, 0, 0, 0]}, *size[::-1])
    assert padded["counts"].decode().startswith(counts)
