"""The messages of a ROS 2 folder, a bare .db3 or .mcap file, or a ROS 1 bag."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from rosbags import rosbag1, rosbag2

from rgbd_detector_ros.bags.salvage import SCANNERS, Entry, has_open_log
from rgbd_detector_ros.bags.types import typestore
from rgbd_detector_ros.errors import InputError

_ROS1_SUFFIXES = (".bag", ".active")

_log = logging.getLogger(__name__)


class Record(NamedTuple):
    topic: str
    time: float
    """When it was recorded, in seconds."""
    message: Any


def is_recording(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").exists() or any(
            each.suffix in SCANNERS for each in path.iterdir()
        )
    return path.suffix in SCANNERS


class Recording(ExitStack):
    """Damaged files are read up to the damage. `damage` then says so, and it is logged."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        if not path.exists() or not is_recording(path):
            raise InputError(f"{path}: no recording; give a bag's folder, .mcap, .db3 or .bag")
        self.path = path
        self.kinds: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self.damage: list[str] = []
        self._ros1 = path.suffix in _ROS1_SUFFIXES
        self._parts: list[Any] = []
        with ExitStack() as unless_opened:
            unless_opened.callback(self.close)
            self._open_parts()
            unless_opened.pop_all()

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """In the order of recording."""
        store = typestore(self._ros1)
        deserialize = store.deserialize_ros1 if self._ros1 else store.deserialize_cdr
        for part in self._parts:
            for topic, kind, time, data in self._up_to_the_damage(part, topics):
                try:
                    message = deserialize(data, kind)
                except Exception:  # rosbags fails with whatever the bytes lead to
                    self._note(f"{self.path}: {topic} has messages that are no {kind}; skipped")
                else:
                    yield Record(topic, time / 1e9, message)

    def first(self, topic: str) -> Any:
        return next((each.message for each in self.records([topic])), None)

    def _open_parts(self) -> None:
        if self.path.is_dir() and not self._open(self.path):
            files = [each for each in self.path.iterdir() if each.suffix in SCANNERS]
            files.sort(key=lambda each: [*map(int, re.findall(r"\d+", each.name)), len(each.name)])
            self._ros1 = any(each.suffix in _ROS1_SUFFIXES for each in files)
        else:
            files = [] if self._parts else [self.path]
        for file in files:
            if has_open_log(file) or not self._open(file):
                self._salvage(file)
        if not self.counts.total():
            raise InputError(f"{self.path}: no message can be read; it is empty, or no recording")

    def _open(self, path: Path) -> bool:
        try:
            reader = (rosbag1 if path.suffix in _ROS1_SUFFIXES else rosbag2).Reader(path)
            self._parts.append(self.enter_context(reader))
        except PermissionError:
            raise
        except Exception:  # each storage has errors of its own
            return False
        for connection in reader.connections:
            self.kinds[connection.topic] = connection.msgtype
            self.counts[connection.topic] += connection.msgcount
        return True

    def _salvage(self, file: Path) -> None:
        before = self.counts.total()
        with suppress(Exception):
            for topic, kind, _, _ in SCANNERS[file.suffix](file):
                self.kinds[topic] = kind
                self.counts[topic] += 1
        self._parts.append(file)
        self._note(
            f"{file} is cut short or has no index: read {self.counts.total() - before} messages"
        )

    def _up_to_the_damage(self, part: Any, topics: Collection[str]) -> Iterator[Entry]:
        if isinstance(part, Path):
            with suppress(Exception):
                yield from (each for each in SCANNERS[part.suffix](part) if each[0] in topics)
            return
        wanted, count = [each for each in part.connections if each.topic in topics], 0
        try:
            for connection, time, data in part.messages(wanted) if wanted else ():
                count += 1
                yield connection.topic, connection.msgtype, time, data
        except Exception as error:
            self._note(f"{part.path} is damaged ({error}): read {count} messages")

    def _note(self, text: str) -> None:
        if text not in self.damage:
            self.damage.append(text)
            _log.warning("%s", text)
