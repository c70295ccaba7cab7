"""How often prices and issues usually come, so that silence shows at any cadence.

A model's silence is measured by its symbol's prices, not the wall clock, in two ways. By time it overshoots at
the first price after a night, and by number of prices in a burst of trading, so the lesser counts.
"""

import numpy as np

from streameval.engine.state import State
from streameval.model.arrays import NEVER, Floats, Ints, Rows, run_starts, runs

_MEMORY = 0.995  # of each earlier gap between issues
_GAPS_NEEDED = 2
_RECENT_PRICES = 16


def _price_count(state: State, symbols: Ints, before: Ints) -> Ints:
    count: Ints = before - state.prices.start[symbols] + state.symbols["pruned_prices"][symbols]
    return count


def hear(state: State, forecasts: Rows) -> None:
    """Learn from forecasts sorted by feed and issue, before `last_issued` has moved."""
    feeds = state.feeds
    first_points = np.flatnonzero(run_starts(forecasts["feed"], forecasts["issued"]))
    feed, issued = forecasts["feed"][first_points], forecasts["issued"][first_points]
    symbols = feeds["symbol"][feed]
    feeds["heard_clock"][feed] = state.symbols["clock"][symbols]
    feeds["heard_prices"][feed] = _price_count(state, symbols, state.prices.end(symbols))

    issues = Rows(feed=feed, issued=issued, symbol=symbols).at(issued > feeds["last_issued"][feed])
    count = _price_count(state, issues["symbol"], state.prices.find(issues["symbol"], issues["issued"] + 1))
    starts, lengths = runs(issues["feed"])
    heard, last = issues["feed"][starts], starts + lengths - 1
    previous_issue, previous_count = np.roll(issues["issued"], 1), np.roll(count, 1)
    previous_issue[starts], previous_count[starts] = feeds["last_issued"][heard], feeds["issue_prices"][heard]
    feeds["issue_prices"][heard] = count[last]

    weight = _MEMORY ** (np.repeat(last, lengths) - np.arange(issues.size)) * (previous_issue != NEVER)
    between = (count - previous_count).astype(np.float64)
    terms = {
        "gap_weight": 1,
        "gap_log_time": np.log(issues["issued"] - previous_issue),
        "gap_prices": between,
        "gap_prices_squared": between**2,
    }
    for name, term in terms.items():
        feeds[name][heard] = feeds[name][heard] * _MEMORY**lengths + np.add.reduceat(weight * term, starts)


def silence(state: State) -> Floats:
    """By feed, in usual gaps between issues; NaN until those are known."""
    feeds, symbols = state.feeds, state.feeds["symbol"]
    time = state.symbols["clock"][symbols] - feeds["heard_clock"]
    count = _price_count(state, symbols, state.prices.end(symbols)) - feeds["heard_prices"]
    with np.errstate(divide="ignore", invalid="ignore"):
        # The geometric mean shrugs off nights. Weighting by size allows for models that issue in bursts.
        usual_time = np.exp(feeds["gap_log_time"] / feeds["gap_weight"])
        usual_count = np.fmax(feeds["gap_prices_squared"] / feeds["gap_prices"], 1)
    known = feeds["gap_weight"] > _GAPS_NEEDED - 0.5
    return np.where(known, np.minimum(time / usual_time, count / usual_count), np.nan)


def price_interval(state: State) -> Floats:
    """By symbol: the median time between its last prices; NaN with under two."""
    prices = state.prices
    gaps = np.minimum(prices.length, _RECENT_PRICES) - 1
    back = np.arange(_RECENT_PRICES)
    times = prices["time"].take((prices.start + prices.length - 1)[:, None] - back, mode="clip")
    ranked = np.sort(np.where(back[:-1] < gaps[:, None], -np.diff(times), np.nan))
    median: Floats = ranked[np.arange(len(gaps)), np.maximum(gaps, 0) // 2]
    return median
