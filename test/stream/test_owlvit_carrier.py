"""A textured card slides over a wall. The finder knows its true box, and may be slow."""

import cv2
import numpy as np
import pytest

from rgbd_detector_ros import Follower, Frame
from rgbd_detector_ros.inference.selection import NO_BOXES, ScoredBoxes
from rgbd_detector_ros.stream import owlvit_carrier
from rgbd_detector_ros.stream.owlvit_carrier import OwlVitCarrier

CELLS = np.random.default_rng(0).integers(0, 256, (2, 24, 32, 1), np.uint8).repeat(3, 3)
WALL, CARD = (cv2.resize(cells, (320, 240), interpolation=cv2.INTER_CUBIC) for cells in CELLS)


def true_box(number):
    return np.float32([40, 80, 120, 160]) + 4 * number * np.float32([1, 0, 1, 0])


class Scene:
    """A frame's number stands for its stamp and its pair."""

    def __init__(self):
        self.carrier, self.follower = OwlVitCarrier(), Follower()
        self.number, self.searched, self.meanwhile = 0, [], lambda: None

    def advance(self, frames=1, card=True):
        for _ in range(frames):
            self.number += 1
            rgb, (left, top, right, bottom) = WALL.copy(), true_box(self.number).astype(int)
            rgb[top:bottom, left:right] = CARD[:80, :80] if card else 0
            observation = self.follower.observe(Frame(rgb), self.number)
            carried = self.carrier.advance(observation, self.number, self.find)
        return carried

    def find(self, observation):
        self.searched.append(observation.stamp)
        self.meanwhile()
        return ScoredBoxes(true_box(observation.stamp)[None], np.ones(1), np.array(["card"]))


@pytest.fixture
def scene():
    scene = Scene()
    assert scene.advance(2).source is None
    return scene


def test_a_late_result_is_moved_into_the_present_frame_and_is_new_once(scene):
    scene.meanwhile = lambda: scene.advance(8)
    scene.carrier.refresh()
    for repeated in (set(), {"card"}, {"card"}):
        carried = scene.advance()
        assert (carried.source, carried.repeated) == (2, repeated)
        assert np.abs(carried.found.boxes[0] - true_box(scene.number)).max() < 6


def test_only_the_newest_frame_is_searched_and_only_once(scene):
    scene.carrier.refresh()
    scene.carrier.refresh()
    assert scene.searched == [2]


def test_a_box_goes_when_it_shows_something_else_or_is_not_found_again(scene):
    scene.carrier.refresh()
    assert len(scene.advance().found.boxes) == 1
    scene.find = lambda _: NO_BOXES
    assert not len(scene.advance(card=False).found.boxes)
    scene.carrier.refresh()
    carried = scene.advance()
    assert (carried.source, len(carried.found.boxes)) == (4, 0)


@pytest.mark.parametrize("event", ["time jumps back", "reset", "stuck"])
def test_a_result_is_dropped_if_flow_cannot_reach_it(scene, event, monkeypatch):
    def meanwhile():
        if event == "time jumps back":
            scene.number = 0
        elif event == "reset":
            scene.carrier.reset()
        else:
            monkeypatch.setattr(owlvit_carrier, "MAX_FRAMES_BEHIND", 2)
        scene.advance(3)

    scene.carrier.refresh()
    scene.advance()
    scene.meanwhile = meanwhile
    scene.carrier.refresh()
    assert scene.advance().source is None


def test_a_failure_ends_the_old_boxes_and_the_next_run_recovers(scene):
    scene.carrier.refresh()
    scene.advance()
    scene.meanwhile = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        scene.carrier.refresh()
    assert scene.advance().source is None
    scene.meanwhile = lambda: None
    scene.carrier.refresh()
    assert len(scene.advance().found.boxes) == 1
