import json
from types import SimpleNamespace

import pytest

from rgbd_detector_ros.stream.receiver import ImagePair
from rgbd_detector_ros.stream.requests import Requests
from rgbd_detector_ros.stream.target_frame import Stamped
from rgbd_detector_ros.testing.blocks import Thing, looking, observe


@pytest.fixture(scope="module")
def result():
    _, found = observe([Thing("gerät", (2, 0, 1), (0.4,) * 3)], looking((0, 0, 1), (1, 0, 1)))
    return Stamped(found, SimpleNamespace(sec=7, nanosec=123456789), "optical", 1)


def pair(time, why_no_depth=""):
    return ImagePair(None, None, time, 1, why_no_depth)


def test_each_request_is_answered_from_a_frame_that_arrived_after_it(result):
    now = [10]
    requests = Requests(lambda: None, lambda: now[0])
    first = requests.open([""], 5)
    now[0] = 11
    second = requests.open([""], 5)
    assert not requests.want("", pair(9.9))
    requests.answer("", pair(10.5), result)
    assert requests.pop_finished() == [first]
    requests.answer("", pair(11.5), result)
    assert requests.pop_finished() == [second]
    assert not requests.want("", pair(12))
    success, text = first.response(str)
    assert success
    assert json.loads(text)["stamp"] == {"sec": 7, "nanosec": 123456789}
    assert '"class": "gerät"' in text
    assert json.loads(text)["objects"][0]["position"] == pytest.approx([0, 0, 1.8], abs=0.01)


def test_a_frame_that_lacks_its_depth_is_taken_only_after_a_second():
    requests = Requests(lambda: None, lambda: 0)
    requests.open([""], 5)
    assert [requests.want("", pair(time, "lost")) for time in (0.5, 1.1)] == [False, True]


def test_a_silent_camera_costs_the_others_nothing_but_the_wait(result):
    now = [0]
    requests = Requests(lambda: None, lambda: now[0])
    both, alone = requests.open(["front", "rear"], 5), requests.open(["rear"], 5)
    requests.answer("front", pair(1), result)
    assert requests.pop_finished() == []
    now[0] = 5
    assert requests.pop_finished() == [both, alone]
    success, text = both.response(lambda _: "silent")
    assert success
    assert json.loads(text)["cameras"]["rear"] == {"error": "silent"}
    assert alone.response(lambda _: "silent") == (False, "rear: silent")
