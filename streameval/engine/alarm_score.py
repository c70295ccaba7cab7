"""What each pair tells the alarm: a score from −1 (perfect) to 1 (hopeless), and a weight.

Both are ratios of errors, so neither the price level nor volatility moves them.
"""

from typing import NamedTuple

import numpy as np

from streameval.engine.alarm_runs import Floats, Ints, Runs, State, whole

RECENT = 16  # a power of two
_HEAVIEST = 1.5
_MOST_OVERLAP = 32
_ROUNDING = 1e-11

SCORE_FIELDS = [("last_target", np.int64), ("recent_errors", np.float64, RECENT - 1)]


class Scores(NamedTuple):
    """The pairs that count. `weighted` is score × weight; it and `weight` are in `UNIT`s."""

    series: Ints
    target: Ints
    weighted: Ints
    weight: Ints


def score_pairs(
    state: State,
    series: Ints,
    target: Ints,
    issued: Ints,
    value: Floats,
    actual: Floats,
    benchmark: Floats,
) -> Scores:
    error, yardstick = np.abs(value - actual), np.abs(benchmark - actual)
    # Nothing can beat a benchmark that is exactly right, so a flat price says nothing about the model.
    counts = yardstick > _ROUNDING * np.abs(actual)
    counts &= _spaced_out(state["last_target"], series, target, issued)
    if not counts.all():
        series, target, error, yardstick = series[counts], target[counts], error[counts], yardstick[counts]
    if not len(series):
        return Scores(series, target, target, target)
    both = error + yardstick
    weight = np.minimum(both / _recent_sum(state["recent_errors"], series, both) * RECENT, _HEAVIEST)
    return Scores(series, target, whole((error - yardstick) / both * weight), whole(weight))


def _spaced_out(last_target: Ints, series: Ints, target: Ints, issued: Ints) -> np.ndarray:
    """Marks at most `_MOST_OVERLAP` pairs in the span of one lead. More would only repeat them."""
    runs = Runs.of(series)
    ids = series[runs.firsts]
    previous = np.append(0, target[:-1])
    previous[runs.firsts] = last_target[ids]
    last_target[ids] = target[runs.lasts]
    # Two times differ in a high bit when a multiple of that power of two lies between them.
    return (target ^ previous).view(np.uint64) >= (2 * (target - issued) // _MOST_OVERLAP).view(np.uint64)


def _recent_sum(recent: Floats, series: Ints, errors: Floats) -> Floats:
    """The sum of each error and those just before it. It never subtracts, so a huge error leaves no trace."""
    runs = Runs.of(series)
    ids, before = series[runs.firsts], np.arange(RECENT - 1)
    origins = runs.firsts + np.arange(len(ids)) * len(before)
    places = runs.count_from(origins)
    sums = np.empty(len(errors) + len(ids) * len(before))
    sums[origins[:, None] + before] = recent[ids]
    sums[len(before) :][places] = errors
    recent[ids] = sums[(origins + runs.sizes)[:, None] + before]
    for doubling in range(RECENT.bit_length() - 1):
        sums = sums[1 << doubling :] + sums[: -(1 << doubling)]
    return sums[places]
