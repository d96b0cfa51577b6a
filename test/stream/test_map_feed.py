import logging
from dataclasses import replace

import pytest
from scipy.spatial.transform import Rotation

from rgbd_detector_ros import Follower
from rgbd_detector_ros.frames.transforms import TransformBuffer
from rgbd_detector_ros.mapping.object_map import ObjectMap
from rgbd_detector_ros.stream.health import Health
from rgbd_detector_ros.stream.map_feed import MapFeed
from rgbd_detector_ros.stream.settings import Settings
from rgbd_detector_ros.testing.blocks import Thing, looking, observe

POSE = looking((0, 0, 1.3), (2, 0, 0.2))


class Feed:
    """A camera on base_link, whose every frame is mapped at once."""

    def __init__(self, link):
        self.map, self.transforms, self.health = ObjectMap(), TransformBuffer(), Health()
        self.feed = MapFeed(self.map, self.transforms, self.health, "")
        turn = Rotation.from_matrix(POSE[:3, :3]).as_rotvec()
        self.transforms.add([link("base_link", "optical", POSE[:3, 3], turn)], static=True)
        self.frame, self.found = observe([Thing("box", (2, 0, 0.15), (0.3,) * 3)], POSE)

    def send(self, stamp, **settings):
        frame = replace(self.frame, stamp=stamp, frame_id="optical")
        settings = Settings(on_request=True, **settings)
        self.feed.add(Follower().observe(frame, stamp), self.found, settings, stamp + 2)
        return self.feed.flush(stamp)

    def objects(self):
        snapshot = self.map.snapshot()
        return [(snapshot.frame_id, item.id, round(item.position[0])) for item in snapshot.objects]


@pytest.fixture
def feed(link):
    return Feed(link)


def test_without_a_fixed_frame_it_says_so_once_and_maps_nothing(feed, caplog):
    with caplog.at_level(logging.INFO):
        assert feed.send(1) == feed.send(2) == feed.objects() == []
    assert caplog.text.count("nothing is mapped: there is no fixed frame") == 1
    assert feed.health.status()[0] == logging.INFO
    feed.send(3, map_file="objects.json")
    assert feed.health.status()[0] == logging.WARNING


def test_a_base_that_stands_still_can_be_named(feed):
    feed.send(1, fixed_frame="base_link")
    assert feed.objects() == [("base_link", 1, 2)]


def test_late_odometry_is_waited_for_but_not_for_ever(feed, link):
    feed.transforms.add([link("odom", "base_link", stamp=1)])
    assert feed.send(1.5) == []
    feed.transforms.add([link("odom", "base_link", (10, 0, 0), stamp=2)])
    assert feed.feed.flush(2)
    assert feed.objects() == [("odom", 1, 7)]
    assert feed.send(3) == feed.feed.flush(5) == []
    assert "misses the stamp" in feed.health.status()[2]["object map"]


def test_the_map_follows_localisation_as_it_starts_and_jumps(feed, link):
    feed.transforms.add([link("odom", "base_link")], static=True)
    feed.send(1)
    feed.transforms.add([link("map", "odom", (10, 0, 0), stamp=1)])
    feed.send(9)  # localisation has said nothing since
    assert feed.objects() == [("map", 1, 12)]
    feed.transforms.add([link("map", "odom", (13, 0, 0), stamp=10)])
    feed.send(10)
    assert feed.objects() == [("map", 1, 15)]
