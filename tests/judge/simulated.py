"""Errors of models that are equally good, in the forms that fool a careless test, and their verdicts.

Errors have the shape (models, windows, pairs).
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from streameval.engine.figures.evidence import evidence
from streameval.judge.ranks import ranks
from streameval.judge.verdicts import with_verdicts
from streameval.model.arrays import NO_ISSUE, Rows
from streameval.model.durations import DAY, HOUR, MINUTE


@dataclass(frozen=True)
class Trial:
    errors: np.ndarray
    target: np.ndarray
    issued: np.ndarray

    def unissued(self):
        return Trial(self.errors, self.target, np.full_like(self.issued, NO_ISSUE))

    def _pairs(self, errors):
        times = {name: np.resize(getattr(self, name), errors.size) for name in ("target", "issued")}
        return Rows(**times, forecast=1000 + errors.ravel(), actual=np.full(errors.size, 1000.0))

    def verdicts(self):
        """Of the first model, with the second as its benchmark."""
        pairs, (_, windows, length) = self._pairs(self.errors[0]), self.errors.shape
        pairs["benchmark"] = 1000 + self.errors[1].ravel()
        pairs["lead"] = pairs["base_age"] = np.full(pairs.size, np.nan)
        neither = np.zeros(windows, bool)
        found = evidence(
            pairs, np.full(windows, length), Rows(is_base=neither, is_own=neither, lag=neither * 0)
        )
        scores = pl.DataFrame(found, nan_to_null=True).with_columns(
            pairs=length,
            relative_mae=pl.col("compared_mae") / pl.col("benchmark_mae"),
            model=pl.lit("first"),
            benchmark=pl.lit("model:second"),
        )
        return with_verdicts(scores)["verdict"]

    def falsely_judged(self):
        return self.verdicts().is_in(["better", "worse"]).mean()

    def behind(self):
        """By window and model."""
        models, windows, length = self.errors.shape
        contest = np.repeat(np.arange(windows), models)
        found = ranks(contest, np.full(len(contest), length), self._pairs(self.errors.swapaxes(0, 1)))
        return found["behind"].to_numpy().reshape(windows, models)


def steps_ahead(chance, models, windows, pairs, lead=1, step=MINUTE):
    """Each error is the sum of `lead` heavy-tailed shocks, all but one of which the next pair shares."""
    totals = chance.standard_t(4, (models, windows, pairs + lead)).cumsum(axis=2)
    target = np.arange(pairs) * step
    return Trial(totals[..., lead:] - totals[..., :-lead], target, target - lead * step)


def lingering(chance, models, windows, pairs):
    """One step ahead, but with errors that drift."""
    errors = chance.normal(size=(models, windows, pairs))
    for at in range(1, pairs):
        errors[..., at] = 0.9 * errors[..., at - 1] + np.sqrt(0.19) * errors[..., at]
    target = np.arange(pairs) * MINUTE
    return Trial(errors, target, target - MINUTE)


def day_ahead(chance, models, windows, days, step=HOUR, notice=13 * HOUR):
    """Curves that are off by the day, each issued `notice` before it starts."""
    errors = chance.normal(size=(models, windows, days, 1))
    errors = errors + 0.6 * chance.normal(size=(models, windows, days, DAY // step))
    return _curves(errors, step, notice)


def swapped_by_days(chance, one, other, windows, days):
    """Two real series of hourly errors, made equally good by swapping them on random days."""
    by_day = np.stack([one, other]).reshape(2, -1, 24)
    chosen = by_day[:, chance.integers(0, by_day.shape[1] - days, (windows, 1)) + np.arange(days)]
    return _curves(np.where(chance.random((windows, days, 1)) < 0.5, chosen, chosen[::-1]), HOUR, 13 * HOUR)


def _curves(errors, step, notice):
    errors = errors.reshape(*errors.shape[:2], -1)
    target = np.arange(errors.shape[2]) * step
    return Trial(errors, target, target // DAY * DAY - notice)


def a_tenth_better(chance, windows, step):
    errors = chance.normal(size=(2, windows, 1000)) * np.array([0.9, 1])[:, None, None]
    target = np.arange(1000) * step
    return Trial(errors, target, target - step)


EQUALS = {
    "one step, 20 pairs": (steps_ahead, {"pairs": 20}),
    "one step, 200 pairs": (steps_ahead, {"pairs": 200}),
    "one step, 200 hours": (steps_ahead, {"pairs": 200, "step": HOUR}),
    "one step, drifting errors": (lingering, {"pairs": 200}),
    "10 steps, 20 pairs": (steps_ahead, {"pairs": 20, "lead": 10}),
    "10 steps, 100 pairs": (steps_ahead, {"pairs": 100, "lead": 10}),
    "30 steps, 600 pairs": (steps_ahead, {"pairs": 600, "lead": 30}),
    "day-ahead, 2 days": (day_ahead, {"days": 2}),
    "day-ahead, 2 days, issued at 23:00": (day_ahead, {"days": 2, "notice": HOUR}),
    "day-ahead, 7 days": (day_ahead, {"days": 7}),
    "day-ahead, 30 days": (day_ahead, {"days": 30}),
    "day-ahead, 7 days of quarter-hours": (day_ahead, {"days": 7, "step": 15 * MINUTE}),
}
