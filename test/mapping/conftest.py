import numpy as np
import pytest

from rgbd_detector_ros import Follower
from rgbd_detector_ros.frames.pose import CameraPose
from rgbd_detector_ros.mapping.object_map import ObjectMap
from rgbd_detector_ros.mapping.views import View
from rgbd_detector_ros.testing.blocks import observe


class Robot:
    """Maps synthetic scenes at 5 Hz."""

    def __init__(self):
        self.map, self.follower, self.time = ObjectMap(), Follower(), 0.0

    def see(self, things, pose, seconds=1.0, drift=None, correction=None, bleed=0, **options):
        """`drift` is odometry's error, and `correction` the pose of odom in the map."""
        frame, found = observe(things, pose, bleed=bleed)
        in_odom = pose if drift is None else drift @ pose
        correction = np.eye(4) if correction is None else correction
        options = {"frame_id": "map", "odometry": ("odom", correction)} | options
        for _ in range(round(5 * seconds)):
            self.time += 0.2
            observation = self.follower.observe(frame, self.time, CameraPose("odom", in_odom))
            tracked = self.follower.merge(observation, found)
            depth, camera = frame.depth, frame.camera
            self.map.update(
                View(tracked, depth, camera, self.time, pose=correction @ in_odom, **options)
            )
        return self.objects

    @property
    def objects(self):
        return self.map.snapshot().objects

    @property
    def ids(self):
        return [(mapped.id, mapped.class_name) for mapped in self.objects]


@pytest.fixture(scope="session")
def new_robot():
    return Robot


@pytest.fixture
def robot():
    return Robot()
