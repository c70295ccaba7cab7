"""Joining picks to prices."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from streameval.engine.names import Names
from streameval.engine.pairing.picks import FORECAST_COLUMNS, Picks
from streameval.engine.pairing.prices import Prices
from streameval.engine.rules import Rules
from streameval.model.arrays import Ints, Mask, Rows, pieces, totals
from streameval.model.calendar import midnight
from streameval.model.durations import SECOND
from streameval.model.windows import Window


class Pairs:
    """A series' pairs are its chosen picks that have an actual, back to the start of its longest window.

    A pair outlives its prices in memory, so it carries each one that a figure may need.
    """

    revision: Ints  # grows whenever a series' pairs are made again

    def __init__(self, names: Names, rules: Rules, prices: Prices, picks: Picks) -> None:
        self._names, self._rules, self._prices, self._picks = names, rules, prices, picks
        names.series.declare(self, revision=0)
        joined: dict[str, type] = {
            "actual": np.float64,
            "base": np.float64,
            "base_age": np.float32,
        }  # in seconds, at issue
        joined |= {"benchmark": np.float64} if rules.lag else {}
        self.stored = names.series.declare_timelines("pairs", FORECAST_COLUMNS | joined)

    def window_start(self, window: Window, series: Ints) -> Ints:
        """The position of each series' first pair in the window, which runs to the series' end."""
        pairs = self.stored
        if window.kind == "all":
            return pairs.start[series]
        if window.kind == "count":
            counts = self._shares_of_last(window.size)[series] if self._rules.expiring else window.size
            first: Ints = np.maximum(pairs.start[series], pairs.end(series) - counts)
            return first
        if window.kind == "today":
            since = midnight(self._prices.window_clock(), self._rules.timezone)
        else:
            since = self._prices.settled_to() - window.size + 1
        return pairs.find(series, since[self._names.symbol_of_series[series]])

    def _shares_of_last(self, count: int) -> Ints:
        """How many pairs each series has among the last of its model and horizon in the whole market."""
        names, pairs, series = self._names, self.stored, np.arange(len(self._names.series))
        rows = pairs.read(series, np.maximum(pairs.start, pairs.end(series) - count), pairs.end(series))
        owner = rows["owner"]
        candidates = pl.DataFrame(
            {
                "series": owner,
                "target": rows["target"],
                "symbol": names.symbol_table()["symbol"].gather(names.symbol_of_series[owner]),
                "model": names.model_of_stream[names.stream_of_series[owner]],
                "horizon": names.horizon_of_series[owner],
            }
        )
        last = candidates.sort("target", "symbol").group_by("model", "horizon").tail(count)
        return totals(last["series"].to_numpy(), len(series))

    def keep(self, choose: Callable[[Rows], Mask]) -> int:
        """Drop, and count, the pairs that `choose` does not. For a finished batch: late records could undo it."""
        series = np.flatnonzero(self.stored.length)
        rows = self.stored.read(series, self.stored.start[series], self.stored.end(series))
        kept = rows.at(choose(rows))
        self.stored.write(series, self.stored.start[series], kept)
        self.revision += 1
        return rows.size - kept.size

    def remake(self, changed_from: Ints) -> Iterator[Rows]:
        """Make each series' pairs again from this target on. Yields the new pairs, a piece at a time."""
        picks, pairs, symbol_of = self._picks.stored, self.stored, self._names.symbol_of_series
        settled = self._prices.settled_to()[symbol_of]
        due = np.flatnonzero(changed_from <= settled)
        first, end = picks.find(due, changed_from[due]), picks.find(due, settled[due] + 1)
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
            self.revision[series] += 1
            yield rows

    def _join(self, picks: Rows) -> Rows:
        prices = self._prices
        picks["symbol"] = self._names.symbol_of_series[picks["owner"]]
        picks["position"] = prices.actual_position(picks["symbol"], picks["target"])
        pairs = picks.at(picks["position"] >= 0)
        symbols, position = pairs["symbol"], pairs["position"]
        pairs["actual"] = prices.actual_at(symbols, pairs["target"], position)
        base = prices.last_position(symbols, pairs["issued"])
        pairs["base"], pairs["unmoved"] = prices.price_at(base), base == position
        pairs["base_age"] = (pairs["issued"] - prices.stored["time"][base]) / SECOND
        if lag := self._rules.lag:
            pairs["benchmark"] = prices.actual_of(symbols, self._rules.before(pairs["target"], lag))
        return pairs
