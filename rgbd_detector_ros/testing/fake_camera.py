"""The real node in a process of its own, with a camera and a listener on its topics.

The demo, the benchmarks and the tests all drive the node through this.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from posixpath import join
from typing import IO, Any

import numpy as np
import rclpy
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.frames.camera import MILLIMETRES, Camera
from rgbd_detector_ros.ros.bridge import image_message
from rgbd_detector_ros.ros.image_relay import relayed_type
from rgbd_detector_ros.ros.outputs import MAP_TOPICS, topics
from rgbd_detector_ros.stream.dds import receiving_large_images

OPTICAL_FRAME = "camera_optical_frame"


class FakeCamera:
    def __init__(
        self,
        node: Node,
        process: subprocess.Popen,
        name: str = "",
        executor: SingleThreadedExecutor | None = None,
    ) -> None:
        self.node = node
        self.process = process
        self.heard: dict[str, list[Any]] = defaultdict(list)
        """The messages of each topic that is listened to."""
        self.latencies: list[float] = []
        """Seconds from each frame's stamp to the arrival of its detections."""
        self._executor = executor or SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self.colour = node.create_publisher(Image, join(name, "rgb/image"), 3)
        self.depth = node.create_publisher(Image, join(name, "depth/image"), 3)
        self.info = node.create_publisher(CameraInfo, join(name, "rgb/camera_info"), 3)
        node.create_subscription(
            Detection2DArray, join("rgbd_detector", name, "detections"), self._on_detections, 10
        )

    def named(self, name: str) -> FakeCamera:
        """One of the node's `cameras`. Spinning any of them serves all."""
        return FakeCamera(self.node, self.process, name, self._executor)

    def listen(self, name: str) -> None:
        """Keep the newest message of one of the node's topics, named without `~/`."""

        def keep_newest(message: Any) -> None:
            self.heard[name] = [message]

        topic = name if name.startswith("/") else f"~/{name}"
        known = topics(["", name.partition("/")[0]]) | MAP_TOPICS
        message_type, qos = known.get(topic, (relayed_type(name), 1))
        self.node.create_subscription(
            message_type, topic.replace("~", "rgbd_detector"), keep_newest, qos
        )

    def call(self, service_type: Any, service: str, **fields: object) -> Any:
        client = self.node.create_client(service_type, f"rgbd_detector/{service}")
        try:
            self.spin_until(client.service_is_ready)
            future = client.call_async(service_type.Request(**fields))
            self.spin_until(future.done, timeout=120)
        finally:
            self.node.destroy_client(client)
        return future.result()

    def transition(self, name: str) -> bool:
        """Ask for a lifecycle transition such as `activate`; false if it was refused."""
        transition = Transition(id=getattr(Transition, f"TRANSITION_{name.upper()}"))
        return self.call(ChangeState, "change_state", transition=transition).success

    def wait_for_node(self, timeout: float = 600, with_depth: bool = True) -> None:
        """Wait until it subscribes. A first start downloads the backbone and builds the engine."""
        publishers = (self.colour, self.depth, self.info) if with_depth else (self.colour,)
        self.spin_until(lambda: all(p.get_subscription_count() for p in publishers), timeout)

    def send(
        self, colour: Image | None, depth: Image | None, info: CameraInfo | None, stamp: Any = None
    ) -> Header:
        """Publish the messages with one stamp, by default the present time."""
        stamp = stamp or self.node.get_clock().now().to_msg()
        for publisher, message in ((self.info, info), (self.depth, depth), (self.colour, colour)):
            if message is not None:
                message.header.stamp = stamp
                publisher.publish(message)
        return Header(stamp=stamp, frame_id=OPTICAL_FRAME)

    def play(
        self,
        messages: tuple[Image | None, Image | None, CameraInfo | None],
        until: Callable[[], object],
        rate: float = 30,
        timeout: float = 60,
    ) -> None:
        """Send the same frame again and again, until the condition holds."""
        timer = self.node.create_timer(1 / rate, lambda: self.send(*messages))
        try:
            self.spin_until(until, timeout)
        finally:
            self.node.destroy_timer(timer)

    def spin_until(self, done: Callable[[], object], timeout: float = 60) -> None:
        deadline = time.monotonic() + timeout
        while not done():
            if self.process.poll() is not None:
                raise InputError("the node has exited; the last line of its log gives the cause")
            if time.monotonic() > deadline:
                raise TimeoutError(f"no answer from the node in {timeout:g} s")
            self._executor.spin_once(timeout_sec=0.02)

    def _on_detections(self, message: Detection2DArray) -> None:
        stamp = message.header.stamp
        self.latencies.append(time.time() - stamp.sec - 1e-9 * stamp.nanosec)
        self.heard["detections"].append(message)


@contextmanager
def private_node(name: str) -> Iterator[Node]:
    """A node in a new namespace. Also limits DDS to this machine, here and in child processes."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ["ROS_DOMAIN_ID"] = str(60 + os.getpid() % 40)
    os.environ.pop("ROS_STATIC_PEERS", None)
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    with ExitStack() as cleanup:
        context = rclpy.Context()
        with receiving_large_images():
            context.init(args=[])
            cleanup.callback(context.try_shutdown)
            node = Node(name, context=context, namespace=f"/private_{uuid.uuid4().hex[:8]}")
        cleanup.callback(node.destroy_node)
        yield node


@contextmanager
def start_node(
    parameters: Mapping[str, object],
    log: IO[str] | None = None,
    executable: Sequence[str] = (sys.executable, "-m", "rgbd_detector_ros.ros.node"),
    remappings: Sequence[tuple[str, str]] = (),
    ros_arguments: Sequence[str] = (),
) -> Iterator[FakeCamera]:
    with private_node("fake_camera") as node:
        command = [*executable, "--ros-args", "-r", f"__ns:={node.get_namespace()}", *ros_arguments]
        for name, topic in remappings:
            command += ["-r", f"{name}:={topic}"]
        for name, value in parameters.items():
            command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            yield FakeCamera(node, process)
        finally:
            _stop(process)


def camera_messages(
    rgb: np.ndarray, depth: np.ndarray, camera: Camera
) -> tuple[Image, Image, CameraInfo]:
    """A frame as a RealSense publishes it."""
    millimetres = np.round(depth * MILLIMETRES).astype(np.uint16)
    fx, fy, cx, cy = map(float, camera.intrinsics)
    k = [fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0]
    return (
        image_message(rgb, "rgb8", Header(frame_id=OPTICAL_FRAME)),
        image_message(millimetres, "16UC1", Header(frame_id=OPTICAL_FRAME)),
        CameraInfo(
            header=Header(frame_id=OPTICAL_FRAME), width=camera.width, height=camera.height, k=k
        ),
    )


def _stop(process: subprocess.Popen) -> None:
    process.send_signal(signal.SIGINT)
    try:
        process.wait(15)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
