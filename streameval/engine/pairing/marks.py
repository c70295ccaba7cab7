"""The actuals at whole five minutes, kept for a week beyond their prices, for the automatic benchmark."""

import numpy as np

from streameval.engine.names import Names
from streameval.engine.pairing import naive
from streameval.engine.pairing.prices import Prices
from streameval.engine.rules import Rules
from streameval.model.arrays import FOREVER, NEVER, Floats, Ints, Mask, Rows, pieces, spans
from streameval.model.benchmarks import AUTO, GRID, LEAST_LEAD


class Marks:
    """Each of a symbol's actuals from `marked_from` up to `marked_to` is here. Later ones are among its prices.

    Only a symbol with long leads has any. For the others the two times move on together.
    """

    long_leads: Mask  # whether the symbol has had a forecast that could have a seasonal benchmark
    marked_from: Ints
    marked_to: Ints

    def __init__(self, names: Names, rules: Rules, prices: Prices) -> None:
        self._names, self._prices, self._on = names, prices, rules.benchmark == AUTO
        self._delay = rules.delay
        names.symbols.declare(self, long_leads=False, marked_from=NEVER, marked_to=NEVER)
        self.stored = names.symbols.declare_timelines("marks", {"target": np.int64, "actual": np.float64})

    @property
    def wanted(self) -> Mask:
        return self.long_leads & self._on

    def hear(self, forecasts: Rows) -> None:
        if (forecasts["target"] - forecasts["issued"]).max() >= LEAST_LEAD:
            self.long_leads[self._names.symbol_of_stream[forecasts["stream"][naive.may_have(forecasts)]]] = (
                True
            )

    def actual_at(self, symbols: Ints, targets: Ints) -> Floats:
        """NaN where there is none. The targets must be settled."""
        actual, old = np.full(len(targets), np.nan), targets < self.marked_to[symbols]
        actual[~old] = self._prices.actual_of(symbols[~old], targets[~old])
        actual[old] = self.stored.value_at("actual", symbols[old], targets[old])
        return actual

    def advance(self, symbols: Ints, keep_from: Ints, closed_to: Ints) -> None:
        """Take in the actuals before `closed_to`, whose prices are about to go, and drop those before `keep_from`."""
        stored, prices = self.stored, self._prices.stored
        end = np.maximum(closed_to, self.marked_to[symbols])
        keep_from = np.where(self.wanted[symbols], np.minimum(keep_from, end), end)
        first = np.maximum(self.marked_to[symbols], keep_from)
        # A period that is named for its start can begin before its first price.
        first = np.maximum(first, prices.first_times(FOREVER)[symbols] - self._delay)
        first_mark = -(-first // GRID)
        counts = np.maximum(-(-end // GRID) - first_mark, 0)
        for piece in pieces(counts) if counts.any() else ():
            rows = Rows(
                owner=np.repeat(symbols[piece], counts[piece]),
                target=spans(first_mark[piece], counts[piece]) * GRID,
            )
            rows["actual"] = self._prices.actual_of(rows["owner"], rows["target"])
            stored.write(symbols[piece], stored.end(symbols[piece]), rows.at(~np.isnan(rows["actual"])))
        stored.drop_before(symbols, stored.find(symbols, keep_from))
        self.marked_from[symbols] = np.maximum(self.marked_from[symbols], keep_from)
        self.marked_to[symbols] = end

    def rewind(self, symbols: Ints, targets: Ints, keep_older: Mask) -> None:
        """The symbols' prices are about to be replaced by ones that give every actual from these targets on."""
        order = np.argsort(symbols)
        symbols, targets = symbols[order], targets[order]
        self.advance(symbols, np.where(keep_older[order], self.marked_from[symbols], targets), targets)
        self.stored.drop_from(symbols, self.stored.find(symbols, targets))
        self.marked_from[symbols] = np.minimum(self.marked_from[symbols], targets)
        self.marked_to[symbols] = targets
