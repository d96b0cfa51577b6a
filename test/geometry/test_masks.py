import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rgbd_detector_ros.geometry.masks import instance_image, paste_mask

SIZE = (160, 120)
CENTRES = (np.arange(32) + 0.5) / 32
DISC = 0.4 - np.hypot(*np.meshgrid(CENTRES - 0.5, CENTRES - 0.5))
FILLED = np.ones((1, 1))


@given(st.floats(-80, 200), st.floats(-80, 200), st.floats(0, 150), st.floats(0, 150))
def test_a_disc_is_pasted_as_the_ellipse_in_its_box(left, top, width, height):
    window, mask = paste_mask(DISC, np.array([left, top, left + width, top + height]), SIZE)
    image = np.zeros(SIZE[::-1], bool)
    image[window] = mask
    rows, columns = np.indices(image.shape) + 0.5
    across, down = (columns - left) / max(width, 1e-9), (rows - top) / max(height, 1e-9)
    radius = np.hypot(across - 0.5, down - 0.5)
    assert image[radius < 0.395].all()
    assert not image[radius > 0.405].any()


def test_a_cup_on_a_table_stays_visible_and_a_duplicate_does_not():
    table, cup, duplicate = [10, 10, 150, 110], [50, 50, 60, 60], [12, 12, 148, 108]
    masks = [paste_mask(FILLED, np.array(box), SIZE) for box in (table, cup, duplicate)]
    image = instance_image(masks, np.array([0.9, 0.5, 0.4]), SIZE)
    assert np.bincount(image.ravel()).tolist() == [160 * 120 - 14000, 13900, 100]
    assert (image[50:60, 50:60] == 2).all()
