"""Pairs colour with depth by their stamps."""

from __future__ import annotations

import logging
import math
from collections import deque
from typing import Any, Generic, NamedTuple, TypeVar

Image = TypeVar("Image")

PATIENCE_S = 0.7
_QUEUE_S, _QUEUE_LENGTH = 0.6, 64
# Within about half a frame period no other partner can be closer, so there is no need to wait.
_SHARE_OF_PERIOD = 0.6


class _Arrival(NamedTuple):
    stamp: float
    clock: float
    number: int
    image: Any


class _Stream:
    def __init__(self, offset: float = 0) -> None:
        self.waiting: deque[_Arrival] = deque(maxlen=_QUEUE_LENGTH)
        self.newest = _Arrival(math.nan, math.nan, 0, None)
        self.period = math.inf
        self.unstamped = False
        self._offset = offset
        self._doubting = False

    def add(self, stamp: float, image: Any, now: float) -> bool:
        """False for a lone stamp of 0 among real ones."""
        doubted, self._doubting = self._doubting, stamp == 0
        if stamp == 0 and self.newest.number and not doubted:
            return False
        self.unstamped = stamp == 0
        stamp = now if self.unstamped else stamp + self._offset
        if stamp > self.newest.stamp:
            self.period = stamp - self.newest.stamp
        self.newest = _Arrival(stamp, now, self.newest.number + 1, image)
        self.waiting.append(self.newest)
        self._expire(now)
        return True

    def take_nearest(self, other: _Arrival, by_arrival: bool, tolerance: float) -> _Arrival | None:
        """Remove and return the image nearest in time, and drop those that arrived before it."""

        def distance(each: _Arrival) -> float:
            return abs(each.clock - other.clock if by_arrival else each.stamp - other.stamp)

        self._expire(other.clock)
        nearest = min(reversed(self.waiting), key=distance, default=None)
        if nearest is None or distance(nearest) > tolerance:
            return None
        while self.waiting.popleft() is not nearest:
            pass
        return nearest

    def _expire(self, now: float) -> None:
        while self.waiting and now - self.waiting[0].clock > _QUEUE_S:
            self.waiting.popleft()


class Pairer(Generic[Image]):
    """Gives (colour, depth) as soon as both are here, and (colour, None) while depth fails.

    Images age by their order of arrival, never by their stamps, so a looped bag cannot block it.
    `now` is any steady clock in seconds; it is never compared with a stamp.
    """

    def __init__(
        self, max_skew: float, depth_time_offset: float = 0, patience: float = PATIENCE_S
    ) -> None:
        """The offset is added to depth's stamps. Without patience, colour never waits."""
        self.pairs = 0
        self._max_skew = max_skew
        self._patience = patience
        self._colour, self._depth = _Stream(), _Stream(depth_time_offset)
        self._unpaired_since = math.inf
        self._last_given = 0
        self._said_unstamped = False

    @property
    def gap(self) -> float:
        """How far depth's stamps are ahead of colour's that arrive with them; NaN if unknown."""
        depth, colour = self._depth.newest, self._colour.newest
        return (depth.stamp - colour.stamp) - (depth.clock - colour.clock)

    def add_colour(
        self, stamp: float, image: Image, now: float
    ) -> tuple[Image, Image | None] | None:
        if not self._colour.add(stamp, image, now):
            return None
        if depth := self._take_partner(self._colour, self._depth):
            return self._paired(self._colour.newest, depth)
        self._unpaired_since = min(self._unpaired_since, now)
        return self.overdue(now)

    def add_depth(self, stamp: float, image: Image, now: float) -> tuple[Image, Image] | None:
        if self._depth.add(stamp, image, now) and (
            colour := self._take_partner(self._depth, self._colour)
        ):
            return self._paired(colour, self._depth.newest)
        return None

    def overdue(self, now: float) -> tuple[Image, None] | None:
        """The newest colour image, once, if depth has been waited for long enough."""
        colour = self._colour.newest
        if colour.number == self._last_given or now - self._unpaired_since < self._patience:
            return None
        self._last_given = colour.number
        return colour.image, None

    def _take_partner(self, stream: _Stream, other: _Stream) -> _Arrival | None:
        by_arrival = stream.unstamped or other.unstamped
        limit = PATIENCE_S if by_arrival else self._max_skew
        tolerance = min(limit, _SHARE_OF_PERIOD * min(stream.period, other.period))
        partner = other.take_nearest(stream.newest, by_arrival, tolerance)
        if partner:
            stream.waiting.clear()
        if partner and by_arrival and not self._said_unstamped:
            self._said_unstamped = True
            logging.getLogger(__name__).warning("images have a stamp of 0: paired by arrival")
        return partner

    def _paired(self, colour: _Arrival, depth: _Arrival) -> tuple[Image, Image] | None:
        self._unpaired_since = math.inf
        if (
            colour.number <= self._last_given
        ):  # it, or a newer one, has gone ahead without its depth
            return None
        self._last_given = colour.number
        self.pairs += 1
        return colour.image, depth.image
