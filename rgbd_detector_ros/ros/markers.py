"""3D boxes and their captions, for rviz."""

from __future__ import annotations

import numpy as np
from geometry_msgs.msg import Pose
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from rgbd_detector_ros.drawing.overlay import class_colour
from rgbd_detector_ros.inference.detections import Detections
from rgbd_detector_ros.ros.messages import cuboid_messages, point

_TEXT_HEIGHT_M = 0.08
_OPACITY = 0.35


def no_markers() -> MarkerArray:
    return MarkerArray(markers=[Marker(action=Marker.DELETEALL)])


def markers_message(found: Detections, header: Header) -> MarkerArray:
    """It starts by deleting the last frame's."""
    message, (centres, axes, sizes) = no_markers(), found.cuboids
    message.markers[0].header = header
    for index, box in cuboid_messages(found.cuboids):
        name, number = found.class_names[index], found.ids[index] if found.ids else index
        red, green, blue = np.divide(class_colour(name), 255).tolist()
        cube = Marker(header=header, ns="boxes", id=number, type=Marker.CUBE)
        cube.pose, cube.scale = box.center, box.size
        cube.color = ColorRGBA(r=red, g=green, b=blue, a=_OPACITY)

        above = centres[index] + axes[index, :, 2] * (sizes[index, 2] / 2 + _TEXT_HEIGHT_M)
        label = Marker(header=header, ns="labels", id=number, type=Marker.TEXT_VIEW_FACING)
        label.pose, label.scale.z = Pose(position=point(above)), _TEXT_HEIGHT_M
        label.color = ColorRGBA(r=red, g=green, b=blue, a=1.0)
        label.text = f"{name}#{number}"  # rviz draws a space a metre wide
        message.markers += [cube, label]
    return message
