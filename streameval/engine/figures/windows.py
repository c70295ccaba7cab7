"""The pairs of windows, as the frame that figures are written against."""

import numpy as np
import polars as pl

from streameval.engine.figures.significance import news
from streameval.engine.state import State
from streameval.model.arrays import FOREVER, NO_ISSUE, Ints, known_issue, offsets, spans


def window_frame(state: State, series: Ints, first: Ints, lengths: Ints) -> pl.DataFrame:
    """Windows, none of them empty, laid end to end with the columns that figures are written in."""
    pairs = state.pairs.stored
    rows = pairs.columns.at(spans(first, lengths))
    # A step runs from the pair before, even outside the window. The first pair of all gets a flat one.
    before = np.maximum(first - 1, pairs.start[series])
    starts = offsets(lengths)
    columns = {"window": np.repeat(np.arange(len(series), dtype=np.uint32), lengths), "base": rows["base"]}
    for name, stored in (
        ("actual", "actual"),
        ("forecast", "value"),
        ("benchmark", state.pairs.benchmark_column),
    ):
        curve = rows[stored]
        step = np.empty_like(curve)
        np.subtract(curve[1:], curve[:-1], out=step[1:])
        step[starts] = curve[starts] - pairs[stored][before]
        columns |= {name: curve, f"{name}_step": step}
    columns["lead"] = np.where(rows["issued"] == NO_ISSUE, np.nan, rows["target"] - rows["issued"])
    gap = np.diff(rows["target"], prepend=0)
    gap[starts] = np.where(before < first, rows["target"][starts] - pairs["target"][before], FOREVER)
    columns["news"] = news(gap, rows["target"] - known_issue(rows["issued"], rows["target"]))
    optional = ("base", "benchmark", "benchmark_step", "lead")
    frame = pl.DataFrame(
        [pl.Series(name, values, nan_to_null=name in optional) for name, values in columns.items()]
    )
    return frame.set_sorted("window")
