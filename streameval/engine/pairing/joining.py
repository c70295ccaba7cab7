"""Joining picks to prices."""

from collections.abc import Iterator

import numpy as np

from streameval.engine.pairing import prices
from streameval.engine.state import State
from streameval.model.arrays import Ints, Rows, pieces


def pair_again(state: State, changed_from: Ints) -> Iterator[tuple[Ints, Rows]]:
    """Remake each series' pairs from its `changed_from` on. Yields the series that changed, and their new pairs."""
    clock = state.symbols["clock"][state.series["symbol"]]
    due = np.flatnonzero(changed_from <= clock)
    first, end = state.picks.find(due, changed_from[due]), state.picks.find(due, clock[due] + 1)
    cut = state.pairs.find(due, changed_from[due])
    kept = cut - state.pairs.start[due]
    affected = np.flatnonzero((first < end) | (kept < state.pairs.length[due]))
    # A symbol's series stay together, so that its prices are searched in one go.
    affected = affected[np.argsort(state.series["symbol"][due[affected]], kind="stable")]
    for piece in pieces((end - first)[affected]):
        these = np.sort(affected[piece])
        series = due[these]
        picks = state.picks.read(series, first[these], end[these])
        pairs = _pair(state, picks.at(picks.pop("chosen")))
        state.pairs.write(series, state.pairs.start[series] + kept[these], pairs)
        yield series, pairs


def _pair(state: State, picks: Rows) -> Rows:
    picks["symbol"] = state.series["symbol"][picks["owner"]]
    picks["position"] = prices.actual_position(state, picks["symbol"], picks["target"])
    pairs = picks.at(picks["position"] >= 0)
    symbols, position = pairs["symbol"], pairs["position"]
    pairs["actual"] = prices.actual_at(state, symbols, pairs["target"], position)
    base = prices.last_position(state, symbols, pairs["issued"])
    pairs["base"] = prices.price_at(state, base)
    if state.rules.benchmark:
        before = pairs["target"] - state.rules.benchmark
        pairs["benchmark"] = prices.actual_at(
            state, symbols, before, prices.actual_position(state, symbols, before)
        )

    state.totals["pairs"] += pairs.size
    state.totals["copied"] += int(np.count_nonzero(pairs["value"] == pairs["actual"]))
    state.totals["unmoved"] += int(np.count_nonzero(base == position))
    return pairs
