"""From the camera's topics to Frames."""

from __future__ import annotations

import logging
import math
import re
import threading
import time
from collections.abc import Callable

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.decoding import decode_colour, decode_depth
from rgbd_detector_ros.frames.frame import Frame
from rgbd_detector_ros.frames.pairing import PATIENCE_S, Pairer
from rgbd_detector_ros.ros.subscription import MatchedSubscription

_CHECK_EVERY_S = 0.2
_SILENCE_S = 4.0

_log = logging.getLogger(__name__)


class CameraInputs:
    """Subscribes and pairs on the executor's thread; `decode` is left for the caller's worker."""

    def __init__(
        self,
        node: Node,
        max_skew: float,
        calibration: Camera | None,
        on_images: Callable[[Image, Image | None], None],
        with_depth: bool,
    ) -> None:
        self._node = node
        self._with_depth = with_depth
        self._calibration = calibration
        self._on_images = on_images
        self._pairer: Pairer[Image] = Pairer(max_skew)
        self._info: CameraInfo | None = None
        self._done_waiting_for_info = threading.Event()
        self._colour_heard, self._depth_heard = time.monotonic(), -math.inf
        self._subscriptions: list[MatchedSubscription] = []
        if with_depth:
            self._infos = MatchedSubscription(
                node, CameraInfo, "rgb/camera_info", self._on_info, latched=True
            )
            self._depths = MatchedSubscription(node, Image, "depth/image", self._on_depth)
            self._subscriptions += [self._infos, self._depths]
        self._colours = MatchedSubscription(node, Image, "rgb/image", self._on_colour)
        self._subscriptions.append(self._colours)
        # On the steady clock, since simulated time may stand still.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._timer = node.create_timer(_CHECK_EVERY_S, self._check, clock=steady)

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        for subscription in self._subscriptions:
            subscription.close()

    def decode(self, colour: Image, depth: Image | None) -> Frame:
        """Bad colour is refused. Bad depth or intrinsics are reported, and colour goes on alone."""
        with blame(self._colours.topic):
            rgb = decode_colour(colour)
        if depth is not None:
            try:
                camera = self._calibration or self._published_camera()
                with blame(self._depths.topic):
                    _check_registered(colour, depth)
                    return Frame(rgb, decode_depth(depth), camera)
            except InputError as error:
                _log.warning("depth refused, detecting from colour alone: %s", error)
        return Frame(rgb)

    def _published_camera(self) -> Camera:
        # The first pair may arrive just ahead of the first CameraInfo.
        self._done_waiting_for_info.wait(PATIENCE_S)
        self._done_waiting_for_info.set()
        info = self._info
        try:
            if info is None:
                raise InputError("nothing has arrived; remap rgb/camera_info")
            return camera_from_info(info, self._colours.topic)
        except InputError as error:
            raise InputError(f"{self._infos.topic}: {error}, or set camera_file") from error

    def _on_info(self, message: CameraInfo) -> None:
        self._info = message
        self._done_waiting_for_info.set()

    def _on_colour(self, message: Image) -> None:
        self._colour_heard = time.monotonic()
        if self._with_depth:
            self._pass_on(self._pairer.add_colour(_seconds(message), message, self._colour_heard))
        else:
            self._on_images(message, None)

    def _on_depth(self, message: Image) -> None:
        self._depth_heard = time.monotonic()
        self._pass_on(self._pairer.add_depth(_seconds(message), message))

    def _pass_on(self, images: tuple[Image, Image | None] | None) -> None:
        if images is None:
            return
        if images[1] is None:
            _log.warning("detecting from colour alone: %s", self._why_no_depth())
        self._on_images(*images)

    def _why_no_depth(self) -> str:
        if self._depth_heard < self._colour_heard - 0.5:
            return (
                f"nothing arrives on {self._depths.topic}; remap depth/image to the driver's "
                "registered depth (RealSense: launch it with align_depth.enable:=true)"
            )
        return (
            f"stamps on {self._depths.topic} are {self._pairer.gap:+.3f} s from the colour's; "
            "have the driver stamp both streams from one clock"
        )

    def _check(self) -> None:
        for subscription in self._subscriptions:
            subscription.rematch()
        now = time.monotonic()
        self._pass_on(self._pairer.overdue(now))
        if now - self._colour_heard > _SILENCE_S:
            _log.warning(
                "nothing arrives on %s; start the camera, or remap rgb/image. Image topics: %s",
                self._colours.topic,
                ", ".join(self._published_images()) or "none",
            )

    def _published_images(self) -> list[str]:
        node = self._node
        own = dict(
            node.get_publisher_names_and_types_by_node(node.get_name(), node.get_namespace())
        )
        return [
            topic
            for topic, kinds in node.get_topic_names_and_types()
            if "sensor_msgs/msg/Image" in kinds
            and topic not in own
            and node.count_publishers(topic)
        ]


def camera_from_info(info: CameraInfo, image_topic: str) -> Camera:
    """Binning needs no care here: a Camera stands for its view at any resolution."""
    rectified = "rect" in re.split("[/_]", image_topic)
    camera, roi = Camera.from_matrices(info.width, info.height, info.k, info.p, rectified), info.roi
    if roi.width and roi.height:
        return camera.cropped(roi.x_offset, roi.y_offset, roi.width, roi.height)
    return camera


def _check_registered(colour: Image, depth: Image) -> None:
    frames = colour.header.frame_id, depth.header.frame_id
    if all(frames) and frames[0] != frames[1]:
        raise InputError(
            f"its frame is {frames[1]}, not {frames[0]}, so it is not registered to colour; turn "
            "on the driver's registration (align_depth.enable or depth_registration)"
        )


def _seconds(message: Image) -> float:
    return message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec
