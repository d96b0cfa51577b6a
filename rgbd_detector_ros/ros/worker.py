"""A thread that always works on the newest job, so that a slow one never builds a backlog."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable

from rgbd_detector_ros.errors import InputError

_log = logging.getLogger(__name__)


class NewestOnlyWorker:
    def __init__(self, name: str) -> None:
        self._changed = threading.Condition()
        self._job: Callable[[], None] | None = None
        self._stopping = False
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[], None]) -> None:
        """Replace whatever job is still waiting."""
        with self._changed:
            self._job = job
            self._changed.notify()

    def stop(self) -> None:
        """Wait for the running job, and drop the waiting one."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def _work(self) -> None:
        while job := self._next_job():
            try:
                job()
            except InputError as error:
                _log.warning("frame refused: %s", error)
            except Exception:
                _log.exception("%s failed on a frame; going on with the next", self._thread.name)

    def _next_job(self) -> Callable[[], None] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._job or self._stopping)
            job, self._job = self._job, None
            return None if self._stopping else job
