"""Which of a series' pairs a window covers."""

import numpy as np
import polars as pl

from streameval.engine.state import State
from streameval.model.arrays import FOREVER, NEVER, NO_ISSUE, Ints, offsets, spans
from streameval.model.durations import parse_duration


def first_position(state: State, window: str, series: Ints) -> Ints:
    """Where the window starts in `state.pairs`. It runs to the series' end."""
    pairs = state.pairs
    if window == "all":
        return pairs.start[series]
    if window.isdigit():
        return np.maximum(pairs.start[series], pairs.end(series) - int(window))
    clock = state.symbols["clock"]
    since = (
        _midnight(clock, state.rules.timezone) if window == "today" else clock - parse_duration(window) + 1
    )
    return pairs.find(series, since[state.series["symbol"][series]])


def _midnight(times: Ints, zone: str | None) -> Ints:
    zone = zone or "UTC"
    local = (
        pl.Series(np.where(times == NEVER, 0, times))
        .cast(pl.Datetime("us", "UTC"))
        .dt.convert_time_zone(zone)
    )
    day = local.dt.date().cast(pl.Datetime("us"))
    # Where clocks go forward at midnight, the day starts at one.
    midnight, one = (
        start.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for start in (day, day.dt.offset_by("1h"))
    )
    return midnight.fill_null(one).to_physical().to_numpy()


def window_frame(state: State, series: Ints, first: Ints, lengths: Ints) -> pl.DataFrame:
    """Windows, none of them empty, laid end to end with the columns that figures are written in."""
    pairs = state.pairs
    rows = pairs.columns.at(spans(first, lengths))
    # A step runs from the pair before, even outside the window. The first pair of all gets a flat one.
    before = np.maximum(first - 1, pairs.start[series])
    starts = offsets(lengths)
    columns = {"window": np.repeat(np.arange(len(series), dtype=np.uint32), lengths), "base": rows["base"]}
    for name, stored in (("actual", "actual"), ("forecast", "value"), ("benchmark", state.benchmark_column)):
        curve = rows[stored]
        step = np.empty_like(curve)
        np.subtract(curve[1:], curve[:-1], out=step[1:])
        step[starts] = curve[starts] - pairs[stored][before]
        columns |= {name: curve, f"{name}_step": step}
    columns["lead"] = np.where(rows["issued"] == NO_ISSUE, np.nan, rows["target"] - rows["issued"])
    gap = np.diff(rows["target"], prepend=0)
    gap[starts] = np.where(before < first, rows["target"][starts] - pairs["target"][before], FOREVER)
    columns["gap"] = gap
    optional = ("base", "benchmark", "benchmark_step", "lead")
    frame = pl.DataFrame(
        [pl.Series(name, values, nan_to_null=name in optional) for name, values in columns.items()]
    )
    return frame.set_sorted("window")
