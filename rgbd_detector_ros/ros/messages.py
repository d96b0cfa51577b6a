"""Detections as vision_msgs. Every number is cast: a NumPy scalar would serialise as garbage."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from std_msgs.msg import Header
from vision_msgs.msg import (
    Detection2D,
    Detection2DArray,
    LabelInfo,
    ObjectHypothesisWithPose,
    VisionClass,
)

from rgbd_detector_ros.inference.detections import Detections


def detections_message(found: Detections, header: Header) -> Detection2DArray:
    detections = [_detection(found, index, header) for index in range(len(found))]
    return Detection2DArray(header=header, detections=detections)


def label_info_message(classes: Sequence[str], threshold: float, header: Header) -> LabelInfo:
    class_map = [VisionClass(class_id=index, class_name=name) for index, name in enumerate(classes)]
    return LabelInfo(header=header, class_map=class_map, threshold=float(threshold))


def read_detections(message: Detection2DArray) -> list[dict]:
    """The class, score, xyxy box and position (None if unknown) of each detection."""
    entries = []
    for detection in message.detections:
        result, centre = detection.results[0], detection.bbox.center.position
        x, y = detection.bbox.size_x / 2, detection.bbox.size_y / 2
        point = result.pose.pose.position
        entries.append(
            {
                "class": result.hypothesis.class_id,
                "score": result.hypothesis.score,
                "box": [centre.x - x, centre.y - y, centre.x + x, centre.y + y],
                "position": None if result.pose.covariance[0] < 0 else [point.x, point.y, point.z],
            }
        )
    return entries


def _detection(found: Detections, index: int, header: Header) -> Detection2D:
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id = found.class_names[index]
    result.hypothesis.score = float(found.scores[index])
    if np.isfinite(found.positions[index]).all():
        point = result.pose.pose.position
        point.x, point.y, point.z = found.positions[index].tolist()
    else:
        result.pose.covariance[0] = -1.0

    detection = Detection2D(header=header, results=[result])
    left, top, right, bottom = found.boxes[index].tolist()
    box = detection.bbox
    box.center.position.x, box.center.position.y = (left + right) / 2, (top + bottom) / 2
    box.size_x, box.size_y = right - left, bottom - top
    return detection
