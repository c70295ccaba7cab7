"""Days as a time zone has them."""

import numpy as np
import polars as pl

from streameval.model.arrays import NEVER, Ints


def midnight(times: Ints, zone: str | None) -> Ints:
    """When the day of each time began."""
    zone = zone or "UTC"
    local = (
        pl.Series(np.where(times == NEVER, 0, times))
        .cast(pl.Datetime("us", "UTC"))
        .dt.convert_time_zone(zone)
    )
    day = local.dt.date().cast(pl.Datetime("us"))
    # Where clocks go forward at midnight, the day starts at one.
    zero, one = (
        start.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for start in (day, day.dt.offset_by("1h"))
    )
    return zero.fill_null(one).to_physical().to_numpy()
