"""A thread that always works on the newest job, so that a slow job never builds a backlog."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

STUCK_S = 10.0


class _Job(NamedTuple):
    work: Callable[[], None]
    on_error: Callable[[Exception], None]
    priority: int

    def run(self) -> None:
        try:
            self.work()
        except Exception as error:
            self.on_error(error)


class NewestOnlyWorker:
    """Each key has one waiting job, and the keys take turns."""

    def __init__(self, name: str) -> None:
        self._busy_since: float | None = None
        self._changed = threading.Condition()
        self._jobs: dict[str, _Job] = {}  # a replaced job keeps its key's place in the line
        self._stopping = False
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)
        self._thread.start()

    def submit(
        self,
        work: Callable[[], None],
        on_error: Callable[[Exception], None],
        priority: int = 0,
        key: str = "",
    ) -> None:
        """Replace the waiting job. If that has a higher priority, this one is dropped instead."""
        with self._changed:
            if key not in self._jobs or self._jobs[key].priority <= priority:
                self._jobs[key] = _Job(work, on_error, priority)
                self._changed.notify()

    def busy_for(self) -> float:
        """The seconds that the running job has taken so far."""
        since = self._busy_since
        return 0 if since is None else time.monotonic() - since

    def stop(self) -> None:
        """Wait for the running job unless it is stuck, and drop the waiting one."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join(max(0.1, STUCK_S - self.busy_for()))

    def _work(self) -> None:
        while job := self._next_job():
            self._busy_since = time.monotonic()
            try:
                job.run()
            except Exception:  # with a broken GPU even `on_error` fails; the thread must go on
                logging.getLogger(__name__).exception("%s failed", self._thread.name)
            self._busy_since = None

    def _next_job(self) -> _Job | None:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._stopping)
            return None if self._stopping else self._jobs.pop(next(iter(self._jobs)))
