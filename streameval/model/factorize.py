"""Numbering the distinct values of a column."""

from typing import Any

import numpy as np
import polars as pl

from streameval.model.arrays import PIECE, Array, Ints, runs


def factorize(values: pl.Series) -> tuple[Ints, list[Any]]:
    """The distinct values in order of first appearance, and each row's index among them."""
    # Equal values mostly come in runs, and finding those is much faster than hashing each row.
    starts, lengths = runs(
        (values.rle_id() if values.dtype == pl.String else values.to_physical()).to_numpy()
    )
    heads = values.gather(starts)
    distinct = heads.unique(maintain_order=True)
    if values.dtype == pl.String:
        codes = heads.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
    else:
        codes = _index_among(distinct.to_physical().to_numpy(), heads.to_physical())
    return codes.repeat(lengths), distinct.to_list()


def _index_among(distinct: Array, values: pl.Series) -> Array:
    index = np.arange(len(distinct))
    if distinct.max(initial=0) > len(values) + PIECE:
        return values.replace_strict(distinct, index).to_numpy()
    table = np.zeros(int(distinct.max(initial=0)) + 1, dtype=np.int64)
    table[distinct] = index
    return table.take(values.to_numpy())
