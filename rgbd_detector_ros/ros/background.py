"""Slow work for a callback, during which the executor goes on receiving images."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable

from rclpy.node import Node
from rclpy.task import Future


class Background:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._finished: deque[tuple[Future, Exception | None]] = deque()
        # The guard brings the outcome to the executor's thread.
        self._guard = node.create_guard_condition(self._resume)

    async def run(self, work: Callable[[], None]) -> None:
        """Do the work on a new thread, and raise what it raises.

        The caller needs a callback group of its own, since its group is held meanwhile.
        """
        future = Future(executor=self._node.executor)
        threading.Thread(target=self._work, args=(work, future), daemon=True).start()
        if (error := await future) is not None:
            raise error

    def _work(self, work: Callable[[], None], future: Future) -> None:
        try:
            work()
        except Exception as error:
            self._finished.append((future, error))
        else:
            self._finished.append((future, None))
        self._guard.trigger()

    def _resume(self) -> None:
        while self._finished:
            future, error = self._finished.popleft()
            future.set_result(error)
