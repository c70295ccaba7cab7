"""Numbering the distinct values of a column."""

from typing import Any

import numpy as np
import polars as pl

from streameval.model.arrays import PIECE, Array, Ints, runs


def factorize(values: pl.Series) -> tuple[Ints, list[Any]]:
    """Each row's index among the distinct values, and those in order of first appearance.

    The values are strings, categories or whole numbers, with no nulls.
    """
    codes, lengths, distinct = factorize_runs(values)
    return codes.repeat(lengths), distinct.to_list()


def factorize_runs(values: pl.Series) -> tuple[Ints, Ints, pl.Series]:
    """As `factorize`, with one index for each run of equal values, and the lengths of the runs."""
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
    return codes.astype(np.int64, copy=False), lengths, distinct


def _index_among(distinct: pl.Series, values: pl.Series) -> Array:
    """Small whole numbers are looked up in a table, which is faster than hashing them."""
    index, keys = np.arange(len(distinct)), distinct.to_numpy()
    if keys.min(initial=0) < 0 or keys.max(initial=0) > len(values) + PIECE:
        return values.replace_strict(distinct, index).to_numpy()
    table = np.zeros(int(keys.max(initial=0)) + 1, dtype=np.int64)
    table[keys] = index
    return table.take(values.to_numpy())
