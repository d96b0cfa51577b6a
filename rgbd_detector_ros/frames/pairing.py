"""Pairs colour with depth by their stamps."""

from __future__ import annotations

import math
from collections import deque
from typing import Any, Generic, NamedTuple, TypeVar

Image = TypeVar("Image")

PATIENCE_S = 0.7
_QUEUE_LENGTH = 15
# Within about half a frame period no other partner can be closer, so there is no need to wait.
_SHARE_OF_PERIOD = 0.6


class _Arrival(NamedTuple):
    stamp: float
    number: int
    image: Any


class _Stream:
    def __init__(self) -> None:
        self.waiting: deque[_Arrival] = deque(maxlen=_QUEUE_LENGTH)
        self.newest = _Arrival(math.nan, 0, None)
        self.period = math.inf

    def add(self, stamp: float, image: Any) -> None:
        if stamp > self.newest.stamp:
            self.period = stamp - self.newest.stamp
        self.newest = _Arrival(stamp, self.newest.number + 1, image)
        self.waiting.append(self.newest)

    def take_nearest(self, stamp: float, tolerance: float) -> _Arrival | None:
        """Remove and return the image nearest in time, and drop those that arrived before it."""
        nearest = min(reversed(self.waiting), key=lambda x: abs(x.stamp - stamp), default=None)
        if nearest is None or abs(nearest.stamp - stamp) > tolerance:
            return None
        while self.waiting.popleft() is not nearest:
            pass
        return nearest


class Pairer(Generic[Image]):
    """Gives (colour, depth) as soon as both are here, and (colour, None) while depth fails.

    Images age by their order of arrival, never by their stamps, so a looped bag cannot block it.
    `now` is any steady clock in seconds; it is never compared with a stamp.
    """

    def __init__(self, max_skew: float) -> None:
        self._max_skew = max_skew
        self._colour, self._depth = _Stream(), _Stream()
        self._unpaired_since = math.inf
        self._last_given = 0

    @property
    def gap(self) -> float:
        """The newest depth stamp less the newest colour stamp; NaN until both have come."""
        return self._depth.newest.stamp - self._colour.newest.stamp

    def add_colour(
        self, stamp: float, image: Image, now: float
    ) -> tuple[Image, Image | None] | None:
        self._colour.add(stamp, image)
        if depth := self._depth.take_nearest(stamp, self._tolerance()):
            self._colour.waiting.clear()
            return self._paired(self._colour.newest, depth)
        self._unpaired_since = min(self._unpaired_since, now)
        return self.overdue(now)

    def add_depth(self, stamp: float, image: Image) -> tuple[Image, Image] | None:
        self._depth.add(stamp, image)
        if colour := self._colour.take_nearest(stamp, self._tolerance()):
            self._depth.waiting.clear()
            return self._paired(colour, self._depth.newest)
        return None

    def overdue(self, now: float) -> tuple[Image, None] | None:
        """The newest colour image, once, if depth has been waited for long enough."""
        colour = self._colour.newest
        if colour.number == self._last_given or now - self._unpaired_since < PATIENCE_S:
            return None
        self._last_given = colour.number
        return colour.image, None

    def _paired(self, colour: _Arrival, depth: _Arrival) -> tuple[Image, Image] | None:
        self._unpaired_since = math.inf
        if colour.number < self._last_given:  # a newer image has gone ahead without its depth
            return None
        self._last_given = colour.number
        return colour.image, depth.image

    def _tolerance(self) -> float:
        return min(self._max_skew, _SHARE_OF_PERIOD * min(self._colour.period, self._depth.period))
