"""`~/detect`, which answers from a frame that arrives after the call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from rgbd_detector_ros.ros.topics import private_name
from rgbd_detector_ros.stream.requests import Request, Requests

_INACTIVE = "the node is not active; activate it, or leave autostart on"


class DetectService:
    """A call waits as a coroutine, so the executor goes on receiving images meanwhile."""

    def __init__(self, node: Node, cameras: Sequence[str], timeout: Callable[[], float]) -> None:
        self._node = node
        self._timeout = timeout
        self._explain: Callable[[str, float], str] | None = None
        self._responses: dict[Request, Future] = {}
        # The guard brings an answer from the detection thread to the executor's.
        self.requests = Requests(node.create_guard_condition(self.respond).trigger)
        group = ReentrantCallbackGroup()
        for name, asked in {"": cameras, **{camera: [camera] for camera in cameras}}.items():
            callback = partial(self._on_call, asked)
            node.create_service(
                Trigger, private_name(name, "detect"), callback, callback_group=group
            )

    def activate(self, explain: Callable[[str, float], str]) -> None:
        """`explain` tells why a camera has given no result since a time."""
        self._explain = explain

    def deactivate(self) -> None:
        self._explain = None
        self.respond()

    def respond(self) -> None:
        """Call this several times a second, for the requests whose time is up."""
        for request in self.requests.pop_finished(give_up=self._explain is None):
            response = request.response(partial(self._why_unanswered, request))
            self._responses.pop(request).set_result(response)

    def _why_unanswered(self, request: Request, camera: str) -> str:
        if self._explain is None:
            return _INACTIVE
        return f"no detection within {request.timeout:g} s: {self._explain(camera, request.time)}"

    async def _on_call(
        self, cameras: Sequence[str], _: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        if self._explain is None:
            return Trigger.Response(success=False, message=_INACTIVE)
        future = Future(executor=self._node.executor)
        self._responses[self.requests.open(cameras, self._timeout())] = future
        response.success, response.message = await future
        return response
