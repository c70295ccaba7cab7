"""How many pairs in a row count as one observation. The test against luck is only as honest as this.

Pairs depend on each other when their leads cover the same time, when they come from one issue, and when errors
linger for any other reason, which only the errors themselves can show.
"""

import numpy as np

from streameval.model.arrays import NO_ISSUE, Floats, Ints, Mask, Rows
from streameval.model.durations import DAY, MINUTE

_LEAST_OBSERVATIONS = 6
_FINEST_DAY_AHEAD = 15 * MINUTE  # auctions sell no shorter period
_NO_CORRELATION = 0.06
# Errors this many times apart differ by more than any lingering could explain.
_GROSS = 3


def news(gap: Ints, lead: Ints) -> Floats:
    """The share of each pair's lead that the pair `gap` before it did not cover. Overlap is 1 over its mean."""
    return np.minimum(gap / np.maximum(lead, 1), 1)


def bandwidth(pairs: Rows, starts: Ints, sizes: Ints, ratio: Floats) -> tuple[Ints, Mask]:
    """For windows laid end to end: how far apart pairs may still be related, and whether there are enough.

    `pairs` has target, issued, and the signed `error` and `benchmark_error`. `ratio` is the relative MAE.
    """
    target, unissued = pairs["target"], pairs["issued"][starts] == NO_ISSUE
    correlations = [_lag_one(pairs[name], starts, sizes) for name in ("error", "benchmark_error")]
    # An autoregression with that correlation has this many pairs to an observation.
    lingering = np.array([(1 + each) / (1 - each) for each in correlations])
    overlap = least = _overlap(target, pairs["issued"], starts, sizes)

    if unissued.any():
        # The lead shows in both errors. And these may be day-ahead curves, which are right or wrong by the day.
        a_day = _pairs_a_day(target, starts)
        edge = _lag_one(np.abs(pairs["error"]) - np.abs(pairs["benchmark_error"]), starts, sizes)
        related = np.max([*correlations, edge], axis=0) > _NO_CORRELATION
        overlap = np.where(unissued, np.maximum(lingering.min(axis=0), a_day * related), overlap)
        least = np.where(unissued, np.maximum(overlap, a_day), least)

    comparable = (ratio > 1 / _GROSS) & (ratio < _GROSS)
    wanted = np.rint(np.fmax(4 * overlap, 3 * lingering.mean(axis=0) * comparable))
    width = np.maximum(np.ceil(np.sqrt(sizes)), np.minimum(wanted, sizes // 2))
    enough = sizes >= np.rint(_LEAST_OBSERVATIONS * np.fmax(least, 1))
    return width.astype(np.int64), enough


def _overlap(target: Ints, issued: Ints, starts: Ints, sizes: Ints) -> Floats:
    fresh = news(np.diff(target, prepend=0), target - issued)
    fresh[starts] = 0
    new_issue = np.diff(issued, prepend=0) != 0
    new_issue[starts] = True
    by_leads = np.maximum(sizes - 1, 1) / np.add.reduceat(fresh, starts)
    return np.maximum(by_leads, sizes / np.add.reduceat(new_issue, starts, dtype=np.int64))


def _pairs_a_day(target: Ints, starts: Ints) -> Floats:
    """On the days that have any; 1 where they lie too close to be a day-ahead curve."""
    gaps = np.diff(target, prepend=0)
    near = gaps < DAY
    near[starts] = False
    step = np.add.reduceat(gaps * near, starts) / np.add.reduceat(near, starts, dtype=np.int64)
    return np.where(step >= _FINEST_DAY_AHEAD, DAY / step, 1)


def _lag_one(values: Floats, starts: Ints, sizes: Ints) -> Floats:
    """Each window's correlation from one value to the next, by von Neumann's ratio; 0 if it has none."""
    centred = values - np.repeat(np.add.reduceat(values, starts) / sizes, sizes)
    steps = np.diff(values, prepend=0)
    steps[starts] = 0
    correlation = 1 - np.add.reduceat(steps * steps, starts) / (
        2 * np.add.reduceat(centred * centred, starts)
    )
    bounded: Floats = np.nan_to_num(correlation).clip(0, 1 - 1e-9)
    return bounded
