"""Detections as vision_msgs. Every number is cast: a NumPy scalar would serialise as garbage.

`types` has the message classes as attributes.
"""

from __future__ import annotations

import array
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from rgbd_detector_ros.frames.transforms import quaternion

if TYPE_CHECKING:  # reading detections from a bag should not wait for torch
    from rgbd_detector_ros.geometry.cuboids import Cuboids
    from rgbd_detector_ros.inference.detections import Detections

_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 80)


def detections_message(types: Any, found: Detections, header: Any) -> Any:
    detections = [_detection(types, found, index, header) for index in range(len(found))]
    return types.Detection2DArray(header=header, detections=detections)


def detections_3d_message(types: Any, found: Detections, header: Any) -> Any:
    detections = [
        types.Detection3D(
            header=header, results=[_result(types, found, index)], bbox=box, id=_id(found, index)
        )
        for index, box in cuboid_messages(types, found.cuboids)
    ]
    return types.Detection3DArray(header=header, detections=detections)


def cuboid_messages(types: Any, cuboids: Cuboids) -> Iterator[tuple[int, Any]]:
    """The index and box of each object that has depth."""
    known = np.flatnonzero(np.isfinite(cuboids.centres).all(1))
    orientations = quaternion(cuboids.axes[known]).tolist()
    for index, (x, y, z, w) in zip(known.tolist(), orientations, strict=True):
        orientation = types.Quaternion(x=x, y=y, z=z, w=w)
        centre = types.Pose(
            position=xyz(types.Point, cuboids.centres[index]), orientation=orientation
        )
        yield (
            index,
            types.BoundingBox3D(center=centre, size=xyz(types.Vector3, cuboids.sizes[index])),
        )


def xyz(message_type: Any, values: np.ndarray) -> Any:
    x, y, z = values.tolist()
    return message_type(x=x, y=y, z=z)


def jpeg_message(types: Any, rgb: np.ndarray, header: Any) -> Any:
    data = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), _JPEG)[1].tobytes()
    encoding = "rgb8; jpeg compressed bgr8"
    return types.CompressedImage(header=header, format=encoding, data=array.array("B", data))


def label_info_message(types: Any, classes: Sequence[str], threshold: float, header: Any) -> Any:
    class_map = [
        types.VisionClass(class_id=index, class_name=name) for index, name in enumerate(classes)
    ]
    return types.LabelInfo(header=header, class_map=class_map, threshold=float(threshold))


def read_detections(message: Any) -> list[dict]:
    """The class, score, xyxy box and position (None if unknown) of each detection."""
    entries = []
    for detection in message.detections:
        if not detection.results:
            continue
        result = max(detection.results, key=lambda result: result.hypothesis.score)
        centre = detection.bbox.center.position
        x, y = detection.bbox.size_x / 2, detection.bbox.size_y / 2
        position = result.pose.pose.position
        entries.append(
            {
                "class": result.hypothesis.class_id,
                "score": result.hypothesis.score,
                "box": [centre.x - x, centre.y - y, centre.x + x, centre.y + y],
                "position": None
                if result.pose.covariance[0] < 0
                else [position.x, position.y, position.z],
            }
        )
    return entries


def _id(found: Detections, index: int) -> str:
    return str(found.ids[index]) if found.ids else ""


def _result(types: Any, found: Detections, index: int) -> Any:
    result = types.ObjectHypothesisWithPose()
    result.hypothesis.class_id = found.class_names[index]
    result.hypothesis.score = float(found.scores[index])
    if np.isfinite(found.positions[index]).all():
        result.pose.pose.position = xyz(types.Point, found.positions[index])
        if np.isfinite(found.covariances[index]).all():
            # The other three rows and columns are those of the orientation.
            result.pose.covariance[:] = np.pad(found.covariances[index], (0, 3)).ravel()
    else:
        result.pose.covariance[0] = -1.0
    return result


def _detection(types: Any, found: Detections, index: int, header: Any) -> Any:
    detection = types.Detection2D(
        header=header, results=[_result(types, found, index)], id=_id(found, index)
    )
    left, top, right, bottom = found.boxes[index].tolist()
    box = detection.bbox
    box.center.position.x, box.center.position.y = (left + right) / 2, (top + bottom) / 2
    box.size_x, box.size_y = right - left, bottom - top
    return detection
