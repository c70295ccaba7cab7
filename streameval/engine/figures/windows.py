"""The pairs of windows, with the columns that figures are written against."""

import numpy as np

from streameval.engine.figures.dependence import news
from streameval.engine.figures.measure import Windows
from streameval.engine.state import State
from streameval.model.arrays import FOREVER, NO_ISSUE, Ints, Rows, known_issue, offsets, spans
from streameval.model.benchmarks import NO_CHANGE, lag_of


def read_forecasts(state: State, first: Ints, lengths: Ints) -> Rows:
    """Only what comparing models with each other needs."""
    stored, at = state.pairs.stored, spans(first, lengths)
    return Rows(
        {name: stored[name][at] for name in ("target", "issued", "actual")}, forecast=stored["value"][at]
    )


def read_windows(state: State, series: Ints, first: Ints, lengths: Ints) -> Windows:
    """Windows, none of them empty, by their series, first positions and lengths."""
    stored, starts = state.pairs.stored, offsets(lengths)
    # A step runs from the pair before, even outside the window. The first pair of all gets a flat one.
    has_before = first > stored.start[series]
    pairs, before = stored.columns.at(spans(first, lengths)), stored.columns.at(first - has_before)
    choice = state.benchmarks.join(series, lengths, pairs, before)
    pairs["forecast"], before["forecast"] = pairs.pop("value"), before.pop("value")
    for name in ("actual", "forecast", "benchmark"):
        curve = pairs[name]
        step = pairs[f"{name}_step"] = np.empty_like(curve)
        np.subtract(curve[1:], curve[:-1], out=step[1:])
        step[starts] = curve[starts] - before[name]
    target, issued = pairs["target"], pairs["issued"]
    pairs["lead"] = np.where(issued == NO_ISSUE, np.nan, target - issued)
    gap = np.diff(target, prepend=0)
    gap[starts] = np.where(has_before, target[starts] - before["target"], FOREVER)
    pairs["news"] = news(gap, target - known_issue(issued, target))
    names = state.benchmarks.choices
    return Windows(
        pairs,
        lengths,
        Rows(
            choice=choice,
            is_base=np.array([name == NO_CHANGE for name in names])[choice],
            lag=np.array([lag_of(name) for name in names])[choice],
            is_own=state.benchmarks.is_benchmark(series),
        ),
    )
