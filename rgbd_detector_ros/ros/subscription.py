"""A subscription that takes its publisher's transport and quality of service."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from rgbd_detector_ros.ros.bridge import subscribe

Source = tuple[str, type]
"""A resolved topic name, and a message type."""


class _Choice(NamedTuple):
    source: Source
    reliable: bool = True
    latched: bool = False


class MatchedSubscription:
    """Listens to the first of its sources that has a publisher.

    No fixed QoS works: best effort loses most large images on default DDS settings, and a reliable
    subscriber hears nothing from a best-effort publisher.
    """

    def __init__(
        self,
        node: Node,
        sources: Sequence[Source],
        callback: Callable[[Any], None],
        latched: bool = False,
    ) -> None:
        self._node = node
        self._sources = sources
        self._callback = callback
        self._may_be_latched = latched
        self._open(self._offered() or _Choice(sources[0]))

    @property
    def topic(self) -> str:
        return self._choice.source[0]

    def rematch(self) -> None:
        """Call this regularly: publishers come, go and come back changed."""
        offered = self._offered()
        if offered is not None and offered != self._choice:
            self.close()
            self._open(offered)
            reliability = "reliable" if offered.reliable else "best effort"
            self._node.get_logger().info(f"subscribed to {self.topic} as offered, {reliability}")

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)

    def _open(self, choice: _Choice) -> None:
        (topic, kind), reliable, latched = self._choice = choice
        qos = QoSProfile(
            depth=3,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        self._subscription = subscribe(self._node, kind, topic, self._callback, qos)

    def _offered(self) -> _Choice | None:
        for topic, kind in self._sources:
            offers = [
                each.qos_profile
                for each in self._node.get_publishers_info_by_topic(topic)
                if each.topic_type.endswith(f"/{kind.__name__}")
            ]
            if offers:
                reliable = all(each.reliability == ReliabilityPolicy.RELIABLE for each in offers)
                latched = all(
                    each.durability == DurabilityPolicy.TRANSIENT_LOCAL for each in offers
                )
                return _Choice((topic, kind), reliable, latched and self._may_be_latched)
        return None
