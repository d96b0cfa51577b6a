from dataclasses import replace

import numpy as np
import pytest
from std_msgs.msg import Header

from rgbd_detector_ros import Detections
from rgbd_detector_ros.bags.types import RecordedTypes
from rgbd_detector_ros.geometry.cuboids import Cuboids
from rgbd_detector_ros.inference.detections import RjaAttention
from rgbd_detector_ros.messages.images import mask_images
from rgbd_detector_ros.messages.vision import detections_3d_message, detections_message
from rgbd_detector_ros.ros.message_types import MESSAGE_TYPES

COVARIANCE = np.float32([[4, 1, 2], [1, 5, 3], [2, 3, 9]]) / 1024


def table_and_cup(names):
    positions = np.ones((2, 3), np.float32)
    return Detections(
        np.array([[0.0, 2, 8, 6], [1, 1, 3, 4]]),
        np.array([0.9, 0.5]),
        names,
        positions,
        Cuboids(positions, np.stack([np.eye(3)] * 2), positions),
        RjaAttention(np.ones((1, 1)), np.ones((2, 2)), (9, 7)),
        None,
        image_size=(9, 7),
    )


@pytest.mark.parametrize(
    ("count", "encoding", "background"),
    [(2, "mono8", 255), (255, "mono8", 255), (256, "mono16", 65535)],
)
def test_background_is_no_classs_id(count, encoding, background):
    classes = tuple(f"class_{number}" for number in range(count))
    found = table_and_cup([classes[0], classes[-1]])
    images = mask_images(found, classes)
    (instances, instances_encoding), (ids, ids_encoding) = (
        images["instances"],
        images["segmentation"],
    )
    assert (instances.dtype, instances_encoding, ids_encoding) == (np.uint16, "16UC1", encoding)
    assert instances[[0, 5, 3], 2].tolist() == [0, 1, 2]
    assert ids[[0, 5, 3], 2].tolist() == [background, 0, count - 1]
    assert np.array_equal(
        mask_images(found[:0], classes)["segmentation"][0], np.full((7, 9), background)
    )


@pytest.mark.parametrize("types", [MESSAGE_TYPES, RecordedTypes()])
@pytest.mark.parametrize("build", [detections_message, detections_3d_message])
def test_the_covariance_fills_the_positions_block(types, build):
    covariances = np.stack([COVARIANCE, np.full((3, 3), np.nan)])
    found = replace(table_and_cup(["table", "cup"]), covariances=covariances)
    known, unknown = (
        np.reshape(detection.results[0].pose.covariance, (6, 6))
        for detection in build(types, found, Header()).detections
    )
    assert np.array_equal(known[:3, :3], COVARIANCE)
    assert np.count_nonzero(known) == 9
    assert not unknown.any()
