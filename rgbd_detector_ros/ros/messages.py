"""Detections as vision_msgs. Every number is cast: a NumPy scalar would serialise as garbage."""

from __future__ import annotations

import array
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header
from vision_msgs.msg import (
    BoundingBox3D,
    Detection2D,
    Detection2DArray,
    Detection3D,
    Detection3DArray,
    LabelInfo,
    ObjectHypothesisWithPose,
    VisionClass,
)

from rgbd_detector_ros.frames.transforms import quaternion
from rgbd_detector_ros.geometry.cuboids import Cuboids
from rgbd_detector_ros.inference.detections import Detections

_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 80)


def detections_message(found: Detections, header: Header) -> Detection2DArray:
    detections = [_detection(found, index, header) for index in range(len(found))]
    return Detection2DArray(header=header, detections=detections)


def detections_3d_message(found: Detections, header: Header) -> Detection3DArray:
    detections = [
        Detection3D(header=header, results=[_result(found, index)], bbox=box, id=_id(found, index))
        for index, box in cuboid_messages(found.cuboids)
    ]
    return Detection3DArray(header=header, detections=detections)


def cuboid_messages(cuboids: Cuboids) -> Iterator[tuple[int, BoundingBox3D]]:
    """The index and box of each object that has depth."""
    known = np.flatnonzero(np.isfinite(cuboids.centres).all(1))
    turns = quaternion(cuboids.axes[known]).tolist()
    for index, (x, y, z, w) in zip(known.tolist(), turns, strict=True):
        turn = Quaternion(x=x, y=y, z=z, w=w)
        centre = Pose(position=point(cuboids.centres[index]), orientation=turn)
        yield index, BoundingBox3D(center=centre, size=point(cuboids.sizes[index], Vector3))


def point(values: np.ndarray, kind: type = Point) -> Point:
    x, y, z = values.tolist()
    return kind(x=x, y=y, z=z)


def jpeg_message(rgb: np.ndarray, header: Header) -> CompressedImage:
    data = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), _JPEG)[1].tobytes()
    kind = "rgb8; jpeg compressed bgr8"
    return CompressedImage(header=header, format=kind, data=array.array("B", data))


def label_info_message(classes: Sequence[str], threshold: float, header: Header) -> LabelInfo:
    class_map = [VisionClass(class_id=index, class_name=name) for index, name in enumerate(classes)]
    return LabelInfo(header=header, class_map=class_map, threshold=float(threshold))


def read_detections(message: Detection2DArray) -> list[dict]:
    """The class, score, xyxy box and position (None if unknown) of each detection."""
    entries = []
    for detection in message.detections:
        result, centre = detection.results[0], detection.bbox.center.position
        x, y = detection.bbox.size_x / 2, detection.bbox.size_y / 2
        place = result.pose.pose.position
        entries.append(
            {
                "class": result.hypothesis.class_id,
                "score": result.hypothesis.score,
                "box": [centre.x - x, centre.y - y, centre.x + x, centre.y + y],
                "position": None if result.pose.covariance[0] < 0 else [place.x, place.y, place.z],
            }
        )
    return entries


def _id(found: Detections, index: int) -> str:
    return str(found.ids[index]) if found.ids else ""


def _result(found: Detections, index: int) -> ObjectHypothesisWithPose:
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id = found.class_names[index]
    result.hypothesis.score = float(found.scores[index])
    if np.isfinite(found.positions[index]).all():
        result.pose.pose.position = point(found.positions[index])
    else:
        result.pose.covariance[0] = -1.0
    return result


def _detection(found: Detections, index: int, header: Header) -> Detection2D:
    detection = Detection2D(header=header, results=[_result(found, index)], id=_id(found, index))
    left, top, right, bottom = found.boxes[index].tolist()
    box = detection.bbox
    box.center.position.x, box.center.position.y = (left + right) / 2, (top + bottom) / 2
    box.size_x, box.size_y = right - left, bottom - top
    return detection
