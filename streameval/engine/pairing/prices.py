"""Storing prices, holding those stamped in the future, and looking up bases and actuals."""

import numpy as np
import polars as pl

from streameval.engine.columns.timelines import Timelines
from streameval.engine.state import State
from streameval.model.arrays import FOREVER, Floats, Ints, Rows, run_ends, runs


def _store(timelines: Timelines, rows: Rows) -> int:
    """Returns how many rows replaced another."""
    symbols, cut, merged = timelines.merge(rows)
    last = run_ends(merged["owner"], merged["time"])
    timelines.write(symbols, cut, merged.at(last))
    return int(np.count_nonzero(~last))


def add(state: State, rows: Rows) -> Ints:
    """Store prices and move the clocks. Returns, by symbol, the earliest target whose pair may have changed."""
    changed_from = np.full(len(state.symbols), FOREVER)
    if rows.size:
        rows = Rows({name: rows[name] for name in ("owner", "time", "price")}).sorted_by("owner", "time")
        state.totals["replaced_price"] += _store(state.prices, rows)
        starts, _ = runs(rows["owner"])
        symbols, clock = rows["owner"][starts], state.symbols["clock"]
        changed_from[symbols] = np.minimum(rows["time"][starts], clock[symbols] + 1)
        clock[symbols] = state.prices["time"][state.prices.end(symbols) - 1]
    return changed_from


def hold(state: State, rows: Rows) -> None:
    if rows.size:
        state.totals["replaced_price"] += _store(state.held, rows.sorted_by("owner", "time"))


def release(state: State, now: int) -> Rows:
    """Take out the held prices whose time has come."""
    symbols = np.flatnonzero(state.held.length)
    end = state.held.find(symbols, np.full(len(symbols), now + 1))
    due = state.held.read(symbols, state.held.start[symbols], end)
    state.held.drop_before(symbols, end)
    return due


def first_held(state: State) -> Ints:
    """By symbol."""
    held = state.held
    return np.where(held.length > 0, held["time"].take(held.start, mode="clip"), FOREVER)


def last_position(state: State, symbols: Ints, times: Ints) -> Ints:
    """Of the last price at or before each time; -1 where there is none."""
    position = state.prices.find(symbols, times + 1) - 1
    return np.where(position >= state.prices.start[symbols], position, -1)


def price_at(state: State, position: Ints) -> Floats:
    return np.where(position >= 0, state.prices["price"][position], np.nan)


def actual_position(state: State, symbols: Ints, targets: Ints) -> Ints:
    """Of the last price behind each target's actual; -1 where it has none. The clock has passed the targets."""
    rules = state.rules
    position = last_position(state, symbols, targets)
    oldest = min(rules.max_price_age, rules.average - 1) if rules.average else rules.max_price_age
    fresh = targets - state.prices["time"][position] <= oldest
    # Only a change of settings can ask for prices that were pruned.
    known = targets - (rules.average or 0) >= state.symbols["known_from"][symbols]
    return np.where(fresh & known, position, -1)


def actual_at(state: State, symbols: Ints, targets: Ints, position: Ints) -> Floats:
    """The actuals, given their `actual_position`; NaN where there is none."""
    if not state.rules.average:
        return price_at(state, position)
    found = np.flatnonzero(position >= 0)
    first = state.prices.find(symbols[found], targets[found] - state.rules.average + 1)
    # Each period is summed afresh, as differences of a running sum lose digits. `reduceat` also sums from the
    # end of one period to the start of the next, which costs nothing if they descend.
    order = np.argsort(first)[::-1]
    found, first = found[order], first[order]
    end = position[found] + 1
    sums = np.add.reduceat(state.prices["price"][: end.max(initial=0) + 1], np.stack([first, end], 1).ravel())
    actual = np.full(len(targets), np.nan)
    actual[found] = pl.Series(sums[::2] / (end - first)).round_sig_figs(12).to_numpy()
    return actual
