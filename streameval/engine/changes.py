"""Carrying the state over to other settings."""

import numpy as np
import polars as pl

from streameval.engine import storage
from streameval.engine.columns.register import Tables
from streameval.engine.pairing.horizons import Horizons
from streameval.engine.rules import Rules
from streameval.model.arrays import NEVER


def adapt(tables: Tables, old: Rules, new: Rules) -> dict[str, pl.DataFrame]:
    """Exported tables as `new` can take them. Pairs within the reach are still to be made again."""
    dropped = np.setdiff1d(Horizons(old.horizons).lead, Horizons(new.horizons).lead)
    adapted = storage.without(tables, pl.DataFrame({"horizon": dropped}))
    if new.benchmark != old.benchmark:
        adapted.pop("pairs.benchmark", None)
    # A longer average needs prices from further back, so less of the past can be scored again.
    floor = pl.max_horizontal("floor", pl.min_horizontal(pl.col("known_from") + (new.average or 0), "clock"))
    adapted["symbols"] = adapted["symbols"].with_columns(
        floor=pl.when(pl.col("floor") > NEVER).then(floor).otherwise("floor")
    )
    return adapted


def changes_scoring(old: Rules, new: Rules) -> bool:
    return (old.average, old.max_price_age, old.benchmark) != (new.average, new.max_price_age, new.benchmark)


def consequences(old: Rules, new: Rules, pruned: bool) -> list[str]:
    """What the change could not do for stored pairs. `pruned` says that some are older than the reach."""
    notes = []
    if gone := [name for name in old.horizons if name not in new.horizons]:
        notes.append(f"--horizons no longer has {', '.join(gone)}: those series are dropped")
    if set(new.horizons) != set(old.horizons):
        notes.append(
            "--horizons applies to forecasts from now on: stored ones stay in the horizon they joined"
        )
    if pruned and (added := [name for name in new.windows if name not in old.windows]):
        notes.append(f"--windows {','.join(added)} starts with the stored pairs, and may take time to fill")
    if pruned and (old.average, old.max_price_age) != (new.average, new.max_price_age):
        notes.append(
            "--average and --max-price-age cannot apply to pairs older than the reach, whose prices are gone: "
            "those keep their old actuals until they leave the windows"
        )
    if pruned and new.benchmark and new.benchmark != old.benchmark:
        notes.append(
            "--benchmark cannot apply to pairs whose earlier prices are gone: those have no benchmark"
        )
    if changes_scoring(old, new):
        notes.append("errors are now measured differently, so the alarm learns each series' past anew")
    return notes
