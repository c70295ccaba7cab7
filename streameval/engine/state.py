"""All that one engine remembers, as parts, and a record's way through them.

Each part declares its own arrays, and knows only the parts that are made before it.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from streameval.engine.alarm.watch import Watch
from streameval.engine.columns.register import Tables
from streameval.engine.names import Names
from streameval.engine.pairing.benchmarks import Benchmarks
from streameval.engine.pairing.cadence import Cadence
from streameval.engine.pairing.horizons import Horizons
from streameval.engine.pairing.marks import Marks
from streameval.engine.pairing.pairs import Pairs
from streameval.engine.pairing.picks import FORECAST_COLUMNS, Picks
from streameval.engine.pairing.prices import Prices
from streameval.engine.pairing.retention import Retention
from streameval.engine.pairing.tally import Tally
from streameval.engine.rules import Rules
from streameval.model.arrays import NEVER, Ints, Rows, pieces, run_ends, runs, totals


class State:
    def __init__(self, rules: Rules, tables: Tables | None = None, *, alarms: bool = True) -> None:
        """Empty, or from the tables of an export that was made under the same rules."""
        self.rules = rules
        self.names = names = Names(Horizons(rules.horizons))
        self.prices = Prices(names, rules)
        self.picks = Picks(names)
        self.pairs = Pairs(names, rules, self.prices, self.picks)
        self.marks = Marks(names, rules, self.prices)
        self.benchmarks = Benchmarks(names, rules, self.pairs, self.marks)
        self.tally = Tally(names, rules, self.prices)
        self.cadence = Cadence(names, self.prices)
        self.retention = Retention(
            names, rules, self.prices, self.picks, self.pairs, self.tally, self.marks, self.benchmarks
        )
        self.watch = Watch(names, rules, self.benchmarks, on=alarms)
        if tables:
            for part in (names, self.tally, self.watch):
                part.load(tables)
            self.prices.market_clock = int(self.prices.clock.max(initial=NEVER))

    def export(self) -> Iterator[tuple[str, pl.DataFrame]]:
        """One table at a time, so that a snapshot needs little memory beside the state."""
        for part in (self.names, self.tally, self.watch):
            yield from part.export()

    def add_prices(self, rows: Rows, now: int | None, tally_from: Ints | int = NEVER) -> tuple[Ints, int]:
        """Store or hold them, and release those due by `now`.

        Returns each series' earliest target whose pair may now differ, and how many prices replaced another.
        Forecasts with a target before a symbol's `tally_from` have been counted for good.
        """
        prices, settled_before, replaced = self.prices, self.prices.settled_to(), 0
        if "early" in rows:
            replaced = prices.hold(rows.at(rows["early"]))
            rows = rows.at(~rows["early"])
        if now is not None and prices.held.length.any():
            due = prices.release(now)
            rows = Rows({name: rows[name] for name in due}).then(due)
        changed_from, replaced_stored = prices.add(rows)
        self.tally.settle(np.maximum(changed_from, tally_from), settled_before)
        return changed_from[self.names.symbol_of_series], replaced + replaced_stored

    def add_forecasts(self, batch: Rows, changed_from: Ints, tally_from: Ints | None = None) -> int:
        """Take forecasts sorted by stream, issue and target, and move `changed_from` back as `Picks.add` does.

        Returns how many replaced another. `tally_from` is as in `add_prices`.
        """
        batch = Rows({name: batch[name] for name in ("stream", "horizon", *FORECAST_COLUMNS)})
        starts, lengths = runs(batch["stream"])
        replaced = 0
        for piece in pieces(lengths):
            rows = batch.at(slice(starts[piece][0], starts[piece][-1] + lengths[piece][-1]))
            symbols = self.names.symbol_of_stream[rows["stream"]]
            fresh = run_ends(rows["stream"], rows["issued"], rows["target"]) & ~self.picks.holds(rows)
            replaced += rows.size - int(np.count_nonzero(fresh))
            if tally_from is not None:
                fresh &= rows["target"] >= tally_from[symbols]
            self.tally.place(symbols[fresh], rows["target"][fresh])
            self.marks.hear(rows)
            self.picks.add(rows, changed_from)
        return replaced

    def stored_rows(self) -> Ints:
        """Each symbol's prices and pairs."""
        return self.prices.stored.length + self.by_symbol(self.pairs.stored.length)

    def by_symbol(self, by_series: Ints) -> Ints:
        return totals(self.names.symbol_of_series, len(self.names.symbols), by_series)
