"""A simulated market for trying the alarm: Student-t(4) shocks, GARCH(1,1) volatility and a daily pattern.

Arrays are (series, pairs). A healthy model knows a part of each coming move, a quarter of its variance.
"""

from dataclasses import dataclass, replace

import numpy as np

from streameval.engine.alarm.detector import Alarm

STEP = 60_000_000
DAY = 390
FAULTS = ("bias", "noise", "flipped", "frozen")


@dataclass(frozen=True)
class Market:
    """There is one target a step. `lead` is in steps: one number, or one for each target."""

    lead: int | np.ndarray
    base: np.ndarray
    actual: np.ndarray
    value: np.ndarray
    deviation: np.ndarray  # of the move from base to actual, as volatility stands

    def broken(self, fault, start, end=None, steady=False):
        """With the fault in the pairs from `start` to `end`. A steady one ignores volatility."""
        deviation = (self.actual - self.base).std(axis=1, keepdims=True) if steady else self.deviation
        faulty = {
            "bias": lambda: self.value + deviation,
            "noise": lambda: (
                self.value + deviation * np.random.default_rng(start).normal(size=self.value.shape)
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
        lead = np.broadcast_to(self.lead, self.value.shape)[:, start:end].ravel()
        return series, place * STEP, (place - lead) * STEP, *prices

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
    daily = 1 + 0.5 * np.cos(2 * np.pi * (np.arange(steps) / DAY + random.random((series, 1))))
    deviation = 0.05 * np.sqrt(variance.T) * daily * volatility
    price = 100 + _running(deviation * shocks.T)
    foreseen, variances = (
        total[:, horizon:] - total[:, :-horizon]
        for total in map(_running, (deviation * known.T, deviation**2))
    )
    base = price[:, :-horizon]
    return Market(horizon, base, price[:, horizon:], base + foreseen, np.sqrt(variances))


def _running(moves):
    return np.pad(moves, ((0, 0), (1, 0))).cumsum(axis=1)


def hard_markets(seed, series, pairs):
    """Healthy models that a careless detector takes for broken, as (description, market)."""
    random, place = np.random.default_rng(seed), np.arange(pairs)
    plain = simulate(seed, series, pairs)
    foreseen = plain.value - plain.base
    jumps = np.where(place // 500 % 2, 10, 1)

    lively = simulate(seed, series, pairs, volatility=jumps)
    yield "volatility jumps tenfold, and back, every 1,000 steps", lively
    sharp = lively.actual + 0.2 * (lively.value - lively.actual)
    yield "the same, with a model five times better", replace(lively, value=sharp)
    ticked = replace(plain, base=plain.base.round(1), actual=plain.actual.round(1))
    yield "a coarse tick, so most prices are flat", replace(ticked, value=ticked.base + foreseen)
    halted = np.where(place % 1000 < 700, plain.actual, plain.base)
    yield "halts of 300 steps, while the model goes on", replace(plain, actual=halted)
    yield "the forecast is always the base", replace(plain, value=plain.base)
    guess = random.choice([-1, 1], foreseen.shape) * foreseen
    yield "a model with no skill", replace(plain, value=plain.base + guess)
    skill = np.cos(np.pi * place / DAY) ** 2
    yield "a model whose skill comes and goes daily", replace(plain, value=plain.base + skill * foreseen)
    opening = np.where(place % DAY < 30, guess, foreseen)
    yield "a model that guesses for each day's first 30 steps", replace(plain, value=plain.base + opening)
    yield "100 steps ahead", simulate(seed, series, pairs, 100)
    yield "10 steps ahead, with no issue time", replace(simulate(seed, series, pairs, 10), lead=0)
    yield "100 steps ahead, with no issue time", replace(simulate(seed, series, pairs, 100), lead=0)

    lead = place % 24 + 1
    issue = place - lead + 1
    base, known = plain.base[:, issue], _running(foreseen)
    path = replace(plain, lead=lead, base=base, value=base + known[:, 1:] - known[:, issue])
    yield "`latest` of a path of 24 steps, issued every 24", path
