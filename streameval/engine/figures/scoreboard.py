"""Each series' figures in each window, computed from the window's rows and kept until those change.

Nothing is ever subtracted from a running sum, so a huge error leaves no trace once it is out of the window.
"""

import numpy as np
import polars as pl

from streameval.engine.figures.measure import COUNTS, MEASURED, as_column, measure
from streameval.engine.figures.windows import read_windows
from streameval.engine.state import State
from streameval.model.arrays import NO_ISSUE, Ints, Mask, pieces
from streameval.model.benchmarks import NO_CHANGE


class Scoreboard:
    def __init__(self, state: State) -> None:
        self._state = state
        shape = (0, len(state.rules.windows))
        self._values = {key: np.zeros(shape) for key in (*MEASURED, "choice")}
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
        columns = [as_column(key, self._values[key][series].ravel()) for key in MEASURED]
        choices, pairs = self._state.benchmarks.choices, self._state.pairs.stored
        choice = self._values["choice"][series].astype(np.int64)
        if choices[0] == NO_CHANGE:  # which takes an issue time
            choice[pairs["issued"][pairs.end(series) - 1] == NO_ISSUE] = len(choices)
        return [*columns, pl.Series("benchmark", [*choices, None]).gather(choice.ravel())]

    def _refresh(self) -> None:
        state = self._state
        if new := len(state.names.series) - len(self._lengths):
            self._lengths = np.pad(self._lengths, ((0, new), (0, 0)), constant_values=-1)
            self._values = {key: np.pad(values, ((0, new), (0, 0))) for key, values in self._values.items()}
            self._clock, self._revision = np.pad(self._clock, (0, new)), np.pad(self._revision, (0, new))
        revision = state.benchmarks.revision()
        self._lengths[self._revision != revision] = -1
        self._revision = revision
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
            values[touched[rows], window] = 0 if key in (*COUNTS, "choice") else np.nan
        rows, window = np.nonzero(stale & (lengths > 0))
        for piece in pieces(lengths[rows, window]):
            at, series = (rows[piece], window[piece]), touched[rows[piece]]
            windows = read_windows(state, series, first[at], lengths[at])
            for key, found in (
                measure(windows, state.rules) | {"choice": windows.benchmarks["choice"]}
            ).items():
                self._values[key][series, window[piece]] = found
        self._lengths[touched], self._clock = lengths, clock
