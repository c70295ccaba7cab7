"""Letting go of rows that no late record and no window can need, and of symbols and models that fell silent."""

import numpy as np
import polars as pl

from streameval.engine.figures import windows
from streameval.engine.pairing import prices
from streameval.engine.state import State
from streameval.model.arrays import NEVER, Ints, Mask, pieces, spans

PRICES_IN_REACH = 300


def prune(state: State) -> None:
    symbols, series = np.arange(len(state.symbols)), np.arange(len(state.series))
    floor, known_from = state.symbols["floor"], state.symbols["known_from"]
    long = np.flatnonzero(state.prices.length > PRICES_IN_REACH)
    by_count = state.prices["time"][state.prices.end(long) - PRICES_IN_REACH]
    reach = np.minimum(by_count, state.symbols["clock"][long] - state.rules.lateness)
    floor[long] = np.maximum(floor[long], np.minimum(reach, prices.first_held(state)[long]))
    known_from[long] = np.maximum(known_from[long], floor[long] - state.rules.lookback)

    series_floor = floor[state.series["symbol"]]
    picks, pairs = state.picks, state.pairs
    picks.drop_before(series, np.maximum(picks.start, picks.find(series, series_floor) - 2))
    # Late records can take away any pair within the reach, and one before it. A count window then slides back
    # over older pairs, and every window needs the pair before its first for a step.
    settled = pairs.find(series, series_floor)
    needed = [
        settled - int(window) if window.isdigit() else windows.first_position(state, window, series)
        for window in state.rules.windows
    ]
    pairs.drop_before(series, np.maximum(pairs.start, np.minimum.reduce([settled, *needed]) - 2))
    state.waiting.drop_before(symbols, state.waiting.find(symbols, floor))
    _prune_prices(state, symbols, series)
    for timelines in (state.prices, state.held, state.waiting, picks, pairs):
        timelines.tidy()


def _prune_prices(state: State, symbols: Ints, series: Ints) -> None:
    store, picks, known_from = state.prices, state.picks, state.symbols["known_from"]
    first = np.maximum(store.start, store.find(symbols, known_from) - 1)
    is_base = np.zeros(store.columns.size, dtype=np.bool_)
    for piece in pieces(picks.length):
        issued = picks["issued"][spans(picks.start[piece], picks.length[piece])]
        owners = np.repeat(state.series["symbol"][series[piece]], picks.length[piece])
        old = issued < known_from[owners]
        position = prices.last_position(state, owners[old], issued[old])
        is_base[position[position >= 0]] = True
    # The old bases move up to lie just before the prices that are kept whole.
    older = spans(store.start, first - store.start)
    bases = older[is_base[older]]
    kept = np.bincount(np.repeat(symbols, first - store.start)[is_base[older]], minlength=len(symbols))
    for column in store.columns.values():
        column[spans(first - kept, kept)] = column[bases]
    state.symbols["pruned_prices"][:] += first - kept - store.start
    store.drop_before(symbols, first - kept)


def oldest_pairs(state: State) -> Ints:
    """By series, the target of the first pair kept."""
    pairs = state.pairs
    return np.where(pairs.length > 0, pairs["target"].take(pairs.start, mode="clip"), NEVER)


def retired(state: State, now: int) -> list[pl.DataFrame]:
    """The names of the symbols, and of the feeds, that have been silent too long and have nothing ahead."""
    limit, feeds = state.rules.retire_after, state.feeds
    feed_done: Mask = (feeds["idle"] >= limit) & (feeds["last_target"] <= now)
    symbol_done: Mask = (state.symbols["idle"] >= limit) & (state.held.length == 0)
    symbol_done[feeds["symbol"][~feed_done]] = False
    found = [state.symbol_names().filter(symbol_done), state.feed_names().filter(feed_done)]
    return [names for names in found if names.height]
