"""A subscription that takes its publisher's quality of service."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from rgbd_detector_ros.ros.bridge import subscribe


class MatchedSubscription:
    """No fixed choice works: best effort loses most large images on default DDS settings, and a
    reliable subscriber hears nothing from a best-effort publisher."""

    def __init__(
        self,
        node: Node,
        kind: type,
        name: str,
        callback: Callable[[Any], None],
        latched: bool = False,
    ) -> None:
        self.topic: str = node.resolve_topic_name(name)
        self._node = node
        self._may_be_latched = latched
        self._open = lambda qos: subscribe(node, kind, name, callback, qos)
        self._qos = self._offered() or _qos(reliable=True, latched=False)
        self._subscription = self._open(self._qos)

    def rematch(self) -> None:
        """Call this regularly: publishers come, go and come back changed."""
        offered = self._offered()
        if offered is not None and offered != self._qos:
            self.close()
            self._qos, self._subscription = offered, self._open(offered)
            self._node.get_logger().info(
                f"{self.topic}: now subscribed as its publisher offers "
                f"({offered.reliability.short_key}, {offered.durability.short_key})"
            )

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)

    def _offered(self) -> QoSProfile | None:
        offers = [each.qos_profile for each in self._node.get_publishers_info_by_topic(self.topic)]
        if not offers:
            return None
        reliable = all(each.reliability == ReliabilityPolicy.RELIABLE for each in offers)
        latched = all(each.durability == DurabilityPolicy.TRANSIENT_LOCAL for each in offers)
        return _qos(reliable, latched and self._may_be_latched)


def _qos(reliable: bool, latched: bool) -> QoSProfile:
    return QoSProfile(
        depth=3,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )
