"""Cutting and joining the engine's exports: plain tables, which name things and do not number them.

- `symbols`, `models`, `streams`, `series`: a row each, with its attributes. A horizon is its lead, 0 for `latest`.
- `prices.time`, `pairs.value` and so on: one column of a timeline, owner after owner. The owner's table says
  how many rows each has, in a column named after the timeline.
- `alarm.*`: the alarm's tables, with the series' names.
- `totals`, `stray_leads`: counters.
"""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from streameval.engine.columns.register import Tables

_OWNERS = {"prices": "symbols", "held": "symbols", "waiting": "symbols", "picks": "series", "pairs": "series"}
_COUNTERS = ("models", "totals", "stray_leads")


def without(tables: Tables, gone: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Leave out all that belongs to some symbols, streams or horizons, according to the columns of `gone`."""
    left = dict(tables)
    kept = {
        name: ~table.select(pl.struct(gone.columns).is_in(gone.to_struct().implode())).to_series()
        for name, table in left.items()
        if set(gone.columns) <= set(table.columns)
    }
    for name in left:
        timeline = name.partition(".")[0]
        if (owner := _OWNERS.get(timeline)) and owner in kept:
            left[name] = left[name].filter(
                np.repeat(kept[owner].to_numpy(), left[owner][timeline].to_numpy())
            )
    return left | {name: left[name].filter(mask) for name, mask in kept.items()}


def merge_tables(exports: Sequence[Tables], symbols: Collection[str]) -> dict[str, pl.DataFrame]:
    """These symbols, out of engines that have none in common. Counters cannot be split, so they start anew."""
    merged = {name: pl.concat(tables[name] for tables in exports) for name in exports[0]}
    others = merged["symbols"].select("symbol").filter(~pl.col("symbol").is_in(list(symbols)))
    return without(merged, others) | {name: merged[name].clear() for name in _COUNTERS}
