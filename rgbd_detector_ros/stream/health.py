"""A stream's warnings, rates and counts, for the log and for /diagnostics."""

from __future__ import annotations

import logging
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from rgbd_detector_ros.errors import kind_of

_COUNTS = ("frames published", "frames dropped", "frames refused", "frames failed", "depth refused")
_RATES = ("colour", "depth", "detections", "tracks")
_WINDOW_S, _DIAGNOSTIC_LIFETIME_S = 3.0, 1.5

_log = logging.getLogger(__name__)


class Diagnostic(NamedTuple):
    level: int
    """As in `logging`."""
    text: str
    reported_at: float
    logged_at: float


class Health:
    """Thread-safe. A problem that keeps being reported is logged once in `log_interval` seconds."""

    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        log_interval: float = 10.0,
        name: str = "",
    ) -> None:
        """`name` is the camera's, which starts each line of the log."""
        self._prefix = f"{name}: " if name else ""
        self._clock = clock
        self._log_interval = log_interval
        self._lock = threading.Lock()
        self._counts = Counter(dict.fromkeys(_COUNTS, 0))
        self._events: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=1000))
        self._measurements: dict[str, deque[tuple[float, float]]] = defaultdict(
            lambda: deque(maxlen=200)
        )
        self._states: dict[str, str] = {}
        self._diagnostics: dict[str, Diagnostic] = {}
        self._notes: set[str] = set()

    def count(self, name: str, number: int = 1) -> None:
        with self._lock:
            self._counts[name] += number

    def tick(self, event: str) -> None:
        """Record one occurrence of an event whose rate is of interest."""
        with self._lock:
            self._events[event].append(self._clock())

    def measure(self, name: str, value: float) -> None:
        with self._lock:
            self._measurements[name].append((self._clock(), value))

    def set_state(self, name: str, text: str) -> None:
        with self._lock:
            self._states[name] = text

    def note(self, text: str, key: str = "") -> None:
        """Log something that is no problem, once for each text or key."""
        if (key := key or text) not in self._notes:
            self._notes.add(key)
            _log.info("%s%s", self._prefix, text)

    def warn(self, text: str, error: Exception | None = None) -> None:
        """Report a problem that leaves detections incomplete."""
        self._report(logging.WARNING, text, error)

    def fail(self, text: str, error: Exception | None = None) -> None:
        """Report a problem that stops detections."""
        self._report(logging.ERROR, text, error)

    def period(self, event: str) -> float:
        """The shortest of the last three intervals between the events; 0 if there is none."""
        with self._lock:
            times = [*self._events[event]][-4:]
        return min((later - earlier for earlier, later in pairwise(times)), default=0)

    def diagnostics(self) -> list[Diagnostic]:
        """The current problems, errors first. At a low frame rate they last to the next frame."""
        since = self._clock() - _DIAGNOSTIC_LIFETIME_S - min(self.period("frame"), _WINDOW_S)
        return [problem for problem in self.history() if problem.reported_at >= since]

    def history(self) -> list[Diagnostic]:
        """The latest report of each kind of problem within the log interval, errors first."""
        with self._lock:
            return sorted(self._diagnostics.values(), reverse=True)

    def values(self) -> dict[str, float]:
        """Rates and medians over the last few seconds, and counts since the start."""
        since, values = self._clock() - _WINDOW_S, {}
        with self._lock:
            for event in _RATES:
                recent = [when for when in self._events[event] if when >= since]
                span = recent[-1] - recent[0] if recent else 0
                values[f"{event} rate (Hz)"] = (len(recent) - 1) / span if span else 0
            values.update(self._counts)
            for name, measurements in self._measurements.items():
                if recent := [value for when, value in measurements if when >= since]:
                    values[name] = median(recent)
        return values

    def status(self, idle: str = "waiting for frames") -> tuple[int, str, dict[str, str]]:
        """The level, message and values of a DiagnosticStatus."""
        problems, values = self.diagnostics(), self.values()
        message = " | ".join(problem.text for problem in problems) or (
            "detecting" if values["detections rate (Hz)"] else idle
        )
        with self._lock:
            texts = {name: str(round(value, 2)) for name, value in values.items()} | self._states
        return problems[0].level if problems else logging.INFO, message, texts

    def _report(self, level: int, text: str, error: Exception | None) -> None:
        kind, now = kind_of(text), self._clock()
        with self._lock:
            self._diagnostics = {
                key: problem
                for key, problem in self._diagnostics.items()
                if now - problem.reported_at < self._log_interval
            }
            last = self._diagnostics.get(kind)
            recently_logged = last is not None and now - last.logged_at < self._log_interval
            logged_at = last.logged_at if last and recently_logged else now
            self._diagnostics[kind] = Diagnostic(level, text, now, logged_at)
        if not recently_logged:
            _log.log(level, "%s%s", self._prefix, text, exc_info=error)
