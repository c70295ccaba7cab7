"""Each series' figures in each window, computed from the window's rows and kept until those change.

Nothing is ever subtracted from a running sum, so a huge error leaves no trace once it is out of the window.
"""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import polars as pl

from streameval.engine.figures import windows
from streameval.engine.figures.significance import significance
from streameval.engine.figures.turning import turning_figures
from streameval.engine.state import State
from streameval.model.arrays import Floats, Ints, Mask, known_issue, offsets, pieces, spans
from streameval.model.figures import FIGURES

# Takes windows, none of them empty, as their series, first positions and lengths.
Measure = Callable[[State, Ints, Ints, Ints], Mapping[str, Floats]]

_AGGREGATES = {key: figure.expression for key, figure in FIGURES.items() if figure.expression is not None}


class Scoreboard:
    def __init__(self, state: State, measure: Measure, keys: Iterable[str]) -> None:
        self._state, self._measure = state, measure
        shape = (0, len(state.rules.windows))
        self._values = {key: np.zeros(shape) for key in keys}
        # A window ends where its series does, so while no pair changes, its length says all about it.
        self._lengths = np.zeros(shape, dtype=np.int64)
        self._clock = np.zeros(0, dtype=np.int64)
        self._revision = np.zeros(0, dtype=np.int64)

    def keep(self, series: Mask) -> None:
        """Follow the engine when it drops the other series."""
        known = series[: len(self._lengths)]
        self._values = {key: values[known] for key, values in self._values.items()}
        self._lengths, self._clock, self._revision = (
            self._lengths[known],
            self._clock[known],
            self._revision[known],
        )

    def columns(self, series: Ints) -> list[pl.Series]:
        """A row for each window of each of these series."""
        self._refresh()
        columns = [
            pl.Series(key, values[series].ravel(), nan_to_null=True) for key, values in self._values.items()
        ]
        return [column.cast(pl.Int64) if _is_count(column.name) else column for column in columns]

    def _refresh(self) -> None:
        state = self._state
        if new := len(state.names.series) - len(self._lengths):
            self._lengths = np.pad(self._lengths, ((0, new), (0, 0)), constant_values=-1)
            self._values = {key: np.pad(values, ((0, new), (0, 0))) for key, values in self._values.items()}
            self._clock, self._revision = np.pad(self._clock, (0, new)), np.pad(self._revision, (0, new))
        self._lengths[self._revision != state.pairs.revision] = -1
        self._revision = state.pairs.revision.copy()
        clock = state.prices.window_clock()[state.names.symbol_of_series]
        # In an expiring market, one product's pair can push another's out of a window.
        touched = np.flatnonzero((clock != self._clock) | (self._lengths[:, 0] < 0) | state.rules.expiring)
        first = np.stack(
            [state.pairs.window_start(window, touched) for window in state.rules.parsed_windows], axis=1
        )
        lengths = state.pairs.stored.end(touched)[:, None] - first
        stale = lengths != self._lengths[touched]

        rows, window = np.nonzero(stale & (lengths == 0))
        for key, values in self._values.items():
            values[touched[rows], window] = 0 if _is_count(key) else np.nan
        rows, window = np.nonzero(stale & (lengths > 0))
        for piece in pieces(lengths[rows, window]):
            at, series = (rows[piece], window[piece]), touched[rows[piece]]
            for key, found in self._measure(state, series, first[at], lengths[at]).items():
                self._values[key][series, window[piece]] = np.where(np.isfinite(found), found, np.nan)
        self._lengths[touched], self._clock = lengths, clock


def _is_count(key: str) -> bool:
    return key in FIGURES and FIGURES[key].unit == "count"


def measure_figures(state: State, series: Ints, first: Ints, lengths: Ints) -> dict[str, Floats]:
    frame = windows.window_frame(state, series, first, lengths)
    aggregated = frame.group_by("window", maintain_order=True).agg(**_AGGREGATES).drop("window")
    curves = frame["actual"].to_numpy(), frame["forecast"].to_numpy()
    turning = turning_figures(*curves, lengths, state.rules.turn_span, state.rules.turn_reach)
    return {column.name: column.to_numpy() for column in aggregated} | turning


def measure_significance(state: State, series: Ints, first: Ints, lengths: Ints) -> dict[str, Floats]:
    rows = state.pairs.stored.columns.at(spans(first, lengths))
    issued = known_issue(rows["issued"], rows["target"])
    benchmark = rows[state.pairs.benchmark_column]
    return significance(offsets(lengths), rows["target"], issued, rows["value"], rows["actual"], benchmark)
