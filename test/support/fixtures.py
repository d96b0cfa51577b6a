"""Fixtures for the whole development suite."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from geometry_msgs.msg import TransformStamped
from hypothesis import settings
from scipy.spatial.transform import Rotation

from rgbd_detector_ros import Detector, Frame
from rgbd_detector_ros.inference.inputs import prepare
from rgbd_detector_ros.inference.locating import locate
from rgbd_detector_ros.inference.segmenting import (
    blank_features,
    box_angles,
    in_batches,
    load_segmenter,
    make_prompts,
)
from rgbd_detector_ros.networks.architecture import Architecture
from rgbd_detector_ros.testing.sample import motorcycle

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
    """A real frame's colour image, depth image and camera."""
    return motorcycle()


@pytest.fixture(scope="session")
def detector():
    return Detector.load("cmac", device="cpu")


@pytest.fixture(scope="session")
def locate_boxes():
    """Segments and locates given boxes in a depth image, as a detector does in the dark."""
    segmenter, architecture = load_segmenter(), Architecture()

    def run(boxes, depth, camera, ground):
        frame = Frame(np.zeros((camera.height, camera.width, 3), np.uint8), depth, camera)
        inputs, features = prepare(frame, architecture, ground), blank_features(architecture)
        prompts = make_prompts(
            frame, ground, inputs, boxes, np.zeros(len(boxes), int), boxes, features
        )
        logits = in_batches(lambda *batch: segmenter(*map(torch.from_numpy, batch)), 1, prompts)
        return locate(prompts.points[0], logits, box_angles(prompts), ground.up)

    return run


@pytest.fixture(scope="session")
def encode_rvl():
    """A slow, plain RVL encoder (Wilson, 2017) to test the decoder against."""

    def encode(image):
        numbers, previous, at, pixels = [], 0, 0, image.astype(np.int16).ravel().tolist()
        while at < len(pixels):
            start = next((i for i in range(at, len(pixels)) if pixels[i]), len(pixels))
            end = next((i for i in range(start, len(pixels)) if not pixels[i]), len(pixels))
            numbers += [start - at, end - start]
            for value in pixels[start:end]:
                numbers.append((value - previous) << 1 ^ (value - previous) >> 31)
                previous = value
            at = end
        digits = []
        for number in numbers:
            groups = [int(digit) for digit in reversed(f"{number:o}")]
            digits += [f"{group | 8:x}" for group in groups[:-1]] + [str(groups[-1])]
        words = bytes.fromhex("".join(digits) + "0" * (-len(digits) % 8))
        size = np.array(image.shape[::-1], "<u4").tobytes()
        return size + np.frombuffer(words, ">u4").astype("<u4").tobytes()

    return encode


@pytest.fixture(scope="session")
def link():
    """Makes a TransformStamped from a translation and a rotation vector."""

    def make(parent, child, shift=(0, 0, 0), turn=(0, 0, 0), stamp=0.0):
        message = TransformStamped(child_frame_id=child)
        message.header.frame_id = parent
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(round(stamp * 1e9), 10**9)
        t, q = message.transform.translation, message.transform.rotation
        t.x, t.y, t.z = map(float, shift)
        q.x, q.y, q.z, q.w = Rotation.from_rotvec(np.array(turn, float)).as_quat().tolist()
        return message

    return make
