"""Pairs colour with depth by their stamps."""

from __future__ import annotations

import math
from collections import deque
from typing import Generic, TypeVar

Image = TypeVar("Image")

PATIENCE_S = 0.7
_QUEUE_LENGTH = 15
# Within about half a frame period no other partner can be closer, so there is no need to wait.
_SHARE_OF_PERIOD = 0.6


class _Stream(Generic[Image]):
    def __init__(self) -> None:
        self.waiting: deque[tuple[float, Image]] = deque(maxlen=_QUEUE_LENGTH)
        self.stamp = math.nan
        self.period = math.inf

    def add(self, stamp: float, image: Image) -> None:
        if stamp > self.stamp:
            self.period = stamp - self.stamp
        self.stamp = stamp
        self.waiting.append((stamp, image))

    def take_nearest(self, stamp: float, tolerance: float) -> Image | None:
        """Remove and return the image nearest in time, and drop those that arrived before it."""
        gaps = [abs(each - stamp) for each, _ in self.waiting]
        if not gaps or min(gaps) > tolerance:
            return None
        newest_match = max(index for index, gap in enumerate(gaps) if gap == min(gaps))
        return [self.waiting.popleft() for _ in range(newest_match + 1)][-1][1]


class Pairer(Generic[Image]):
    """Gives (colour, depth) as soon as both are here, and (colour, None) while depth fails.

    Images age by their order of arrival, never by their stamps, so a looped bag cannot block it.
    `now` is any steady clock in seconds; it is never compared with a stamp.
    """

    def __init__(self, max_skew: float) -> None:
        self._max_skew = max_skew
        self._colour: _Stream[Image] = _Stream()
        self._depth: _Stream[Image] = _Stream()
        self._unpaired_since = math.inf
        self._held_back: Image | None = None

    @property
    def gap(self) -> float:
        """The newest depth stamp less the newest colour stamp; NaN until both have come."""
        return self._depth.stamp - self._colour.stamp

    def add_colour(
        self, stamp: float, image: Image, now: float
    ) -> tuple[Image, Image | None] | None:
        self._colour.add(stamp, image)
        depth = self._depth.take_nearest(stamp, self._tolerance())
        if depth is not None:
            return self._paired(image, depth, self._colour)
        self._unpaired_since = min(self._unpaired_since, now)
        self._held_back = image
        return self.overdue(now)

    def add_depth(self, stamp: float, image: Image) -> tuple[Image, Image] | None:
        self._depth.add(stamp, image)
        colour = self._colour.take_nearest(stamp, self._tolerance())
        return None if colour is None else self._paired(colour, image, self._depth)

    def overdue(self, now: float) -> tuple[Image, None] | None:
        """The newest colour image, once, if depth has been waited for long enough."""
        if self._held_back is None or now - self._unpaired_since < PATIENCE_S:
            return None
        colour, self._held_back = self._held_back, None
        return colour, None

    def _paired(self, colour: Image, depth: Image, later: _Stream[Image]) -> tuple[Image, Image]:
        later.waiting.clear()
        self._unpaired_since, self._held_back = math.inf, None
        return colour, depth

    def _tolerance(self) -> float:
        return min(self._max_skew, _SHARE_OF_PERIOD * min(self._colour.period, self._depth.period))
