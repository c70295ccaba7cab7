"""Whole-array operations on rows that belong to many owners (symbols, streams or series) at once."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# Far enough out to lose every comparison, and near enough that adding a duration cannot overflow.
NEVER = -(2**62)
FOREVER = 2**62
NO_ISSUE = -(2**61)

# Large work goes in pieces of about this many rows, so that temporary arrays stay small and in the cache.
PIECE = 100_000


class Rows(dict[str, Array]):
    """Columns of one length. Unlike a frame it costs next to nothing a call, which small batches need."""

    @property
    def size(self) -> int:
        return len(next(iter(self.values())))

    def at(self, which: Array | slice) -> "Rows":
        if isinstance(which, np.ndarray) and which.dtype == np.bool_:
            if which.all():
                return self
            which = np.flatnonzero(which)
        return Rows({name: column[which] for name, column in self.items()})

    def then(self, later: "Rows") -> "Rows":
        """These rows, and the same columns of `later` after them."""
        return Rows({name: np.concatenate([column, later[name]]) for name, column in self.items()})

    def sorted_by(self, *names: str) -> "Rows":
        """A stable sort. The first column holds ids."""
        if _ascending([self[name] for name in names]):
            return self
        # Each owner's rows mostly come in order, and then a radix sort on the owner is all that is needed.
        owners = self[names[0]]
        owners = owners - owners.min()
        rows = self.at(np.argsort(owners.astype(np.min_scalar_type(owners.max())), kind="stable"))
        if _ascending([rows[name] for name in names]):
            return rows
        keys = pl.DataFrame({name: rows[name] for name in names})
        return rows.at(keys.select(pl.arg_sort_by(names, maintain_order=True)).to_series().to_numpy())


def _ascending(keys: list[Array]) -> bool:
    tied: Mask | bool = True
    for key in keys:
        if (tied & (key[1:] < key[:-1])).any():
            return False
        tied = tied & (key[1:] == key[:-1])
    return True


def known_issue(issued: Ints, target: Ints) -> Ints:
    """Issue times for measuring overlap. A forecast with none is taken to overlap nothing: its lead is 0."""
    return np.where(issued == NO_ISSUE, target, issued)


def run_starts(*keys: Array) -> Mask:
    """The first row of each run of equal keys."""
    starts = np.zeros(len(keys[0]), dtype=np.bool_)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def run_ends(*keys: Array) -> Mask:
    return np.roll(run_starts(*keys), -1)


def runs(*keys: Array) -> tuple[Ints, Ints]:
    """Where each run of equal keys starts, and its length."""
    starts = np.flatnonzero(run_starts(*keys))
    return starts, np.diff(starts, append=len(keys[0]))


def one_key(owners: Ints, times: Ints) -> Ints:
    """A number for each row that sorts as its owner and then its time do."""
    owners, times = owners - owners.min(), times - times.min()
    if int(times.max() + 1) * int(owners.max() + 1) >= 2**63:
        times = np.unique(times, return_inverse=True)[1]
    key: Ints = owners * (times.max() + 1) + times
    return key


def offsets(lengths: Ints) -> Ints:
    """Where each of these lengths starts when they are laid end to end."""
    return np.cumsum(lengths) - lengths


def spans(starts: Ints, lengths: Ints) -> Ints:
    """The positions from each start on, laid end to end."""
    positions = np.repeat(starts - offsets(lengths), lengths)
    positions += np.arange(len(positions))
    return positions


def pieces(lengths: Ints) -> Iterator[slice]:
    """Split owners, whose rows number `lengths`, into groups of about `PIECE` rows."""
    edges = np.flatnonzero(run_starts(offsets(lengths) // PIECE)).tolist()
    return (slice(start, end) for start, end in pairwise([*edges, len(lengths)]))


def totals(owners: Ints, size: int, counts: Array | None = None) -> Ints:
    return np.bincount(owners, counts, minlength=size).astype(np.int64)
