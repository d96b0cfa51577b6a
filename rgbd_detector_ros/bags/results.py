"""Writes the detections in a recording as another recording or as a video."""

from __future__ import annotations

import math
import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from rgbd_detector_ros.bags.types import RecordedTypes, typestore
from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.messages.diagnostics import diagnostics_message
from rgbd_detector_ros.messages.images import mask_images, raw_image_message
from rgbd_detector_ros.messages.markers import markers_message
from rgbd_detector_ros.messages.transforms import static_links_message
from rgbd_detector_ros.messages.vision import (
    detections_3d_message,
    detections_message,
    jpeg_message,
    label_info_message,
)
from rgbd_detector_ros.stream.camera_stream import CameraStream
from rgbd_detector_ros.stream.target_frame import Stamped

_CODECS = {".mp4": "mp4v", ".avi": "MJPG"}
_NODE = "/rgbd_detector"
_TYPES: Any = RecordedTypes()
_TYPES.KeyValue = typestore().types["diagnostic_msgs/msg/KeyValue"]  # two packages have one
_LATCHED_TOPICS = ("/tf_static", f"{_NODE}/label_info")
_LATCHED = Qos(
    history=QosHistory.KEEP_LAST,
    depth=1,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=QosTime(0, 0),
    lifespan=QosTime(0, 0),
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=QosTime(0, 0),
    avoid_ros_namespace_conventions=False,
)


class ResultBag(ExitStack):
    """A ROS 2 bag's folder, with one MCAP file of the node's topics."""

    def __init__(
        self, folder: Path, stream: CameraStream, classes: Sequence[str], hardware: str
    ) -> None:
        super().__init__()
        _prepare_new(folder)
        self._folder, self._stream, self._hardware = folder, stream, hardware
        self._classes = classes
        self._writer = Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP)
        # A frame's mask images take a megabyte raw. MCAP readers undo this compression themselves.
        self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._writer.open()
        self.callback(self._close)  # also after Ctrl-C, when the writer's own exit would discard it
        self._connections: dict[str, Any] = {}
        self._diagnostics_due, self._link_count = -math.inf, 0
        self._failure: OSError | None = None

    def write(
        self, time: float, result: Stamped, result_3d: Stamped | None, overlay: np.ndarray
    ) -> None:
        header, stream = _header(result), self._stream
        messages = {
            f"{_NODE}/detections": detections_message(_TYPES, result.detections, header),
            f"{_NODE}/overlay/compressed": jpeg_message(_TYPES, overlay, header),
        }
        for name, image in mask_images(result.detections, self._classes).items():
            messages[f"{_NODE}/{name}"] = raw_image_message(_TYPES, *image, header)
        if not self._connections:
            threshold = stream.settings.score_threshold
            labels = label_info_message(_TYPES, self._classes, threshold, header)
            messages = {f"{_NODE}/label_info": labels, **messages}
        if result_3d is not None:
            in_target = (_TYPES, result_3d.detections, _header(result_3d))
            messages[f"{_NODE}/detections_3d"] = detections_3d_message(*in_target)
            messages[f"{_NODE}/markers"] = markers_message(*in_target, stream.marker_lifetime)
        if len(links := stream.optical_frames.added_links) > self._link_count:
            self._link_count = len(links)
            messages["/tf_static"] = static_links_message(_TYPES, links)
        if time >= self._diagnostics_due:
            self._diagnostics_due = time + 1
            messages["/diagnostics"] = diagnostics_message(
                _TYPES, _NODE, self._hardware, stream.health.status(), header.stamp
            )
        try:
            for topic, message in messages.items():
                self._write_message(topic, time, message)
        except OSError as error:
            self._failure = error
            raise

    def _write_message(self, topic: str, time: float, message: Any) -> None:
        message_type = message.__msgtype__
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic,
                message_type,
                typestore=typestore(),
                offered_qos_profiles=[_LATCHED] if topic in _LATCHED_TOPICS else [],
            )
        data = typestore().serialize_cdr(message, message_type)
        self._writer.write(self._connections[topic], round(1e9 * time), data)

    def _close(self) -> None:
        try:
            self._writer.close()
        except OSError as error:
            self._failure = error
        if self._failure is not None:
            shutil.rmtree(self._folder)
            raise InputError(
                f"{self._folder} cannot be written: {self._failure.strerror}; check the free space"
            ) from self._failure


class Video(ExitStack):
    """Plays at the recording's pace: a picture stays until the next is due, for at most 1 s."""

    RATE = 30

    def __init__(self, path: Path) -> None:
        super().__init__()
        if path.suffix.lower() not in _CODECS:
            raise InputError(f"{path}: not a video file name; end it with {' or '.join(_CODECS)}")
        _prepare_new(path)
        self._path = path
        self._writer: cv2.VideoWriter | None = None
        self._picture: np.ndarray = np.zeros(0, np.uint8)
        self._tick = self._frames_written = 0

    def write(self, time: float, overlay: np.ndarray) -> None:
        picture, tick = cv2.cvtColor(overlay, cv2.COLOR_RGB2BGR), round(self.RATE * time)
        if self._writer is None:
            self._writer, self._picture, self._tick = self._open(picture), picture, tick - 1
        if tick == self._tick:
            return
        repeats = [self._picture] * min(tick - self._tick - 1, self.RATE)
        self._picture, self._tick = cv2.resize(picture, self._picture.shape[1::-1]), tick
        for shown in (*repeats, self._picture):
            self._writer.write(shown)
            self._frames_written += 1

    def _open(self, picture: np.ndarray) -> cv2.VideoWriter:
        codec = cv2.VideoWriter.fourcc(*_CODECS[self._path.suffix.lower()])
        writer = cv2.VideoWriter(str(self._path), codec, self.RATE, picture.shape[1::-1])
        if not writer.isOpened():
            self._path.unlink(missing_ok=True)
            raise InputError(
                f"{self._path} cannot be written; check its folder and the free space, or try .avi"
            )
        self.callback(self._verify)
        self.callback(writer.release)
        return writer

    def _verify(self) -> None:
        """OpenCV does not report failed writes, so the file is read back."""
        video, frames = cv2.VideoCapture(str(self._path)), 0
        while video.grab():
            frames += 1
        video.release()
        if frames < self._frames_written:
            self._path.unlink(missing_ok=True)
            raise InputError(
                f"{self._path} cannot be written: only {frames} of {self._frames_written} frames "
                "can be read back; check the free space"
            )


def _header(result: Stamped) -> Any:
    # A ROS 1 bag's stamp is of another class.
    stamp = _TYPES.Time(sec=result.stamp.sec, nanosec=result.stamp.nanosec)
    return _TYPES.Header(stamp=stamp, frame_id=result.frame_id)


def _prepare_new(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} exists; choose a new name, so that nothing is overwritten")
    path.parent.mkdir(parents=True, exist_ok=True)
