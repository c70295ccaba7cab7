"""The state in users' terms: frames with names in place of numbers."""

from collections import Counter

import numpy as np
import polars as pl

from streameval.engine.alarm.detector import Alarm
from streameval.engine.figures.scoreboard import Scoreboard
from streameval.engine.pairing import cadence
from streameval.engine.results import SERIES_KEY, Account, Results
from streameval.engine.state import State
from streameval.model.arrays import NEVER, NO_ISSUE
from streameval.model.refusals import KINDS


class Summary:
    def __init__(self, state: State) -> None:
        self._state = state
        self._sizes = (-1, -1)

    def _update_names(self) -> None:
        """Names are only ever added, so they are listed again only when there are more."""
        state = self._state
        if self._sizes != (sizes := (len(state.symbols), len(state.series))):
            self._sizes = sizes
            self._symbols, self._models, self._feeds = (
                state.symbol_names(),
                state.model_names(),
                state.feed_names(),
            )
            numbered = state.series_names().with_columns(
                series=pl.int_range(pl.len()), rank=state.series["horizon"]
            )
            self._series = numbered.sort("symbol", "model", "rank").drop("rank")

    @property
    def series(self) -> pl.DataFrame:
        """Symbol, model, horizon and number, in the order of all output."""
        self._update_names()
        return self._series

    def named(self, frame: pl.DataFrame) -> pl.DataFrame:
        return self.series.join(frame, on="series", maintain_order="left_right").drop("series")

    def scores(self, *boards: Scoreboard) -> pl.DataFrame:
        names = self.series.filter(self._state.pairs.length[self.series["series"].to_numpy()] > 0)
        windows = pl.Series("window", self._state.rules.windows)
        rows, window = np.divmod(np.arange(names.height * len(windows)), len(windows))
        figures = [column for board in boards for column in board.columns(names["series"].to_numpy())]
        return names.select(SERIES_KEY)[rows].hstack([windows.gather(window), *figures])

    def results(self, scores: pl.DataFrame, alarm: Alarm) -> Results:
        self._update_names()
        state = self._state
        symbols = {
            "clock": state.symbols["clock"],
            "price_interval": cadence.price_interval(state),
            "pending": state.symbols["pending"],
            "matched": state.symbols["matched"],
            "unmatched": state.symbols["unmatched"],
            "held": state.held.length,
        }
        feeds = {"last_issued": state.feeds["last_issued"], "silence": cadence.silence(state)}
        return Results(
            scores=scores,
            alarms=self.named(alarm.status()),
            symbols=_beside(self._symbols, symbols).with_columns(pl.col("clock").replace(NEVER, None)),
            feeds=_beside(self._feeds, feeds).with_columns(
                pl.col("last_issued").replace([NEVER, NO_ISSUE], None)
            ),
            models=_beside(self._models, state.models.columns),
            account=self.account(),
        )

    def account(self) -> Account:
        state, totals = self._state, self._state.totals
        return Account(
            accepted=Counter({kind: totals[f"accepted_{kind}"] for kind in KINDS}),
            replaced=Counter({kind: totals[f"replaced_{kind}"] for kind in KINDS}),
            pending=int(state.symbols["pending"].sum()),
            unmatched=int(state.symbols["unmatched"].sum()),
            held=int(state.held.length.sum()),
            stray_leads=state.stray_leads.copy(),
            pairs_made=totals["pairs"],
            copied=totals["copied"],
            unmoved=totals["unmoved"],
            rows=int(state.stored_rows().sum()),
        )


def _beside(names: pl.DataFrame, columns: dict[str, np.ndarray]) -> pl.DataFrame:
    """Polars would share an array's memory, which the engine goes on writing to, so each is copied."""
    return names.hstack(
        [pl.Series(name, column.copy(), nan_to_null=True) for name, column in columns.items()]
    )
