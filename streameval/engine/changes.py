"""Carrying an engine's export over to other rules. The history then brings its pairs up to date."""

import numpy as np
import polars as pl

from streameval.engine import storage
from streameval.engine.columns.register import Tables
from streameval.engine.pairing.horizons import Horizons
from streameval.engine.rules import Rules
from streameval.model.arrays import NEVER
from streameval.model.lazy import LazyTables


def changes_horizons(old: Rules, new: Rules) -> bool:
    return not np.array_equal(Horizons(old.horizons).lead, Horizons(new.horizons).lead)


def changes_pairs(old: Rules, new: Rules) -> bool:
    return (old.pairing, old.benchmark_zone, old.expiring) != (new.pairing, new.benchmark_zone, new.expiring)


def adapt(tables: Tables, old: Rules, new: Rules) -> Tables:
    """Exported tables as `new` can take them."""
    adapted = LazyTables.of(storage.only(tables, "horizon", Horizons(new.horizons).lead.tolist()))
    if new.lag != old.lag:
        adapted = adapted.without("pairs.benchmark")
    if new.pairing != old.pairing:
        # Errors are now measured differently, so the alarm learns each series' past anew.
        adapted = adapted.replacing(
            {name: adapted[name].clear() for name in adapted if name.startswith("alarm.")}
        )
        adapted = adapted.replacing({"series": adapted["series"].drop("watched_to")})
    # A longer average needs prices from further back, so less of the past can be scored again from memory.
    floor = pl.max_horizontal("floor", pl.min_horizontal(pl.col("known_from") + (new.average or 0), "clock"))
    raised = pl.when(pl.col("floor") > NEVER).then(floor - pl.col("floor")).otherwise(0)
    gone_to = pl.when(pl.col("gone_to") > NEVER).then(pl.col("gone_to") + raised).otherwise("gone_to")
    symbols = adapted["symbols"].with_columns(floor=pl.col("floor") + raised, gone_to=gone_to)
    if new.pairing != old.pairing:
        adapted = adapted.replacing(
            {name: adapted[name].clear() for name in ("marks.target", "marks.actual")}
        )
        symbols = symbols.with_columns(marked_from="floor", marked_to="floor", marks=pl.col("marks") * 0)
    return adapted.replacing({"symbols": symbols})
