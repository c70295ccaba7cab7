"""Running sums and CUSUMs over many series at once, for the alarm.

They work on whole numbers, which add up exactly, so no result depends on how pairs were batched.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from streameval.model.arrays import Array, Floats, Ints, Mask, runs, spans

Columns = dict[str, Array]  # each has a row for each series

UNIT = 1 << 16  # stands for 1.0


def blank_state(fields: Sequence[tuple[Any, ...]], series: int) -> Columns:
    """Zeros. A field is a name, a type and, if it holds several numbers a series, how many."""
    return {name: np.zeros((series, *shape), kind) for name, kind, *shape in fields}


def whole(values: Floats) -> Ints:
    return (values * UNIT).astype(np.int64)


class Runs:
    """Where each series' rows lie, when their runs are laid end to end. No run is empty."""

    def __init__(self, sizes: Ints) -> None:
        self.sizes = sizes
        self.lasts = sizes.cumsum() - 1
        self.firsts = self.lasts - sizes + 1

    @classmethod
    def of(cls, series: Ints) -> Self:
        return cls(runs(series)[1])

    def count_from(self, origins: Ints, strides: Ints | None = None) -> Ints:
        """Numbers each run's rows from its origin, in steps of 1 or of its stride."""
        if strides is None:
            return spans(origins, self.sizes)
        return spans(np.zeros_like(origins), self.sizes) * strides.repeat(self.sizes) + origins.repeat(
            self.sizes
        )

    def totals(self, steps: Ints, carried: Ints) -> Ints:
        """Each run's running sum, going on from `carried`."""
        totals = steps.cumsum()
        totals += (carried + steps[self.firsts] - totals[self.firsts]).repeat(self.sizes)
        return totals

    def cusum(self, steps: Ints, carried: Ints) -> Ints:
        """Each run's running sum that never falls below zero: the plain sum less its lowest point so far."""
        # Each run starts with a drop below all that came before, so one running minimum serves them all.
        drops = np.append(0, np.add.reduceat(np.abs(steps), self.firsts)[:-1] + carried[:-1])
        totals = steps.copy()
        totals[self.firsts] += carried - drops
        totals = totals.cumsum()
        lows = totals.copy()
        lows[self.firsts] -= np.maximum(carried + steps[self.firsts], 0)
        totals -= np.minimum.accumulate(lows)
        return totals

    def first(self, marked: Mask) -> tuple[Ints, Mask]:
        """Each run's first marked row, or else its last row; and whether it has a marked one."""
        rows = np.append(np.flatnonzero(marked), len(marked))
        nearest = rows[rows.searchsorted(self.firsts)]
        return np.minimum(nearest, self.lasts), nearest <= self.lasts
