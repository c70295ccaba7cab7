"""The state in users' terms: frames with names in place of numbers."""

import numpy as np
import polars as pl

from streameval.engine.figures.scoreboard import Scoreboard
from streameval.engine.results import SERIES_KEY, Account, Results
from streameval.engine.state import State
from streameval.model.arrays import NEVER


class Summary:
    def __init__(self, state: State) -> None:
        self._state = state
        self._listed_at = -1

    def _update_names(self) -> None:
        names = self._state.names
        if self._listed_at != names.changes:
            self._listed_at = names.changes
            self._symbols, self._models = names.symbol_table(), names.model_table()
            self._streams = names.stream_table()
            numbered = names.series_table().with_columns(
                series=pl.int_range(pl.len()), rank=names.horizon_of_series
            )
            self._series = numbered.sort("symbol", "model", "rank").drop("rank")

    @property
    def series(self) -> pl.DataFrame:
        """Symbol, model, horizon and number, in the order of all output."""
        self._update_names()
        return self._series

    def named(self, frame: pl.DataFrame) -> pl.DataFrame:
        return self.series.join(frame, on="series", maintain_order="left_right").drop("series")

    def scores(self, board: Scoreboard) -> pl.DataFrame:
        names = self.series.filter(self._state.pairs.stored.length[self.series["series"].to_numpy()] > 0)
        windows = pl.Series("window", self._state.rules.windows)
        rows, window = np.divmod(np.arange(names.height * len(windows)), len(windows))
        figures = board.columns(names["series"].to_numpy())
        return names.select(SERIES_KEY)[rows].hstack([windows.gather(window), *figures])

    def results(self, scores: pl.DataFrame) -> Results:
        self._update_names()
        state, tally = self._state, self._state.tally
        symbols = {
            "clock": state.prices.window_clock(),
            "price_interval": state.cadence.price_interval(),
            "pending": tally.pending,
            "matched": tally.matched,
            "unmatched": tally.unmatched,
            "held": state.prices.held.length,
        }
        streams = {"last_issued": state.cadence.heard_issued, "silence": state.cadence.silence()}
        return Results(
            scores=scores,
            alarms=self.named(state.watch.alarm.status()),
            symbols=_beside(self._symbols, symbols).with_columns(pl.col("clock").replace(NEVER, None)),
            streams=_beside(self._streams, streams).with_columns(pl.col("last_issued").replace(NEVER, None)),
            models=_beside(self._models, {"accepted": tally.accepted, "backdated": tally.backdated}),
            account=self.account(),
        )

    def account(self) -> Account:
        return self._state.tally.account(int(self._state.stored_rows().sum()))


def _beside(names: pl.DataFrame, columns: dict[str, np.ndarray]) -> pl.DataFrame:
    """Polars would share an array's memory, which the engine goes on writing to, so each is copied."""
    return names.hstack(
        [pl.Series(name, column.copy(), nan_to_null=True) for name, column in columns.items()]
    )
