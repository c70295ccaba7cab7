"""Days as a time zone has them."""

import numpy as np
import polars as pl

from streameval.model.arrays import NEVER, Ints
from streameval.model.durations import DAY


def midnight(times: Ints, zone: str | None) -> Ints:
    """When the day of each time began."""
    zone = zone or "UTC"
    local = (
        pl.Series(np.where(times == NEVER, 0, times))
        .cast(pl.Datetime("us", "UTC"))
        .dt.convert_time_zone(zone)
    )
    return _instants(local.dt.date().cast(pl.Datetime("us")), zone)


def add_days(times: Ints, days: Ints | int, zone: str) -> Ints:
    """The same time on the clock, whole days on. Of a repeated hour it takes the first, and a skipped one moves on."""
    wall = (
        pl.Series(times).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone).dt.replace_time_zone(None)
    )
    return _instants(pl.Series(wall.to_physical().to_numpy() + days * DAY).cast(pl.Datetime("us")), zone)


def _instants(wall: pl.Series, zone: str) -> Ints:
    exact, hour_later = (
        each.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for each in (wall, wall.dt.offset_by("1h"))
    )
    return exact.fill_null(hour_later).to_physical().to_numpy()
