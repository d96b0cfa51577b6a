"""3D boxes and their labels, for rviz."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rgbd_detector_ros.drawing.colours import Colour, box_colours
from rgbd_detector_ros.messages.vision import cuboid_messages, xyz

if TYPE_CHECKING:
    from rgbd_detector_ros.inference.detections import Detections

_TEXT_HEIGHT_M = 0.08
_OPACITY = 0.35
_DELETE_ALL, _CUBE, _TEXT = 3, 1, 9


def no_markers(types: Any) -> Any:
    return types.MarkerArray(markers=[types.Marker(action=_DELETE_ALL)])


def markers_message(types: Any, found: Detections, header: Any, lifetime: float) -> Any:
    """The first marker deletes the previous frame's. The others expire after `lifetime` seconds."""
    expiry = types.Duration(sec=int(lifetime), nanosec=int(lifetime % 1 * 1e9))
    message, colours = no_markers(types), box_colours(found.class_names, found.boxes)
    message.markers[0].header = header
    for index, box in cuboid_messages(types, found.cuboids):
        name, number = found.class_names[index], found.ids[index] if found.ids else index
        up = found.cuboids.axes[index, :, 2]
        for marker in box_markers(types, header, box, up, name, number, colours[index]):
            marker.lifetime = expiry
            message.markers.append(marker)
    return message


def box_markers(
    types: Any, header: Any, box: Any, up: np.ndarray, name: str, number: int, colour: Colour
) -> list[Any]:
    """A cube for a BoundingBox3D, and a label above it."""
    red, green, blue = np.divide(colour, 255).tolist()
    cube = types.Marker(header=header, ns="boxes", id=number, type=_CUBE)
    cube.pose, cube.scale = box.center, box.size
    cube.color = types.ColorRGBA(r=red, g=green, b=blue, a=_OPACITY)

    centre = box.center.position
    above = (centre.x, centre.y, centre.z) + up * (box.size.z / 2 + _TEXT_HEIGHT_M)
    label = types.Marker(header=header, ns="labels", id=number, type=_TEXT)
    label.pose, label.scale.z = types.Pose(position=xyz(types.Point, above)), _TEXT_HEIGHT_M
    label.color = types.ColorRGBA(r=red, g=green, b=blue, a=1.0)
    label.text = f"{name}#{number}"  # no space: rviz draws one a metre wide
    return [cube, label]
