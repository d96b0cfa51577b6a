"""`~/instances` and `~/segmentation`, over real DDS."""

import numpy as np
import pytest

from rgbd_detector_ros import Detector


def pixels(image):
    dtype = {"16UC1": "<u2", "mono8": "u1"}[image.encoding]
    return np.frombuffer(image.data, dtype).reshape(image.height, image.width)


def test_masks_and_covariances_belong_to_the_detections_of_their_stamp(
    start_detector, messages, frame
):
    topics = ("instances", "segmentation", "detections_3d")
    with start_detector(model="cmac-fast", score_threshold=0.2) as harness:
        harness.wait_for_node()
        for topic in (*topics, "label_info"):
            harness.listen(topic)
        heard = harness.heard
        harness.play(messages, lambda: all(heard[t] for t in (*topics, "label_info")), rate=2)
        header = harness.send(*messages)
        harness.spin_until(
            lambda: all(heard[t][-1].header == header for t in (*topics, "detections"))
        )

    found = Detector.load("cmac-fast", "cpu").detect_frame(frame, 0.2)
    instances = pixels(heard["instances"][-1])
    assert instances.any()
    assert np.mean(instances != found.instances()) < 1e-3
    ids = {label.class_name: label.class_id for label in heard["label_info"][-1].class_map}
    results = [detection.results[0] for detection in heard["detections"][-1].detections]
    class_ids = np.array([255, *(ids[result.hypothesis.class_id] for result in results)])
    assert np.array_equal(pixels(heard["segmentation"][-1]), class_ids[instances])
    for topic in ("detections", "detections_3d"):
        covariance = heard[topic][-1].detections[0].results[0].pose.covariance.reshape(6, 6)
        assert covariance[:3, :3] == pytest.approx(
            found.covariances[0], abs=1e-2 * float(found.covariances[0].max())
        )
