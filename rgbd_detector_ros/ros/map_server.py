"""The object map's topics, TF frames, services and file."""

from __future__ import annotations

import logging
import math
import os
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rclpy.node import Node
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.mapping.files import load_map, save_map
from rgbd_detector_ros.mapping.object_map import ObjectMap
from rgbd_detector_ros.messages.objects import MapMessages
from rgbd_detector_ros.ros.message_types import MESSAGE_TYPES
from rgbd_detector_ros.ros.outputs import MAP_TOPICS
from rgbd_detector_ros.ros.tf import object_frame_prefix
from rgbd_detector_ros.stream.worker import NewestOnlyWorker

_PERIODS_S = {"publish": 0.5, "broadcast": 0.1, "save": 10.0}
_MAX_LOAD = 0.03  # of a core, for each of these; a large map is sent and saved less often

_log = logging.getLogger(__name__)


class MapServer:
    """Messages and files are made on a thread of its own, so a large map delays no detection."""

    def __init__(self, node: Node, map_file: str) -> None:
        """InputError if the file cannot be used."""
        self.object_map = ObjectMap()
        self.problem = ""
        """Why the last attempt to save the map failed, if it did."""
        self._node = node
        self._path: Path | None = None
        self._sending, self._saving = threading.Lock(), threading.RLock()
        self._published = self._saved = self.object_map.revision
        self._messages = MapMessages(MESSAGE_TYPES, object_frame_prefix(node))
        self._due = dict.fromkeys(_PERIODS_S, 0.0)
        self.use_file(map_file)
        self._publishers = {
            topic: node.create_publisher(message_type, topic, qos)
            for topic, (message_type, qos) in MAP_TOPICS.items()
        }
        self._services = [
            node.create_service(Trigger, "~/objects/save", self._on_save),
            node.create_service(Trigger, "~/objects/clear", self._on_clear),
        ]
        self._worker = NewestOnlyWorker("map")
        self.publish()

    def close(self) -> None:
        self._worker.stop()
        self.save_changes()
        for service in self._services:
            self._node.destroy_service(service)
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def use_file(self, map_file: str) -> None:
        """Load the file, or start it with the present map. After an InputError nothing changes."""
        path = Path(map_file) if map_file else None
        with self._saving:
            self.save_changes()
            if path and os.path.exists(path):
                if self.problem:
                    raise InputError(
                        f"{self.problem}; name a new file to keep the map, "
                        "or first set map_file to an empty text to give it up"
                    )
                snapshot = load_map(path)
                self.object_map.restore(snapshot)
                self._saved = self.object_map.revision
                _log.info("loaded %d objects from %s", len(snapshot.objects), path)
            elif path:  # written at once, so that a wrong folder shows now and not after a day
                save_map(path, self.object_map.snapshot())
            self._path, self.problem = path, ""

    def poll(self, tf_topic: str | None) -> None:
        """Call this several times a second, with a topic if the objects get TF frames."""
        revision = self.object_map.revision
        if revision != self._published:
            self._submit("publish", self.publish)
        if tf_topic:
            self._submit("broadcast", partial(self._broadcast, tf_topic))
        if self._path and revision != self._saved:
            self._submit("save", self.save_changes)

    def publish(self) -> None:
        """Publish the map if it has changed."""
        with self._sending:
            if (revision := self.object_map.revision) == self._published:
                return
            snapshot, self._published = self.object_map.snapshot(), revision
            self._messages.update(snapshot)
            stamp = self._node.get_clock().now().to_msg()
            self._publishers["~/objects"].publish(self._messages.detections(stamp))
            self._publishers["~/objects/markers"].publish(self._messages.markers())

    def save_changes(self) -> None:
        if self._path and self.object_map.revision != self._saved:
            logged = self.problem
            if not self._save() and self.problem != logged:
                _log.error("%s", self.problem)

    def _save(self) -> bool:
        with self._saving:
            revision = self.object_map.revision
            try:
                if self._path:
                    save_map(self._path, self.object_map.snapshot())
            except (InputError, OSError) as error:
                self.problem = f"the object map is not saved: {error}"
                return False
            self._saved, self.problem = revision, ""
            return True

    def _broadcast(self, topic: str) -> None:
        with self._sending:
            if topic not in self._publishers:
                self._publishers[topic] = self._node.create_publisher(TFMessage, topic, 10)
            message = self._messages.transforms(self._node.get_clock().now().to_msg())
            if message.transforms:
                self._publishers[topic].publish(message)

    def _submit(self, job: str, work: Callable[[], None]) -> None:
        def run() -> None:
            started, used = time.monotonic(), time.thread_time()
            try:
                work()
            finally:
                pause = max(0.9 * _PERIODS_S[job], (time.thread_time() - used) / _MAX_LOAD)
                self._due[job] = started + pause

        def report(error: Exception) -> None:
            _log.error("cannot %s the object map: %r", job, error, exc_info=error)

        if time.monotonic() >= self._due[job]:
            self._due[job] = math.inf
            self._worker.submit(run, report, key=job)

    def _on_save(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        if not self._path:
            return Trigger.Response(success=False, message="there is no file; set map_file")
        response.success = self._save()
        response.message = self.problem or f"saved to {self._path}"
        return response

    def _on_clear(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.message = f"removed {self.object_map.clear()} objects"
        response.success = True
        self.publish()
        return response
