"""The engine as its callers see it.

Its promise: the figures equal a batch calculation over the records accepted so far, whatever their order and
batching, except that of two values for one key the last wins. It is not thread-safe.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
import polars as pl

from streameval.engine import changes, storage
from streameval.engine.alarm.detector import Alarm
from streameval.engine.figures import windows
from streameval.engine.figures.scoreboard import (
    SIGNIFICANCE,
    Scoreboard,
    measure_figures,
    measure_significance,
)
from streameval.engine.pairing import admission, cadence, joining, picks, prices, retention, tally
from streameval.engine.results import Account, Results
from streameval.engine.rules import Rules
from streameval.engine.state import State
from streameval.engine.summary import Summary
from streameval.model.arrays import FOREVER, NEVER, NO_ISSUE, Ints, Rows, pieces, run_ends, runs, totals
from streameval.model.figures import FIGURES
from streameval.model.refusals import Refusal


class Engine:
    def __init__(self, rules: Rules, *, alarms: bool = True) -> None:
        self._alarms = alarms
        self._adopt(State(rules), Alarm(rules.false_alarms))

    @classmethod
    def restore(cls, rules: Rules, tables: storage.Tables) -> Self:
        """From an export, and the rules that it was made under."""
        engine = cls(rules)
        engine._adopt(*storage.restore(rules, tables))
        return engine

    def _adopt(self, state: State, alarm: Alarm) -> None:
        self._state, self._alarm = state, alarm
        self._figures = Scoreboard(state, measure_figures, FIGURES)
        self._significance = Scoreboard(state, measure_significance, SIGNIFICANCE)
        self._summary = Summary(state)

    @property
    def rules(self) -> Rules:
        return self._state.rules

    @property
    def next_release(self) -> int | None:
        """When the first held price is due."""
        first = int(prices.first_held(self._state).min(initial=FOREVER))
        return None if first == FOREVER else first

    def ingest(
        self, new_prices: pl.DataFrame, forecasts: pl.DataFrame, now: int | None = None
    ) -> list[Refusal]:
        """Take a batch, and release the held prices that are due by `now`. Figures wait until asked for."""
        refusals: list[Refusal] = []
        price_rows = admission.admit_prices(self._state, new_prices, refusals)
        old_clock = self._state.symbols["clock"].copy()
        price_rows, changed_by_prices = self._add_prices(price_rows, now)
        tally.settle(self._state, changed_by_prices, old_clock)

        rows = admission.admit_forecasts(self._state, forecasts, refusals) if forecasts.height else None
        new_symbols = (0, len(self._state.symbols) - len(old_clock))
        changed_from = np.pad(changed_by_prices, new_symbols, constant_values=FOREVER)[
            self._state.series["symbol"]
        ]
        if rows and rows.size:
            if "arrival" in rows:
                old_clock = np.pad(old_clock, new_symbols, constant_values=NEVER)
                tally.count_backdated(self._state, rows, price_rows, old_clock)
            self._add_forecasts(rows, changed_from)
        self._pair_again(changed_from)
        return refusals

    def _add_prices(self, rows: Rows, now: int | None) -> tuple[Rows, Ints]:
        """Returns the prices that were not held, and each symbol's earliest change."""
        state = self._state
        state.totals["accepted_price"] += rows.size
        state.symbols["idle"][rows["owner"]] = 0
        if "early" in rows:
            prices.hold(state, rows.at(rows["early"]))
            rows = rows.at(~rows["early"])
        due = prices.release(state, now) if now is not None and state.held.length.any() else None
        return rows, prices.add(state, Rows({name: rows[name] for name in due}).then(due) if due else rows)

    def _add_forecasts(self, batch: Rows, changed_from: Ints) -> None:
        state, feeds = self._state, self._state.feeds
        live = "arrival" in batch
        state.totals["accepted_forecast"] += batch.size
        batch = Rows({name: batch[name] for name in ("feed", "horizon", "issued", "target", "value")})
        tally.count_stray_leads(state, batch)
        batch = batch.sorted_by("feed", "issued", "target")
        starts, lengths = runs(batch["feed"])
        for piece in pieces(lengths):
            rows = batch.at(slice(starts[piece][0], starts[piece][-1] + lengths[piece][-1]))
            fresh = run_ends(rows["feed"], rows["issued"], rows["target"]) & ~picks.holds(state, rows)
            state.totals["replaced_forecast"] += rows.size - int(np.count_nonzero(fresh))
            tally.add(state, feeds["symbol"][rows["feed"][fresh]], rows["target"][fresh])
            picks.add(state, rows, changed_from)
            if live:
                cadence.hear(state, rows)

        heard = batch["feed"][starts]
        for latest, column in (("last_issued", "issued"), ("last_target", "target")):
            feeds[latest][heard] = np.maximum(
                feeds[latest][heard], np.maximum.reduceat(batch[column], starts)
            )
        feeds["idle"][heard] = state.symbols["idle"][feeds["symbol"][heard]] = 0
        state.models["accepted"][:] += totals(feeds["model"][heard], len(state.models), lengths)

    def _pair_again(self, changed_from: Ints) -> None:
        for series, pairs in joining.pair_again(self._state, changed_from):
            self._invalidate(series)
            if self._alarms:
                self._watch(pairs)

    def _invalidate(self, series: Ints) -> None:
        self._figures.invalidate(series)
        self._significance.invalidate(series)

    def _watch(self, pairs: Rows) -> None:
        """The alarm sees each pair once, as first made."""
        watched_to, benchmark = self._state.series["watched_to"], self._state.benchmark_column
        new = pairs.at((pairs["target"] > watched_to[pairs["owner"]]) & ~np.isnan(pairs[benchmark]))
        if new.size:
            issued = np.where(new["issued"] == NO_ISSUE, new["target"], new["issued"])
            self._alarm.update(
                new["owner"], new["target"], issued, new["value"], new["actual"], new[benchmark]
            )
            last = run_ends(new["owner"])
            watched_to[new["owner"][last]] = new["target"][last]

    def results(self) -> Results:
        return self._summary.results(self._summary.scores(self._figures), self._alarm)

    def scores(self) -> pl.DataFrame:
        """The figures, and beside them whether the model beats its benchmark by more than luck."""
        return self._summary.scores(self._figures, self._significance)

    def account(self) -> Account:
        return self._summary.account()

    def episodes(self) -> pl.DataFrame:
        """When the alarm was on: symbol, model, horizon, start, and end, which is null while it lasts."""
        return self._summary.named(self._alarm.episodes().sort("start"))

    def pairs(self, symbol: str, horizon: str, window: str) -> pl.DataFrame:
        """One window of each model of a symbol."""
        state = self._state
        names = self._summary.series.filter(symbol=symbol, horizon=horizon)
        series = names["series"].to_numpy()
        first = windows.first_position(state, window, series)
        rows = state.pairs.read(np.arange(len(series)), first, state.pairs.end(series))
        rows["benchmark"] = rows[state.benchmark_column]
        frame = pl.DataFrame({"model": names["model"].gather(rows.pop("owner")), **rows}, nan_to_null=True)
        return frame.with_columns(pl.col("issued").replace(NO_ISSUE, None))

    def keep_common_targets(self) -> int:
        """Drop, and count, the pairs whose target another series of the symbol lacks. For a finished batch."""
        pairs, series = self._state.pairs, np.flatnonzero(self._state.pairs.length)
        rows = pairs.read(series, pairs.start[series], pairs.end(series))
        symbol_of = self._state.series["symbol"]
        keys = pl.DataFrame({"symbol": symbol_of[rows["owner"]], "target": rows["target"]})
        sharing = keys.select(pl.len().over("symbol", "target")).to_series().to_numpy()
        shared = sharing == np.bincount(symbol_of[series])[keys["symbol"].to_numpy()]
        pairs.write(series, pairs.start[series], rows.at(shared))
        self._invalidate(series)
        return int(np.count_nonzero(~shared))

    def pass_time(self, microseconds: int) -> None:
        """Count running time towards retirement."""
        self._state.symbols["idle"][:] += microseconds
        self._state.feeds["idle"][:] += microseconds

    def prune(self, now: int) -> None:
        """Move the reach and retire. Only before a snapshot, so that a restart accepts the same records."""
        retention.prune(self._state)
        self._alarm.prune(retention.oldest_pairs(self._state))
        for gone in retention.retired(self._state, now):
            self._adopt(*storage.restore(self.rules, storage.without(dict(self.export()), gone)))

    def export(self) -> Iterator[tuple[str, pl.DataFrame]]:
        return storage.export(self._state, self._alarm)

    def change_rules(self, rules: Rules) -> list[str]:
        """Keep all that can be kept. Returns sentences on what could not be applied to stored pairs."""
        old = self.rules
        if rules == old:
            return []
        notes = changes.consequences(old, rules, pruned=bool((self._state.symbols["floor"] > NEVER).any()))
        self._adopt(*storage.restore(rules, changes.adapt(dict(self.export()), old, rules)))
        if changes.changes_scoring(old, rules):
            self._alarm = Alarm(rules.false_alarms)
            self._state.series["watched_to"][:] = NEVER
            self._pair_again(self._state.symbols["floor"][self._state.series["symbol"]])
        return notes if len(self._state.symbols) else []
