"""A child process that publishes the node's pictures, masks and clouds.

Sending one to a viewer on a slow link can take seconds, and rclpy holds the GIL throughout.
"""

from __future__ import annotations

import signal
import struct
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import rclpy
from rclpy.node import Node
from rclpy.serialization import serialize_message
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CompressedImage, Image, PointCloud2

_HEADER = struct.Struct("<II")  # the topic's index, and the message's length


def relayed_type(name: str) -> type:
    return {"compressed": CompressedImage, "points": PointCloud2}.get(
        name.rpartition("/")[2], Image
    )


class ImageRelay:
    """Each topic has the type that `relayed_type` gives."""

    def __init__(self, node: Node, names: Sequence[str]) -> None:
        self._names = list(names)
        self._command = [
            *(sys.executable, "-m", __name__, f"{node.get_name()}_pictures", node.get_namespace()),
            *(f"{name}={node.resolve_topic_name(name)}" for name in names),
        ]
        self._closed = False
        self._restarting = threading.Lock()  # so that no process starts after `close`
        self._writing = threading.Lock()  # so that two threads' messages do not interleave
        self._process = self._start()

    def publish(self, name: str, message: Any) -> None:
        """Blocks while the previous message is still being sent, without holding the GIL."""
        with self._restarting:
            if self._closed:
                return
            if self._process.poll() is not None:
                self._stop()
                self._process = self._start()
        pipe, data = self._process.stdin, serialize_message(message)
        assert pipe is not None
        # Writing fails if the process has ended, or `close` has run.
        with self._writing, suppress(BrokenPipeError, ValueError):
            pipe.write(_HEADER.pack(self._names.index(name), len(data)) + data)
            pipe.flush()

    def close(self) -> None:
        with self._restarting:
            self._closed = True
            self._stop()

    def _start(self) -> subprocess.Popen[bytes]:
        # It exits when its input closes, so it cannot outlive the node. Its own session keeps
        # Ctrl-C from reaching it first.
        return subprocess.Popen(self._command, stdin=subprocess.PIPE, start_new_session=True)

    def _stop(self) -> None:
        # Leaving the process's context closes its pipe, which fails if data is still buffered.
        with suppress(BrokenPipeError), self._process as process:
            process.terminate()
            try:
                process.wait(1)
            except subprocess.TimeoutExpired:
                process.kill()


def _serve(name: str, namespace: str, *mappings: str) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = Node(name, namespace=namespace, start_parameter_services=False, enable_rosout=False)
    publishers = [
        node.create_publisher(relayed_type(key), topic, 1)
        for key, topic in (mapping.split("=") for mapping in mappings)
    ]
    with suppress(KeyboardInterrupt):
        while len(header := sys.stdin.buffer.read(_HEADER.size)) == _HEADER.size:
            index, length = _HEADER.unpack(header)
            if len(data := sys.stdin.buffer.read(length)) == length:
                publishers[index].publish(data)
    node.destroy_node()
    rclpy.shutdown()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _serve(*sys.argv[1:])
