import os
from pathlib import Path

import pytest
from hypothesis import settings

from rgbd_detector_ros import Detector
from rgbd_detector_ros.frames.sample import motorcycle

os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("RGBD_DETECTOR_DATA")
    if not folder:
        pytest.skip("RGBD_DETECTOR_DATA does not name a folder of real data")
    return Path(folder)


@pytest.fixture(scope="session")
def sample():
    """Real colour, depth and camera."""
    return motorcycle()


@pytest.fixture(scope="session")
def detector():
    return Detector.load("cmac", device="cpu")
