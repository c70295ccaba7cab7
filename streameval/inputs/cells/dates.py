"""Times as people and spreadsheets write them. The common forms never come here: see `times`."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import polars as pl

from streameval.inputs.cells.faults import Fault
from streameval.inputs.cells.tables import distinct, sample
from streameval.inputs.cells.zones import localize
from streameval.model.arrays import Array
from streameval.model.durations import DAY, HOUR, MINUTE, SECOND

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "dmy", "mdy", "ymd"

# The formats of a date once its parts are joined by slashes. The first group needs no order to be given.
_FORMATS = {
    None: ("%Y/%m/%d", "%Y%m%d", "%Y/%B/%d", "%d/%B/%y", "%d/%B/%Y", "%B/%d/%y", "%B/%d/%Y"),
    DAY_FIRST: ("%d/%m/%y", "%d/%m/%Y"),
    MONTH_FIRST: ("%m/%d/%y", "%m/%d/%Y"),
    YEAR_FIRST: ("%y/%m/%d",),
}
_PART = re.compile(r"\d+|[a-z]{3,}")  # two letters are the end of 1st or 2nd
# Abbreviations that mean one offset the world over, in hours.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_NUMERIC_DATE = r"\d{1,4}[-/.]\s?\d{1,2}[-/.]\s?\d{1,4}"
_TIME = rf"""(?xi-u) ^
    (?: (?:mon|tue|wed|thu|fri|sat|sun)[a-z]* ,?\s+ )?
    (?<date> \d{{8}} | {_NUMERIC_DATE} \.?
        | \d{{1,4}} (?:st|nd|rd|th|\.)? [-/\s]? [a-z]{{3,9}} \.?,? [-/\s]? \d{{2,4}}
        | [a-z]{{3,9}} \.? [-/\s] \d{{1,2}} (?:st|nd|rd|th)? ,? [-/\s] \d{{2,4}} )
    (?: (?: [T_] | ,?\s+ (?:at\s)? )
        (?<hour>\d{{1,2}}) (?: :? (?<minute>\d\d) (?: :? (?<second>\d\d) (?: [.,] (?<fraction>\d+) )? )? )?
        (?: \s* (?<half>[ap]) \.?m\.? )?
        (?: \s* \(? (?<zone>{"|".join(_ZONES)}) \)? )?
        (?: \s? (?<sign>[-+]) (?<hours>[01]?\d) (?: :? (?<minutes>[0-5]\d) )? (?: \[ [\w/+-]+ \] )? )?
        (?: \s (?<region> [a-z]+ / [\w/+-]+ ) )?
    )? $"""
# The end of `01.01.2024 00:00 - 01.01.2024 01:00`, or of `01.01.2024 00:00 - 01:00`.
INTERVAL_END = r"\s[-–]\s\d[\d./:\sT+-]*\d:\d\d[\w\s():+-]*$"


def read_written(cells: pl.Series, order: str | None) -> tuple[Array, Array, Array]:
    """Microseconds, whether each time lacks a zone, and faults."""
    texts, codes = distinct(cells)
    parts = _parts(pl.Series(texts, dtype=pl.String))
    day = _days(parts["date"], {None, order})

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    hour, half = number("hour"), pl.col("half").str.to_lowercase()
    clock = (
        pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p")) * HOUR
        + number("minute") * MINUTE
        + number("second") * SECOND
        + pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    )
    named = pl.col("zone").str.to_lowercase().replace_strict(_ZONES, default=0, return_dtype=pl.Int64)
    ahead = (number("hours") * HOUR + number("minutes") * MINUTE) * pl.when(sign="-").then(-1).otherwise(1)
    read = parts.select(
        clock=clock - ahead - named * HOUR,
        naive=pl.col("zone").is_null() & pl.col("sign").is_null(),
        valid=(clock <= DAY)
        & (number("minute") < 60)
        & (number("second") <= 60)
        & (half.is_null() | hour.is_between(1, 12))
        & (pl.col("sign").is_null() | (named == 0)),
    )
    faults = np.where(read["valid"] & day.is_not_null(), 0, Fault.NOT_A_TIME).astype(np.uint8)
    if order is None and day.has_nulls():
        faults[read["valid"] & day.is_null() & _days(parts["date"], _FORMATS).is_not_null()] = (
            Fault.DATE_ORDER
        )
    faults[[not text for text in texts]] = Fault.MISSING
    micros = day.fill_null(0).to_numpy() * DAY + read["clock"].to_numpy()
    naive = read["naive"].to_numpy(writable=True)
    for region in parts["region"].filter(naive).drop_nulls().unique():
        rows = np.flatnonzero((parts["region"] == region).fill_null(False).to_numpy() & naive & (faults == 0))
        try:
            micros[rows], unclear = localize(micros[rows], region)
            naive[rows], faults[rows] = False, (unclear > 0) * Fault.CLOCK_CHANGE
        except pl.exceptions.ComputeError:  # no such zone
            faults[rows] = Fault.NOT_A_TIME
    return micros[codes], naive[codes], faults[codes]


def are_dates(text: pl.Series) -> pl.Series:
    """Whether each cell is a date in some order, with a time of day or without."""
    return _days(_parts(text)["date"], _FORMATS).is_not_null()


def are_times(text: pl.Series) -> pl.Series:
    """Whether each cell is a date, or an epoch of this century."""
    return text.str.contains(r"^[12]\d{9}(\d{3}){0,3}(\.\d+)?$") | are_dates(text)


def are_intervals(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and sample(cells).str.contains(INTERVAL_END).any()


def _parts(text: pl.Series) -> pl.DataFrame:
    tidy = pl.first().str.head(100).str.replace_all("[\u00a0\u202f]", " ").str.strip_chars()
    return text.to_frame().select(
        tidy.str.replace(INTERVAL_END, "").str.extract_groups(_TIME).struct.unnest()
    )


def _days(dates: pl.Series, orders: Collection[str | None]) -> pl.Series:
    """Days since the epoch, by the first format of these orders that fits. Null where none does."""
    if not dates.count():
        return dates.cast(pl.Int64)
    written, codes = distinct(dates)
    slashed = pl.Series(
        ["/".join(_PART.findall(date.lower())).replace("sept/", "sep/") for date in written], dtype=pl.String
    )
    formats = [form for order in _FORMATS if order in orders for form in _FORMATS[order]]
    found = [pl.first().str.to_date(form, strict=False) for form in formats]
    # %Y would take the 13 of 13/03/24 for a year.
    days = pl.coalesce(pl.when(date.dt.year() > 999).then(date) for date in found)
    return slashed.to_frame().select(days.cast(pl.Int64)).to_series().gather(codes)


def date_order_of(columns: Iterable[pl.Series]) -> str | None:
    """The order in which all these numeric dates can be read; None if there is none, or two that disagree."""
    dates = pl.concat(cells.str.extract(_NUMERIC_DATE, 0).unique() for cells in columns)
    orders = [DAY_FIRST, MONTH_FIRST]
    # Nobody puts the month first with dots, and with a short year only dashes may have the year first.
    if dates.str.contains(".", literal=True).all():
        orders.remove(MONTH_FIRST)
    elif dates.str.contains("-").all():
        orders.append(YEAR_FIRST)
    fits = {order: tuple(days) for order in orders if not (days := _days(dates, [order])).has_nulls()}
    return next(iter(fits)) if len(set(fits.values())) == 1 else None
