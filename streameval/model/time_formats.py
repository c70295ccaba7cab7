"""Times read by a strftime pattern, as Python's users write one."""

import re

import polars as pl


def read_by_format(text: pl.Series, pattern: str) -> pl.Series:
    """Datetimes, in UTC if the pattern has an offset, and null for a cell that does not fit it."""
    text = text.str.strip_chars()
    # Polars takes a bare %f for a count of nanoseconds, and wants minutes wherever there are hours.
    pattern = (
        pattern.replace(".%f", "%.f").replace(",%f", ",%6f").replace("%S%f", "%S%6f").replace("%z", "%#z")
    )
    if re.search("%-?[HI]", pattern) and not re.search("%-?M", pattern):
        text, pattern = text + " 00", pattern + " %M"
    return text.str.to_datetime(pattern, time_unit="us", strict=False)
