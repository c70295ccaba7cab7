"""The engine as its callers see it.

Its promise: the figures equal a batch calculation over the records accepted so far, whatever their order and
batching, except that of two values for one key the last wins. It is not thread-safe.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
import polars as pl

from streameval.engine import admission, changes
from streameval.engine.columns.register import Tables
from streameval.engine.figures.scoreboard import Scoreboard, measure_figures, measure_significance
from streameval.engine.pairing.picks import FORECAST_COLUMNS
from streameval.engine.results import Account, Results
from streameval.engine.rules import Rules
from streameval.engine.state import State
from streameval.engine.summary import Summary
from streameval.model.arrays import FOREVER, NEVER, NO_ISSUE, Ints, Mask, Rows, pieces, run_ends, runs
from streameval.model.figures import FIGURES, SIGNIFICANCE
from streameval.model.refusals import Refusal
from streameval.model.windows import Window


class Engine:
    def __init__(self, rules: Rules, *, alarms: bool = True) -> None:
        self._alarms = alarms
        self._adopt(State(rules))

    @classmethod
    def restore(cls, rules: Rules, tables: Tables) -> Self:
        """From an export, and the rules that it was made under."""
        engine = cls(rules)
        engine._adopt(State(rules, tables))
        return engine

    def _adopt(self, state: State) -> None:
        self._state = state
        self._figures = Scoreboard(state, measure_figures, FIGURES)
        self._significance = Scoreboard(state, measure_significance, SIGNIFICANCE)
        self._summary = Summary(state)

    @property
    def rules(self) -> Rules:
        return self._state.rules

    @property
    def next_release(self) -> int | None:
        """When the first held price is due."""
        first = int(self._state.prices.held.first_times(FOREVER).min(initial=FOREVER))
        return None if first == FOREVER else first

    def ingest(
        self, new_prices: pl.DataFrame, forecasts: pl.DataFrame, now: int | None = None
    ) -> list[Refusal]:
        """Take a batch, and release the held prices that are due by `now`. Figures wait until asked for."""
        state = self._state
        refusals: list[Refusal] = []
        price_rows = admission.admit_prices(state, new_prices, refusals)
        old_clock = state.prices.clock.copy()
        price_rows, changed_by_prices = self._add_prices(price_rows, now)
        state.tally.settle(changed_by_prices, old_clock)

        rows = admission.admit_forecasts(state, forecasts, refusals) if forecasts.height else None
        new_symbols = (0, len(state.names.symbols) - len(old_clock))
        changed_from = np.pad(changed_by_prices, new_symbols, constant_values=FOREVER)[
            state.names.symbol_of_series
        ]
        if rows and rows.size:
            if "arrival" in rows:
                old_clock = np.pad(old_clock, new_symbols, constant_values=NEVER)
                state.tally.count_backdated(rows, price_rows, old_clock)
            self._add_forecasts(rows, changed_from)
        self._pair_again(changed_from)
        return refusals

    def _add_prices(self, rows: Rows, now: int | None) -> tuple[Rows, Ints]:
        """Returns the prices that were not held, and each symbol's earliest change."""
        prices, tally = self._state.prices, self._state.tally
        tally.count_records("price", accepted=rows.size)
        self._state.retention.symbol_idle[rows["owner"]] = 0
        if "early" in rows:
            tally.count_records("price", replaced=prices.hold(rows.at(rows["early"])))
            rows = rows.at(~rows["early"])
        due = prices.release(now) if now is not None and prices.held.length.any() else None
        changed_from, replaced = prices.add(
            Rows({name: rows[name] for name in due}).then(due) if due else rows
        )
        tally.count_records("price", replaced=replaced)
        return rows, changed_from

    def _add_forecasts(self, batch: Rows, changed_from: Ints) -> None:
        state, symbol_of = self._state, self._state.names.symbol_of_stream
        live = "arrival" in batch
        batch = Rows({name: batch[name] for name in ("stream", "horizon", *FORECAST_COLUMNS)})
        state.tally.count_forecasts(batch)
        batch = batch.sorted_by("stream", "issued", "target")
        starts, lengths = runs(batch["stream"])
        for piece in pieces(lengths):
            rows = batch.at(slice(starts[piece][0], starts[piece][-1] + lengths[piece][-1]))
            fresh = run_ends(rows["stream"], rows["issued"], rows["target"]) & ~state.picks.holds(rows)
            state.tally.count_records("forecast", replaced=rows.size - int(np.count_nonzero(fresh)))
            state.tally.place(symbol_of[rows["stream"][fresh]], rows["target"][fresh])
            if live:
                state.cadence.hear(rows)
            state.picks.add(rows, changed_from)
        heard = batch["stream"][starts]
        state.retention.stream_idle[heard] = state.retention.symbol_idle[symbol_of[heard]] = 0

    def _pair_again(self, changed_from: Ints) -> None:
        for series, pairs in self._state.pairs.remake(changed_from):
            self._invalidate(series)
            self._state.tally.count_pairs(pairs)
            if self._alarms:
                self._state.watch.see(pairs)

    def _invalidate(self, series: Ints) -> None:
        self._figures.invalidate(series)
        self._significance.invalidate(series)

    def results(self) -> Results:
        return self._summary.results(self._summary.scores(self._figures))

    def scores(self) -> pl.DataFrame:
        """The figures, and beside them whether the model beats its benchmark by more than luck."""
        return self._summary.scores(self._figures, self._significance)

    def account(self) -> Account:
        return self._summary.account()

    def episodes(self) -> pl.DataFrame:
        """When the alarm was on: symbol, model, horizon, start, and end, which is null while it lasts."""
        return self._summary.named(self._state.watch.alarm.episodes().sort("start"))

    def pairs(self, symbol: str, horizon: str, window: str) -> pl.DataFrame:
        """One window of each model of a symbol."""
        pairs = self._state.pairs
        names = self._summary.series.filter(symbol=symbol, horizon=horizon)
        series = names["series"].to_numpy()
        first = pairs.window_start(Window.parse(window), series)
        rows = pairs.stored.read(np.arange(len(series)), first, pairs.stored.end(series))
        rows["benchmark"] = rows[pairs.benchmark_column]
        frame = pl.DataFrame({"model": names["model"].gather(rows.pop("owner")), **rows}, nan_to_null=True)
        return frame.with_columns(pl.col("issued").replace(NO_ISSUE, None))

    def keep_common_targets(self) -> int:
        """Drop, and count, the pairs whose target another series of the symbol lacks. For a finished batch."""
        pairs, symbol_of = self._state.pairs.stored, self._state.names.symbol_of_series
        series = np.flatnonzero(pairs.length)
        rows = pairs.read(series, pairs.start[series], pairs.end(series))
        keys = pl.DataFrame({"symbol": symbol_of[rows["owner"]], "target": rows["target"]})
        sharing = keys.select(pl.len().over("symbol", "target")).to_series().to_numpy()
        shared = sharing == np.bincount(symbol_of[series])[keys["symbol"].to_numpy()]
        pairs.write(series, pairs.start[series], rows.at(shared))
        self._invalidate(series)
        return int(np.count_nonzero(~shared))

    def pass_time(self, microseconds: int) -> None:
        """Count running time towards retirement."""
        self._state.retention.pass_time(microseconds)

    def prune(self, now: int) -> None:
        """Move the reach and retire. Only before a snapshot, so that a restart accepts the same records."""
        state = self._state
        state.retention.prune()
        state.watch.alarm.prune(state.pairs.stored.first_times(NEVER))
        self._remove(*state.retention.silent(now))

    def _remove(self, symbols: Mask, streams: Mask) -> None:
        if symbols.any() or streams.any():
            series = self._state.names.keep(~symbols, ~streams)
            for part in (self._state.watch.alarm, self._figures, self._significance):
                part.keep(series)

    def export(self) -> Iterator[tuple[str, pl.DataFrame]]:
        return self._state.export()

    def change_rules(self, rules: Rules) -> list[str]:
        """Keep all that can be kept. Returns sentences on what could not be applied to stored pairs."""
        old = self.rules
        if rules == old:
            return []
        notes = changes.consequences(old, rules, pruned=bool((self._state.retention.floor > NEVER).any()))
        self._adopt(State(rules, changes.adapt(dict(self.export()), old, rules)))
        state = self._state
        if changes.changes_scoring(old, rules):
            state.watch.start_anew()
            self._pair_again(state.retention.floor[state.names.symbol_of_series])
        return notes if len(state.names.symbols) else []
