"""Numbering the distinct values of a column."""

from typing import Any

import numpy as np
import polars as pl

from streameval.model.arrays import PIECE, Array, Ints, runs

_FEW = 200  # below this many values, calls into Polars cost more than they save


def factorize(values: pl.Series) -> tuple[Ints, list[Any]]:
    """Each row's index among the distinct values, and those in order of first appearance.

    The values are strings, categories or whole numbers, with no nulls.
    """
    codes, lengths, distinct = factorize_runs(values)
    return codes.repeat(lengths), distinct


def factorize_runs(values: pl.Series) -> tuple[Ints, Ints, list[Any]]:
    """As `factorize`, but an index may stand for a run of equal values. The runs' lengths come second."""
    if len(values) < _FEW:
        numbers: dict[Any, int] = {}
        each = [numbers.setdefault(value, len(numbers)) for value in values.to_list()]
        return np.array(each, np.int64), np.ones(len(each), np.int64), list(numbers)
    # Equal values mostly come in runs, and finding those is much faster than hashing each row.
    starts, lengths = runs(
        (values.rle_id() if values.dtype == pl.String else values.to_physical()).to_numpy()
    )
    heads = values if len(starts) == len(values) else values.gather(starts)
    distinct = heads.unique(maintain_order=True)
    if values.dtype == pl.String:
        codes = heads.cast(pl.Enum(distinct)).to_physical().to_numpy()
    else:
        codes = _index_among(distinct.to_physical(), heads.to_physical())
    return codes.astype(np.int64, copy=False), lengths, distinct.to_list()


def _index_among(distinct: pl.Series, values: pl.Series) -> Array:
    """Small whole numbers are looked up in a table, which is faster than hashing them."""
    index, keys = np.arange(len(distinct)), distinct.to_numpy()
    if keys.min(initial=0) < 0 or keys.max(initial=0) > len(values) + PIECE:
        return values.replace_strict(distinct, index).to_numpy()
    table = np.zeros(int(keys.max(initial=0)) + 1, dtype=np.int64)
    table[keys] = index
    return table.take(values.to_numpy())
