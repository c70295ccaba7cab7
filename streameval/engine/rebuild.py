"""Scoring some symbols again from their history, which memory is only a cache of.

It is the one answer to a late record, a retraction, an import, a change of settings and a symbol that comes back.
"""

from collections.abc import Iterable, Mapping
from typing import Protocol

import numpy as np
import polars as pl

from streameval.engine import admission
from streameval.engine.state import State
from streameval.model.arrays import FOREVER, NEVER, Ints, Mask, Rows, run_ends, totals
from streameval.model.benchmarks import SEASONAL_REACH

Frames = tuple[pl.DataFrame, pl.DataFrame]  # prices and forecasts


class Past(Protocol):
    """The history, as a rebuild reads it."""

    def longest_leads(self, since: Mapping[str, int]) -> list[int]:
        """For each symbol, no less than the lead of any of its forecasts that ends near its time or later."""

    def begins(self) -> int:
        """No record is older."""

    def slices(self, since: Mapping[str, int]) -> Iterable[Frames]:
        """Each symbol's records from its time on, and the last price before. Each slice is later than the last."""


def rebuild(
    state: State, changed: Mapping[str, int], whole: Mask, past: Past, left_out: pl.DataFrame, now: int
) -> None:
    """`changed` has the time of each symbol's earliest record that memory does not reflect.

    What lies before all windows is skipped, except for the symbols that are to be read `whole`. So are the
    streams, by `symbol` and `model`, that are `left_out`.
    """
    names, rules = state.names, state.rules
    symbols = names.add_symbols(list(changed))
    start = np.array(list(changed.values()), np.int64)
    skip_to = np.where(whole, NEVER, _oldest_in_memory(state)[symbols])
    since = np.maximum(start, skip_to)
    leads = np.array(past.longest_leads(dict(zip(changed, since.tolist(), strict=True))), np.int64)
    # A record can unseat a forecast in force up to half a lead before its own time.
    first_target = np.maximum(since - leads // 2 - rules.delay - 1, NEVER)
    read_from = np.maximum(first_target - np.maximum(leads, rules.lookback), NEVER)
    exhausted = read_from <= past.begins()
    first_target[exhausted] = read_from[exhausted] = NEVER

    slices = past.slices(dict(zip(changed, read_from.tolist(), strict=True)))
    work = _Rebuild(state, symbols, first_target, keep_older=(start >= skip_to) & ~exhausted)
    for number, (prices, forecasts) in enumerate(slices):
        if number:
            work.prune()
        work.take(
            prices,
            forecasts.join(left_out, ["symbol", "model"], "anti", maintain_order="left")
            if left_out.height
            else forecasts,
            now,
        )
    work.finish(floor=np.where(exhausted, NEVER, since))


def _oldest_in_memory(state: State) -> Ints:
    oldest = np.minimum(state.retention.floor, state.prices.settled_to() - state.rules.longest_duration)
    np.minimum.at(oldest, state.names.symbol_of_series, state.pairs.stored.first_times(FOREVER))
    oldest[state.marks.wanted] -= SEASONAL_REACH
    return np.maximum(oldest, NEVER)


class _Rebuild:
    """Empties the symbols from a target on, and sends their records along the usual way."""

    def __init__(self, state: State, symbols: Ints, first_target: Ints, keep_older: Mask) -> None:
        self._state, self._symbols = state, symbols
        size = len(state.names.symbols)
        self._chosen, older_kept = np.zeros((2, size), np.bool_)
        self._chosen[symbols], older_kept[symbols] = True, keep_older
        self._first_target = np.full(size, NEVER)
        self._first_target[symbols] = first_target
        self._tally_from = np.maximum(
            self._first_target, np.minimum(state.tally.waiting_from, state.prices.settled_to())
        )
        self._empty_pairs(older_kept)
        self._empty_tally()
        state.marks.rewind(symbols, first_target, keep_older)
        self._empty_prices()

    def _empty_pairs(self, older_kept: Mask) -> None:
        state, retention, pairs = self._state, self._state.retention, self._state.pairs.stored
        series = np.flatnonzero(self._chosen[state.names.symbol_of_series])
        symbols = state.names.symbol_of_series[series]
        first = self._first_target[symbols]
        # Pairs whose records are gone cannot be made again, so they are put back as they were.
        gone_to = retention.gone_to[symbols]
        gone_from = np.minimum(retention.gone_from[symbols], gone_to)
        self._orphans = pairs.read(series, pairs.find(series, gone_from), pairs.find(series, gone_to))
        # An alarm that is still learning has more to gain from the rebuilt pairs than to lose.
        relearn = state.watch.alarm.learning(series) & (first <= pairs.first_times(FOREVER)[series])
        state.watch.start_anew(series[relearn])

        kept = older_kept[symbols]
        pairs.drop_from(series, np.where(kept, pairs.find(series, first), pairs.start[series]))
        retention.kept_from[series] = np.where(kept, np.minimum(retention.kept_from[series], first), first)
        state.pairs.revision[series] += 1
        state.picks.stored.drop_from(series, state.picks.stored.start[series])

    def _empty_tally(self) -> None:
        tally, symbols, waiting = self._state.tally, self._symbols, self._state.tally.waiting
        self._forecasts = (tally.pending + tally.matched + tally.unmatched)[symbols]
        cut = waiting.find(symbols, self._tally_from[symbols])
        rows = waiting.read(np.arange(len(symbols)), cut, waiting.end(symbols))
        tally.unmatched[symbols] -= (
            totals(rows["owner"], len(symbols), rows["count"]) - tally.pending[symbols]
        )
        tally.pending[symbols] = tally.matched[symbols] = 0
        waiting.drop_from(symbols, cut)

    def _empty_prices(self) -> None:
        prices, symbols = self._state.prices, self._symbols
        self._prices_ever = prices.count_before(symbols, prices.stored.end(symbols))
        for timelines in (prices.stored, prices.held):
            timelines.drop_from(symbols, timelines.start[symbols])
        prices.clock[symbols] = prices.known_from[symbols] = self._state.retention.floor[symbols] = NEVER

    def prune(self) -> None:
        self._state.retention.earliest_recent[self._symbols] = FOREVER
        self._state.retention.prune(self._chosen)

    def take(self, prices: pl.DataFrame, forecasts: pl.DataFrame, now: int) -> None:
        state, names, known = self._state, self._state.names, len(self._state.names.series)
        price_rows, rows = (
            admission.number_prices(names, prices),
            admission.number_forecasts(names, forecasts),
        )
        first_target = self._first_target[names.symbol_of_series]
        state.retention.kept_from[known:] = first_target[known:]
        admission.mark_early(state, price_rows, np.maximum(price_rows["arrival"], now))
        changed_from, _ = state.add_prices(price_rows, None, self._tally_from)
        state.add_forecasts(rows.sorted_by("stream", "issued", "target"), changed_from, self._tally_from)
        for pairs in state.pairs.remake(np.maximum(changed_from, first_target)):
            state.watch.see(pairs)

    def finish(self, floor: Ints) -> None:
        state, symbols, first = self._state, self._symbols, self._first_target[self._symbols]
        prices, tally, retention = state.prices, state.tally, state.retention
        self._put_back(self._orphans)
        retention.floor[symbols] = np.maximum.reduce(
            [floor, retention.floor[symbols], retention.gone_to[symbols]]
        )
        prices.known_from[symbols] = np.maximum(prices.known_from[symbols], first - state.rules.lookback)
        prices.pruned_prices[symbols] = self._prices_ever - prices.stored.length[symbols]
        prices.market_clock = int(prices.clock.max())
        settled = prices.settled_to()[symbols]
        recounted = self._tally_from[symbols] <= settled
        tally.counted_to[symbols[recounted]] = settled[recounted]
        unpaired = (tally.pending + tally.unmatched)[symbols]
        tally.matched[symbols] = np.maximum(tally.matched[symbols], self._forecasts - unpaired)

    def _put_back(self, orphans: Rows) -> None:
        pairs = self._state.pairs.stored
        orphans = orphans.at(orphans["target"] >= self._state.retention.kept_from[orphans["owner"]])
        if orphans.size:
            series, cut, rows = pairs.merge(orphans)
            pairs.write(series, cut, rows.at(run_ends(rows["owner"], rows["target"])))
