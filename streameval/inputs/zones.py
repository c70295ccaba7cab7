"""Times on a wall clock to instants, through the hours that a clock change repeats or skips."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from streameval.engine.durations import DAY
from streameval.inputs.faults import Fault
from streameval.inputs.tables import Array


def localize(wall: Array, zone: str) -> tuple[Array, Array]:
    """Instants and faults. A time in the repeated hour gets its first instant."""
    first, last = _instants(wall, zone, "earliest"), _instants(wall, zone, "latest")
    faults = np.zeros(len(wall), np.uint8)
    faults[(first != last).fill_null(False).to_numpy()] = Fault.REPEATED_HOUR
    faults[first.is_null().to_numpy()] = Fault.SKIPPED_HOUR
    return first.fill_null(0).to_numpy(), faults


def _instants(wall: Array, zone: str, ambiguous: str) -> pl.Series:
    clock = pl.Series(wall).cast(pl.Datetime("us"))
    return clock.dt.replace_time_zone(zone, ambiguous=pl.lit(ambiguous), non_existent="null").to_physical()


def settle_repeated(wall: Array, faults: Array, zone: str, keys: Sequence[Array]) -> tuple[Array, Array]:
    """The rows of a repeated hour that the order of a file settles, and their instants.

    Among the rows that share their keys, the hour has been gone through twice if the clock steps back exactly
    once, or if it never does and shows each time exactly twice. Anything else would be a guess.
    """
    time = pl.col("time")
    group = ["all", *(f"key{number}" for number in range(len(keys)))]
    rows = pl.DataFrame(
        {"time": wall, "fault": faults, "all": np.zeros(len(wall), bool)}
        | dict(zip(group[1:], keys, strict=True))
    ).with_row_index("row")
    # A file may run newest first. A group too short to tell goes the way of the whole file.
    rows = rows.filter(pl.col("fault").is_in([0, Fault.REPEATED_HOUR.value]))
    trend = time.diff().sign().sum()
    direction = pl.coalesce(trend.over(group).sign().replace(0, None), trend.sign().replace(0, None), 1)
    hour = [*group, "day"]
    back = (time.diff() < 0).fill_null(False)
    settled = (
        rows.with_columns(order=pl.col("row").cast(pl.Int64) * direction, day=time // DAY)
        .filter(pl.col("fault") > 0)
        .sort("order")
        .with_columns(steps=back.cum_sum().over(hour), copies=pl.len().over(*group, "time"))
        .with_columns(
            second=pl.when(pl.col("steps").max().over(hour) == 1)
            .then(pl.col("steps") == 1)
            .when((pl.col("steps").max().over(hour) == 0) & (pl.col("copies") == 2).all().over(hour))
            .then(~time.is_first_distinct().over(hour))
        )
        .drop_nulls("second")
    )
    at = settled["row"].to_numpy()
    first, last = (_instants(wall[at], zone, which).to_numpy() for which in ("earliest", "latest"))
    return at, np.where(settled["second"].to_numpy(), last, first)
