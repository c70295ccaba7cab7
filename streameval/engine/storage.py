"""Cutting and joining an engine's export: plain tables, which name things and do not number them.

- `symbols`, `models`, `streams`, `series`: a row each, with its fields. A horizon is its lead, 0 for `latest`.
- `prices.time`, `pairs.value` and so on: one column of a timeline, owner after owner. The owner's table says
  how many rows each has, in a column named after the timeline.
- `alarm.*`: the alarm's tables, with the series' names.
- `totals`, `stray_leads`: counters.

Each function here reads a table only when it is asked for, so it needs little memory beside the result.
"""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import polars as pl

from streameval.engine.columns.register import Tables
from streameval.model.lazy import LazyTables

_OWNERS = {
    "prices": "symbols",
    "held": "symbols",
    "waiting": "symbols",
    "marks": "symbols",
    "picks": "series",
    "pairs": "series",
}
COUNTERS = ("models", "totals", "stray_leads")


def only(tables: Tables, column: str, kept: Collection[object]) -> Tables:
    """All that belongs to some symbols, or some horizons. Tables that lack the column stay whole."""

    def chosen(table: pl.DataFrame) -> pl.Series:
        return (
            table[column].is_in(list(kept)) if column in table else pl.repeat(True, table.height, eager=True)
        )

    def read(name: str) -> pl.DataFrame:
        table, timeline = tables[name], name.partition(".")[0]
        if timeline not in _OWNERS:
            return table.filter(chosen(table))
        owners = tables[_OWNERS[timeline]]
        return table.filter(np.repeat(chosen(owners).to_numpy(), owners[timeline].to_numpy()))

    return LazyTables({name: partial(read, name) for name in tables})


def joined(exports: Sequence[Tables]) -> Tables:
    """One export from those of engines that have the same rules and no symbol in common. Counters add up."""

    def read(name: str) -> pl.DataFrame:
        table = pl.concat([_table(tables, name) for tables in exports], how="diagonal", rechunk=True)
        return table.group_by(table.columns[0], maintain_order=True).sum() if name in COUNTERS else table

    return LazyTables({name: partial(read, name) for tables in exports for name in tables})


def _table(tables: Tables, name: str) -> pl.DataFrame:
    if name in tables:
        return tables[name]
    timeline, _, column = name.partition(".")
    return pl.DataFrame({column: np.full(int(tables[_OWNERS[timeline]][timeline].sum()), np.nan)})


def without_counters(tables: Tables) -> Tables:
    """Counters cannot be split by symbol, so a part of an engine starts them anew."""
    return LazyTables.of(tables).replacing({name: tables[name].clear() for name in COUNTERS})
