import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbd_detector_ros.frames.pairing import PATIENCE_S, Pairer


def play(pairer, frames, depth_every=1, skew=0.0, depth_lag=0, start=0.0):
    """Feed 30 Hz streams whose images are their frame numbers, and return what comes out."""
    results = []
    for tick in range(frames + abs(depth_lag)):
        colour, depth = tick - max(0, -depth_lag), tick - max(0, depth_lag)
        if 0 <= colour < frames:
            results.append(pairer.add_colour(100 + colour / 30, colour, start + tick / 30))
        if 0 <= depth < frames and depth % depth_every == 0:
            results.append(pairer.add_depth(100 + depth / 30 + skew, depth, start + tick / 30))
    return [each for each in results if each]


@given(st.integers(1, 3), st.floats(-0.012, 0.012), st.integers(-5, 5))
def test_true_pairs_whatever_the_rates_skew_and_order(depth_every, skew, depth_lag):
    pairs = play(Pairer(0.05), 60, depth_every, skew, depth_lag)
    assert pairs[-15:] == [(frame, frame) for frame in range(0, 60, depth_every)][-15:]


def test_every_loop_of_a_bag_gives_the_same_pairs():
    pairer = Pairer(0.05)
    loops = [play(pairer, 40, depth_every=2, start=loop * 40 / 30) for loop in range(3)]
    assert loops == [[(frame, frame) for frame in range(0, 40, 2)]] * 3


def test_colour_goes_on_while_depth_fails_and_pairs_again_after():
    pairer = Pairer(0.05)
    alone = play(pairer, 60, skew=5)
    assert alone[-30:] == [(frame, None) for frame in range(30, 60)]
    assert round(pairer.gap, 3) == 5
    assert play(pairer, 30, start=2)[-25:] == [(frame, frame) for frame in range(5, 30)]


def test_a_lone_colour_image_is_released_once():
    pairer = Pairer(0.05)
    assert pairer.add_colour(1.0, "colour", now=0) is None
    assert pairer.overdue(PATIENCE_S / 2) is None
    assert pairer.overdue(PATIENCE_S) == ("colour", None)
    assert pairer.overdue(2 * PATIENCE_S) is None


def test_an_offset_gives_true_pairs():
    assert play(Pairer(0.05, -0.05), 30, skew=0.05) == [(frame, frame) for frame in range(30)]


def test_a_lone_stamp_of_zero_is_skipped():
    pairer = Pairer(0.05)
    play(pairer, 10)
    assert pairer.add_colour(0, "lone", now=1) is pairer.add_depth(0, "lone", now=1) is None
    assert pairer.overdue(now=9) is None
    assert pairer.add_depth(100.4, "next", now=1) is None
    assert pairer.add_colour(100.4, "next", now=1) == ("next", "next")


@pytest.mark.parametrize("depth_stamp", [0, 5000])
def test_images_without_stamps_pair_by_arrival(depth_stamp, caplog):
    pairer = Pairer(0.05)
    for frame in range(3):
        assert pairer.add_colour(0, frame, now=frame) is None
        assert pairer.add_depth(depth_stamp * (1 + frame), frame, frame + 0.1) == (frame, frame)
    assert caplog.text.count("paired by arrival") == 1


def test_depth_that_comes_too_late_does_not_turn_time_back():
    pairer = Pairer(0.05)
    pairer.add_colour(0.5, "oldest", now=0)
    pairer.add_colour(1.0, "old", now=0.5)
    assert pairer.add_colour(2.0, "new", now=1) == ("new", None)
    assert pairer.add_depth(1.0, "old", now=1) is None
    assert pairer.add_colour(3.0, "next", now=2) is None
    assert pairer.add_depth(3.0, "next", now=2) == ("next", "next")


def test_depth_that_is_late_pairs_but_stamps_far_apart_do_not():
    assert play(Pairer(0.05), 60, depth_lag=17)[-30:] == [(frame, frame) for frame in range(30, 60)]
    assert {depth for _, depth in play(Pairer(0.05), 60, skew=0.7)} == {None}


def test_no_colour_image_is_given_twice():
    pairer = Pairer(0.05)
    pairer.add_colour(1.0, "first", now=0)
    assert pairer.add_colour(2.0, "second", now=1) == ("second", None)
    assert pairer.add_depth(2.0, "second", now=1) is None
