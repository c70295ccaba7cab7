"""What each pair tells the alarm: a score from −1 (perfect) to 1 (hopeless), and a weight.

With e the model's absolute error and b the benchmark's, the score is (e − b) / (e + b). The weight is e + b
over its recent mean, since it is mostly chance who wins when both are nearly right. Being ratios of errors,
neither moves with the price level or with volatility.
"""

from typing import NamedTuple

import numpy as np

from streameval.engine.alarm.sums import Columns, Runs, whole
from streameval.model.arrays import Floats, Ints, Mask

RECENT = 16  # a power of two
_HEAVIEST = 1.5
_MOST_OVERLAP = 32
_ROUNDING = 1e-11
_UNDERFLOW = 1e-300

SCORE_FIELDS = [("last_target", np.int64), ("recent_errors", np.float64, RECENT - 1)]


class Scores(NamedTuple):
    """The pairs that count. `weighted` is score × weight; it and `weight` are in `UNIT`s."""

    series: Ints
    target: Ints
    weighted: Ints
    weight: Ints
    recent: Floats  # the mean of both errors' sum, over the last `RECENT` pairs


def score_pairs(
    state: Columns,
    series: Ints,
    target: Ints,
    issued: Ints,
    value: Floats,
    actual: Floats,
    benchmark: Floats,
) -> Scores:
    error, yardstick = np.abs(value - actual), np.abs(benchmark - actual)
    # Nothing can beat a benchmark that is exactly right, so a flat price says nothing about the model.
    counts = yardstick > _ROUNDING * np.abs(actual) + _UNDERFLOW
    counts &= _spaced_out(state["last_target"], series, target, issued)
    if not counts.all():
        series, target, error, yardstick = series[counts], target[counts], error[counts], yardstick[counts]
    if not len(series):
        return Scores(series, target, target, target, error)
    both = error + yardstick
    recent = _recent_sum(state["recent_errors"], series, both) / RECENT
    weight = np.minimum(both / recent, _HEAVIEST)
    return Scores(series, target, whole((error - yardstick) / both * weight), whole(weight), recent)


def _spaced_out(last_target: Ints, series: Ints, target: Ints, issued: Ints) -> Mask:
    """Marks at most `_MOST_OVERLAP` pairs in the span of one lead. More would only repeat them."""
    runs = Runs.of(series)
    ids = series[runs.firsts]
    previous = np.append(0, target[:-1])
    previous[runs.firsts] = last_target[ids]
    last_target[ids] = target[runs.lasts]
    # Time is cut into cells of a power of two, and only the first pair in a cell counts. So whether a pair
    # counts never depends on which ones did before it.
    spacing = np.maximum((target - issued) // (_MOST_OVERLAP // 2), 1)
    cell = 2 ** np.floor(np.log2(spacing)).astype(np.int64)
    kept: Mask = target // cell != previous // cell
    return kept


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
