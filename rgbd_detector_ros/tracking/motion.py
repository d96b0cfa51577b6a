"""A Kalman filter for steady motion, with the same noise along every axis."""

from __future__ import annotations

import numpy as np


class Motion:
    def __init__(self, value: np.ndarray, stamp: float, noise: float, speed: float) -> None:
        """`noise` is a measurement's. `speed` is a typical one, and its change in a second."""
        self.value, self.velocity, self.stamp = value.astype(float), np.zeros(len(value)), stamp
        self._agility = float(speed) ** 2
        # Of the value, between the two, and of the velocity; as floats, which beat a 2x2 array.
        self._covariance = (float(noise) ** 2, 0.0, self._agility)

    def expected(self, stamp: float) -> np.ndarray:
        return self.value + self.velocity * (stamp - self.stamp)

    def spread(self, stamp: float) -> float:
        """The standard deviation of `expected`."""
        return self._grown(stamp - self.stamp)[0] ** 0.5

    def update(self, measured: np.ndarray, stamp: float, noise: float) -> None:
        (value, both, velocity), expected = self._grown(stamp - self.stamp), self.expected(stamp)
        total, surprise = value + float(noise) ** 2, measured - expected
        self.value = expected + value / total * surprise
        self.velocity = self.velocity + both / total * surprise
        left = 1 - value / total
        self._covariance, self.stamp = (
            (left * value, left * both, velocity - both**2 / total),
            stamp,
        )

    def _grown(self, elapsed: float) -> tuple[float, float, float]:
        t, (value, both, velocity) = abs(elapsed), self._covariance
        return (
            value + 2 * t * both + t**2 * velocity + self._agility * t**3 / 3,
            both + t * velocity + self._agility * t**2 / 2,
            velocity + self._agility * t,
        )
