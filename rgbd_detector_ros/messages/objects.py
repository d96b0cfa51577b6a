"""The object map as a Detection3DArray, as markers and as TF frames."""

from __future__ import annotations

from typing import Any, NamedTuple

from rgbd_detector_ros.drawing.colours import class_colour
from rgbd_detector_ros.mapping.object_map import Snapshot
from rgbd_detector_ros.mapping.objects import MapObject, cuboids_of
from rgbd_detector_ros.messages.markers import box_markers, no_markers
from rgbd_detector_ros.messages.vision import cuboid_messages, xyz


class _Messages(NamedTuple):
    detection: Any
    markers: list[Any]
    transform: Any


class MapMessages:
    """Keeps each object's messages until it changes, since a large map takes long to build."""

    def __init__(self, types: Any, frame_prefix: str) -> None:
        """An object's TF frame is the prefix and its id."""
        self._types, self._frame_prefix = types, frame_prefix
        self._header = types.Header()  # shared, so that one new stamp reaches every transform
        self._messages: dict[MapObject, _Messages] = {}

    def update(self, snapshot: Snapshot) -> None:
        if snapshot.frame_id != self._header.frame_id:
            self._header, self._messages = self._types.Header(frame_id=snapshot.frame_id), {}
        changed = [mapped for mapped in snapshot.objects if mapped not in self._messages]
        for index, box in cuboid_messages(self._types, cuboids_of(changed)):
            self._messages[changed[index]] = self._build(changed[index], box)
        self._messages = {mapped: self._messages[mapped] for mapped in snapshot.objects}

    def detections(self, stamp: Any) -> Any:
        self._header.stamp = stamp
        detections = [messages.detection for messages in self._messages.values()]
        return self._types.Detection3DArray(header=self._header, detections=detections)

    def markers(self) -> Any:
        message = no_markers(self._types)
        message.markers[0].header.frame_id = self._header.frame_id
        message.markers += [marker for entry in self._messages.values() for marker in entry.markers]
        return message

    def transforms(self, stamp: Any) -> Any:
        self._header.stamp = stamp
        transforms = [messages.transform for messages in self._messages.values()]
        return self._types.TFMessage(transforms=transforms)

    def _build(self, mapped: MapObject, box: Any) -> _Messages:
        types, header, name = self._types, self._header, mapped.class_name
        result = types.ObjectHypothesisWithPose()
        result.hypothesis.class_id, result.hypothesis.score = name, float(mapped.score)
        result.pose.pose = box.center
        # Without a stamp, rviz places a latched marker by the latest transform.
        timeless, up = types.Header(frame_id=header.frame_id), mapped.axes[:, 2]
        markers = box_markers(types, timeless, box, up, name, mapped.id, class_colour(name))
        for marker in markers:
            marker.frame_locked = True
        transform = types.Transform(
            translation=xyz(types.Vector3, mapped.position), rotation=box.center.orientation
        )
        child = f"{self._frame_prefix}{mapped.id}"
        return _Messages(
            types.Detection3D(header=header, results=[result], bbox=box, id=str(mapped.id)),
            markers,
            types.TransformStamped(header=header, child_frame_id=child, transform=transform),
        )
