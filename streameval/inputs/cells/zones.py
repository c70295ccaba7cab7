"""Times on a wall clock to instants, through the hours that a clock change repeats or skips."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from streameval.inputs.cells.faults import Fault
from streameval.model.arrays import Array
from streameval.model.durations import DAY


def localize(wall: Array, zone: str) -> tuple[Array, Array]:
    """Instants and faults. A time in the repeated hour gets its first instant."""
    first, last = _instants(wall, zone, "earliest"), _instants(wall, zone, "latest")
    faults = np.zeros(len(wall), np.uint8)
    faults[(first != last).fill_null(False).to_numpy()] = Fault.REPEATED_HOUR
    faults[first.is_null().to_numpy()] = Fault.SKIPPED_HOUR
    return first.fill_null(0).to_numpy(), faults


def _instants(wall: Array, zone: str, ambiguous: Literal["earliest", "latest"]) -> pl.Series:
    clock = pl.Series(wall).cast(pl.Datetime("us"))
    return clock.dt.replace_time_zone(zone, ambiguous=ambiguous, non_existent="null").to_physical()


def settle_repeated(wall: Array, faults: Array, zone: str, keys: Sequence[Array]) -> tuple[Array, Array]:
    """The rows of a repeated hour that the order of a file settles, and their instants.

    Take the rows of that day that share their keys. If they run in order, either way, the hour has been gone
    through twice where the clock steps back exactly once, or where it shows each time of that hour twice and no
    other. Anything else would be a guess.
    """
    repeated = faults == Fault.REPEATED_HOUR
    days = wall // DAY
    rows = np.flatnonzero(np.isin(days, days[repeated]) & (repeated | (faults == 0)))
    columns = {"day": days, "time": wall, "repeated": repeated} | {
        f"key{at}": key for at, key in enumerate(keys)
    }
    frame = pl.DataFrame({name: values[rows] for name, values in columns.items()} | {"row": rows})
    group = ["day", *(f"key{at}" for at in range(len(keys)))]
    time, inside = pl.col("time"), pl.col("repeated")
    back = (time.diff() < 0).fill_null(False)
    in_order = ~(back & ~(inside & inside.shift())).any()
    second = (
        pl.when(in_order & (back.sum() == 1))
        .then(back.cum_sum() == 1)
        .when(~back.any() & (pl.col("copies") == 1 + inside.cast(pl.UInt32)).all())
        .then(~time.is_first_distinct())
    )
    settled = (
        frame.with_columns(
            copies=pl.len().over(*group, "time"),
            order=pl.when((time.last() < time.first()).over(group)).then(-pl.col("row")).otherwise("row"),
        )
        .sort("order")
        .with_columns(second=second.over(group))
        .filter(inside & pl.col("second").is_not_null())
    )
    at = settled["row"].to_numpy()
    first, last = _instants(wall[at], zone, "earliest"), _instants(wall[at], zone, "latest")
    return at, np.where(settled["second"].to_numpy(), last, first)
