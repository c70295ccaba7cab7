"""The automatic benchmark: in each window, the naive forecast that is hardest to beat."""

from collections.abc import Callable

import numpy as np

from streameval.model.arrays import Floats, Ints, Mask, Rows, offsets, spans
from streameval.model.benchmarks import GRID, LEAST_LEAD, NO_CHANGE
from streameval.model.durations import DAY, HOUR

NAIVE = (NO_CHANGE, "1d", "7d")
_LAGS = (0, DAY, 7 * DAY)
# A day-ahead curve's leads pass a day, and its late hours were known by then. A two-day forecast's were not.
_MOST_LEADS = (0, 2 * DAY - 1, 7 * DAY)
_SHORTEST_SPAN = 12 * HOUR  # in less, chance would choose
_MARGIN = 0.95

# Takes symbols, targets and a lag. Gives the actuals of that long before, or NaN.
Earlier = Callable[[Ints, Ints, int], Floats]


def seasonal(choice: int, pairs: Rows, earlier: Earlier) -> Floats:
    """`NAIVE[choice]` for pairs with a symbol, target and issued; NaN for those that do not have it."""
    has, values = may_have(pairs, choice), np.full(pairs.size, np.nan)
    values[has] = earlier(pairs["symbol"][has], pairs["target"][has], _LAGS[choice])
    return values


def may_have(pairs: Rows, choice: int = -1) -> Mask:
    """Whether target and lead allow that seasonal benchmark; by default, any."""
    lead = pairs["target"] - pairs["issued"]
    may: Mask = (lead >= LEAST_LEAD) & (lead <= _MOST_LEADS[choice]) & (pairs["target"] % GRID == 0)
    return may


def hardest(pairs: Rows, lengths: Ints, earlier: Earlier) -> tuple[Ints, Floats]:
    """For windows laid end to end: each one's choice among `NAIVE`, and each pair's benchmark."""
    starts, target = offsets(lengths), pairs["target"]
    choices, benchmark = np.zeros(len(lengths), np.int64), pairs["base"]
    long = target[starts + lengths - 1] - target[starts] >= _SHORTEST_SPAN
    if not long.any():
        return choices, benchmark
    lead = target - pairs["issued"]
    long &= np.maximum.reduceat(lead, starts) >= LEAST_LEAD
    for choice in (1, 2) if long.any() else ():
        open_to = long & (2 * np.add.reduceat(may_have(pairs, choice), starts, dtype=np.int64) >= lengths)
        if choice == 1:
            open_to &= np.minimum.reduceat(lead, starts) <= DAY
        if not open_to.any():
            continue
        at, sizes = spans(starts[open_to], lengths[open_to]), lengths[open_to]
        values = seasonal(choice, pairs.at(at), earlier)
        wins = _wins(values, benchmark[at], pairs["actual"][at], sizes)
        choices[np.flatnonzero(open_to)[wins]] = choice
        benchmark, taken = benchmark.copy(), np.repeat(wins, sizes)
        benchmark[at[taken]] = values[taken]
    return choices, benchmark


def _wins(challenger: Floats, holder: Floats, actual: Floats, lengths: Ints) -> Mask:
    starts, both = offsets(lengths), ~np.isnan(challenger + holder)
    its, theirs = (
        np.add.reduceat(np.where(both, np.abs(each - actual), 0), starts) for each in (challenger, holder)
    )
    has = np.add.reduceat(~np.isnan(challenger), starts, dtype=np.int64)
    wins: Mask = (2 * has >= lengths) & (its < _MARGIN * theirs)
    return wins
