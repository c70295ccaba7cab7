"""A simulated market for trying the alarm: Student-t(4) shocks, GARCH(1,1) volatility and a daily pattern.

Arrays are (series, pairs). A healthy model knows a part of each coming move, a quarter of its variance.
"""

from dataclasses import dataclass, replace

import numpy as np

from streameval.engine.alarm import Alarm

STEP = 60_000_000
DAY = 390
FAULTS = {
    "bias": "a bias of one standard deviation of the move",
    "noise": "added noise of that size",
    "flipped": "the predicted move's sign flipped",
    "frozen": "the forecast frozen",
}


@dataclass(frozen=True)
class Market:
    """One forecast is issued at every step, for `horizon` steps ahead."""

    horizon: int
    base: np.ndarray
    actual: np.ndarray
    value: np.ndarray

    @property
    def errors(self):
        return np.abs(self.value - self.actual)

    def broken(self, fault, start, end=None, seed=0):
        """With the fault in the pairs from `start` to `end`."""
        deviation = (self.actual - self.base).std(axis=1, keepdims=True)
        faulty = {
            "bias": lambda: self.value + deviation,
            "noise": lambda: (
                self.value + deviation * np.random.default_rng(seed).normal(size=self.value.shape)
            ),
            "flipped": lambda: 2 * self.base - self.value,
            "frozen": lambda: np.broadcast_to(self.value[:, [start - 1]], self.value.shape),
        }[fault]()
        value = self.value.copy()
        value[:, start:end] = faulty[:, start:end]
        return replace(self, value=value)

    def pairs(self, start=0, end=None):
        """The arguments of `Alarm.update`. Pair i has the target i × `STEP`."""
        series, place = (index[:, start:end].ravel() for index in np.indices(self.value.shape))
        prices = (column[:, start:end].ravel() for column in (self.value, self.actual, self.base))
        return series, place * STEP, (place - self.horizon) * STEP, *prices

    def episodes(self, false_alarms=1):
        """The alarm's series, starts and ends, counted in pairs. One that lasts ends after the last pair."""
        alarm = Alarm(false_alarms)
        alarm.update(*self.pairs())
        series, start, end = alarm.episodes().fill_null(self.value.shape[1] * STEP).to_numpy().T
        return series, start // STEP, end // STEP


def simulate(seed, series, pairs, horizon=1, volatility=1.0):
    """`volatility` multiplies the usual one: a number, or one for each of `pairs + horizon - 1` steps."""
    random = np.random.default_rng(seed)
    steps = pairs + horizon - 1
    known, unknown = random.standard_t(4, (2, steps, series)) / np.sqrt(2)
    known *= np.sqrt(0.25)
    shocks = known + np.sqrt(0.75) * unknown
    variance, growth = np.ones((steps, series)), 0.9 + 0.08 * shocks**2
    for step in range(1, steps):
        variance[step] = 0.02 + growth[step - 1] * variance[step - 1]
    daily = 1 + 0.5 * np.cos(2 * np.pi * np.arange(steps) / DAY)
    deviation = 0.05 * np.sqrt(variance.T) * daily * volatility
    price, foreseen = (
        np.pad(deviation * moves.T, ((0, 0), (1, 0))).cumsum(axis=1) for moves in (shocks, known)
    )
    price += 100
    base = price[:, :-horizon]
    return Market(horizon, base, price[:, horizon:], base + foreseen[:, horizon:] - foreseen[:, :-horizon])
