"""3D boxes and their captions, for rviz."""

from __future__ import annotations

from typing import Any

import numpy as np

from rgbd_detector_ros.drawing.overlay import class_colour
from rgbd_detector_ros.inference.detections import Detections
from rgbd_detector_ros.messages.vision import cuboid_messages, xyz

_TEXT_HEIGHT_M = 0.08
_OPACITY = 0.35
_DELETE_ALL, _CUBE, _TEXT = 3, 1, 9


def no_markers(kinds: Any) -> Any:
    return kinds.MarkerArray(markers=[kinds.Marker(action=_DELETE_ALL)])


def markers_message(kinds: Any, found: Detections, header: Any) -> Any:
    """It starts by deleting the last frame's."""
    message, (centres, axes, sizes) = no_markers(kinds), found.cuboids
    message.markers[0].header = header
    for index, box in cuboid_messages(kinds, found.cuboids):
        name, number = found.class_names[index], found.ids[index] if found.ids else index
        red, green, blue = np.divide(class_colour(name), 255).tolist()
        cube = kinds.Marker(header=header, ns="boxes", id=number, type=_CUBE)
        cube.pose, cube.scale = box.center, box.size
        cube.color = kinds.ColorRGBA(r=red, g=green, b=blue, a=_OPACITY)

        above = centres[index] + axes[index, :, 2] * (sizes[index, 2] / 2 + _TEXT_HEIGHT_M)
        label = kinds.Marker(header=header, ns="labels", id=number, type=_TEXT)
        label.pose, label.scale.z = kinds.Pose(position=xyz(kinds.Point, above)), _TEXT_HEIGHT_M
        label.color = kinds.ColorRGBA(r=red, g=green, b=blue, a=1.0)
        label.text = f"{name}#{number}"  # rviz draws a space a metre wide
        message.markers += [cube, label]
    return message
