"""Storing prices, holding those stamped in the future, and looking up bases and actuals."""

import numpy as np
import polars as pl

from streameval.engine.columns.timelines import Timelines
from streameval.engine.names import Names
from streameval.engine.rules import Rules
from streameval.model.arrays import FOREVER, NEVER, Floats, Ints, Rows, run_ends, runs, spans

_COLUMNS = {"time": np.int64, "price": np.float64}


class Prices:
    """Every price of a symbol from `known_from` on is stored. So are the last before that, and each pick's base."""

    clock: Ints  # the time of each symbol's newest price
    known_from: Ints
    pruned_prices: Ints  # how many have left memory

    def __init__(self, names: Names, rules: Rules) -> None:
        self._rules = rules
        names.symbols.declare(self, clock=NEVER, known_from=NEVER, pruned_prices=0)
        self.stored = names.symbols.declare_timelines("prices", _COLUMNS)
        self.held = names.symbols.declare_timelines("held", _COLUMNS)
        self.market_clock = NEVER  # the newest price of all

    def window_clock(self) -> Ints:
        """The time that each symbol's windows follow."""
        return np.full(len(self.clock), self.market_clock) if self._rules.expiring else self.clock.copy()

    def settled_to(self) -> Ints:
        """Each symbol's last target that the prices have passed, so that it has an actual or is unmatched."""
        return (self.window_clock() - self._rules.delay).clip(NEVER)

    def add(self, rows: Rows) -> tuple[Ints, int]:
        """Store prices and move the clocks.

        Returns each symbol's earliest target whose pair may now differ, and how many prices replaced another.
        """
        changed_from = np.full(len(self.clock), FOREVER)
        if not rows.size:
            return changed_from, 0
        before = self.settled_to()
        rows = Rows({name: rows[name] for name in ("owner", *_COLUMNS)}).sorted_by("owner", "time")
        replaced = _store(self.stored, rows)
        starts, _ = runs(rows["owner"])
        symbols = rows["owner"][starts]
        self.clock[symbols] = self.stored["time"][self.stored.end(symbols) - 1]
        self.market_clock = max(self.market_clock, int(self.clock[symbols].max()))
        changed_from[symbols] = rows["time"][starts] - self._rules.delay
        return np.where(
            self.settled_to() > before, np.minimum(changed_from, before + 1), changed_from
        ), replaced

    def hold(self, rows: Rows) -> int:
        """Returns how many replaced another."""
        return _store(self.held, rows.sorted_by("owner", "time")) if rows.size else 0

    def release(self, now: int) -> Rows:
        """Take out the held prices whose time has come."""
        symbols = np.flatnonzero(self.held.length)
        end = self.held.find(symbols, np.full(len(symbols), now + 1))
        due = self.held.read(symbols, self.held.start[symbols], end)
        self.held.drop_before(symbols, end)
        return due

    def prune(self, keep_from: Ints, bases: Ints) -> None:
        """Drop each symbol's prices before `keep_from`, but for the last of them and those at the positions `bases`."""
        stored, symbols = self.stored, np.arange(len(self.clock))
        first = np.maximum(stored.start, stored.find(symbols, keep_from) - 1)
        is_base = np.zeros(stored.columns.size, dtype=np.bool_)
        is_base[bases] = True
        # The old bases move up to lie just before the prices that are kept whole.
        older = spans(stored.start, first - stored.start)
        moved = older[is_base[older]]
        kept = np.bincount(np.repeat(symbols, first - stored.start)[is_base[older]], minlength=len(symbols))
        for column in stored.columns.values():
            column[spans(first - kept, kept)] = column[moved]
        self.pruned_prices += first - kept - stored.start
        self.known_from = keep_from
        stored.drop_before(symbols, first - kept)

    def count_before(self, symbols: Ints, positions: Ints) -> Ints:
        """How many prices each symbol has ever had before this position."""
        count: Ints = positions - self.stored.start[symbols] + self.pruned_prices[symbols]
        return count

    def last_position(self, symbols: Ints, times: Ints) -> Ints:
        """The position of the last price at or before each time; -1 where there is none."""
        position = self.stored.find(symbols, times + 1) - 1
        return np.where(position >= self.stored.start[symbols], position, -1)

    def price_at(self, position: Ints) -> Floats:
        return np.where(position >= 0, self.stored["price"][position], np.nan)

    def actual_position(self, symbols: Ints, targets: Ints) -> Ints:
        """The position of the price nearest each target that is part of its actual, or -1 if it has no actual.

        The targets must be settled.
        """
        rules = self._rules
        furthest = min(rules.max_price_age, rules.average - 1) if rules.average else rules.max_price_age
        if rules.delay:
            position = self.stored.find(symbols, targets)
            position[position == self.stored.end(symbols)] = -1
        else:
            position = self.last_position(symbols, targets)
        near = np.abs(targets - self.stored["time"][position]) <= furthest
        # Only a change of settings can ask for prices that were pruned.
        known = targets + rules.delay - (rules.average or 0) >= self.known_from[symbols]
        return np.where(near & known, position, -1)

    def actual_of(self, symbols: Ints, targets: Ints) -> Floats:
        return self.actual_at(symbols, targets, self.actual_position(symbols, targets))

    def actual_at(self, symbols: Ints, targets: Ints, position: Ints) -> Floats:
        """The actuals, given their `actual_position`; NaN where there is none."""
        if not self._rules.average:
            return self.price_at(position)
        found = np.flatnonzero(position >= 0)
        if self._rules.delay:
            first, end = (
                position[found],
                self.stored.find(symbols[found], targets[found] + self._rules.average),
            )
        else:
            first = self.stored.find(symbols[found], targets[found] - self._rules.average + 1)
            end = position[found] + 1
        # Each period is summed afresh, as differences of a running sum lose digits. `reduceat` also sums from
        # the end of one period to the start of the next, which costs nothing if they descend.
        order = np.argsort(first)[::-1]
        found, first, end = found[order], first[order], end[order]
        sums = np.add.reduceat(
            self.stored["price"][: end.max(initial=0) + 1], np.stack([first, end], 1).ravel()
        )
        actual = np.full(len(targets), np.nan)
        actual[found] = pl.Series(sums[::2] / (end - first)).round_sig_figs(12).to_numpy()
        return actual


def _store(timelines: Timelines, rows: Rows) -> int:
    symbols, cut, merged = timelines.merge(rows)
    last = run_ends(merged["owner"], merged["time"])
    timelines.write(symbols, cut, merged.at(last))
    return int(np.count_nonzero(~last))
