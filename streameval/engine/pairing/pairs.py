"""Joining picks to prices."""

from collections.abc import Iterator

import numpy as np

from streameval.engine.names import Names
from streameval.engine.pairing.picks import FORECAST_COLUMNS, Picks
from streameval.engine.pairing.prices import Prices
from streameval.engine.rules import Rules
from streameval.model.arrays import Ints, Rows, pieces
from streameval.model.calendar import midnight
from streameval.model.windows import Window


class Pairs:
    """A series' pairs are its chosen picks that have an actual, back to the start of its longest window.

    A pair outlives its prices in memory, so it carries each one that a figure may need.
    """

    def __init__(self, names: Names, rules: Rules, prices: Prices, picks: Picks) -> None:
        self._names, self._rules, self._prices, self._picks = names, rules, prices, picks
        self.benchmark_column = "benchmark" if rules.benchmark else "base"
        joined = dict.fromkeys(("actual", "base", self.benchmark_column), np.float64)
        self.stored = names.series.declare_timelines("pairs", FORECAST_COLUMNS | joined)

    def window_start(self, window: Window, series: Ints) -> Ints:
        """The position of each series' first pair in the window, which runs to the series' end."""
        pairs, clock = self.stored, self._prices.clock
        if window.kind == "all":
            return pairs.start[series]
        if window.kind == "count":
            return np.maximum(pairs.start[series], pairs.end(series) - window.size)
        since = midnight(clock, self._rules.timezone) if window.kind == "today" else clock - window.size + 1
        return pairs.find(series, since[self._names.symbol_of_series[series]])

    def remake(self, changed_from: Ints) -> Iterator[tuple[Ints, Rows]]:
        """Make each series' pairs again from this target on. Yields the series that changed, with their new pairs."""
        picks, pairs, symbol_of = self._picks.stored, self.stored, self._names.symbol_of_series
        clock = self._prices.clock[symbol_of]
        due = np.flatnonzero(changed_from <= clock)
        first, end = picks.find(due, changed_from[due]), picks.find(due, clock[due] + 1)
        kept = pairs.find(due, changed_from[due]) - pairs.start[due]
        affected = np.flatnonzero((first < end) | (kept < pairs.length[due]))
        # A symbol's series stay together, so that its prices are searched in one go.
        affected = affected[np.argsort(symbol_of[due[affected]], kind="stable")]
        for piece in pieces((end - first)[affected]):
            these = np.sort(affected[piece])
            series = due[these]
            rows = picks.read(series, first[these], end[these])
            rows = self._join(rows.at(rows.pop("chosen")))
            pairs.write(series, pairs.start[series] + kept[these], rows)
            yield series, rows

    def _join(self, picks: Rows) -> Rows:
        prices = self._prices
        picks["symbol"] = self._names.symbol_of_series[picks["owner"]]
        picks["position"] = prices.actual_position(picks["symbol"], picks["target"])
        pairs = picks.at(picks["position"] >= 0)
        symbols, position = pairs["symbol"], pairs["position"]
        pairs["actual"] = prices.actual_at(symbols, pairs["target"], position)
        base = prices.last_position(symbols, pairs["issued"])
        pairs["base"], pairs["unmoved"] = prices.price_at(base), base == position
        if self._rules.benchmark:
            before = pairs["target"] - self._rules.benchmark
            pairs["benchmark"] = prices.actual_at(symbols, before, prices.actual_position(symbols, before))
        return pairs
