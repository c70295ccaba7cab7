"""CSV that is safe to open in a spreadsheet."""

import polars as pl
import polars.selectors as cs

# Where a semicolon or a tab is the list separator, a spreadsheet starts a new cell there, quotes or not.
_FORMULA = r'(^|[;\t\r\n])([ "]*[-=+@\x{FF0D}\x{FF1D}\x{FF0B}\x{FF20}])'
_DEFUSED = "${1}'${2}"


def to_csv(frame: pl.DataFrame) -> bytes:
    """Text that would start a formula gets an apostrophe before it. Datetimes are ISO 8601 in UTC."""
    text = cs.string() | cs.categorical() | cs.enum()
    safe = frame.with_columns(
        text.cast(pl.String).str.replace_all(_FORMULA, _DEFUSED),
        cs.datetime(time_zone="*").dt.convert_time_zone("UTC"),
    )
    safe.columns = pl.Series(frame.columns, dtype=pl.String).str.replace_all(_FORMULA, _DEFUSED).to_list()
    return safe.write_csv(datetime_format="%Y-%m-%dT%H:%M:%S%.fZ").encode()
