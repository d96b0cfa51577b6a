"""A Kalman filter for steady motion, with the same noise along every axis."""

from __future__ import annotations

import numpy as np


class Motion:
    def __init__(self, value: np.ndarray, stamp: float, noise: float, speed: float) -> None:
        """`noise` is a measurement's. `speed` is a typical one, and its change in a second."""
        self.value, self.velocity, self.stamp = value.astype(float), np.zeros(len(value)), stamp
        self._agility = speed**2
        self._covariance = np.diag([noise**2, self._agility])

    def expected(self, stamp: float) -> np.ndarray:
        return self.value + self.velocity * (stamp - self.stamp)

    def spread(self, stamp: float) -> float:
        """The standard deviation of `expected`."""
        return float(self._grown(stamp - self.stamp)[0, 0] ** 0.5)

    def update(self, measured: np.ndarray, stamp: float, noise: float) -> None:
        covariance, expected = self._grown(stamp - self.stamp), self.expected(stamp)
        gain = covariance[0] / (covariance[0, 0] + noise**2)
        self.value = expected + gain[0] * (measured - expected)
        self.velocity = self.velocity + gain[1] * (measured - expected)
        self._covariance, self.stamp = covariance - np.outer(gain, covariance[0]), stamp

    def _grown(self, elapsed: float) -> np.ndarray:
        t = abs(elapsed)
        step, drift = np.array([[1, t], [0, 1]]), np.array([[t**3 / 3, t**2 / 2], [t**2 / 2, t]])
        return step @ self._covariance @ step.T + self._agility * drift
