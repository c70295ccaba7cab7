"""Times as people and spreadsheets write them. The common forms never come here: see `times`."""

import re
from collections.abc import Iterable
from datetime import date

import numpy as np
import polars as pl

from streameval.inputs.cells.faults import Fault
from streameval.inputs.cells.tables import Array, distinct
from streameval.model.durations import DAY, HOUR, MINUTE, SECOND

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "dmy", "mdy", "ymd"

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:end]: at + 1 for at, name in enumerate(_MONTHS.split()) for end in (3, 4, None)}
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
    )? $"""
# The end of `01.01.2024 00:00 - 01.01.2024 01:00`, or of `01.01.2024 00:00 - 01:00`.
INTERVAL_END = r"\s[-–]\s\d[\d./:\sT+-]*\d:\d\d[\w\s():+-]*$"


def read_written(text: pl.Series, order: str | None) -> tuple[Array, Array, Array]:
    """Microseconds, whether each time lacks a zone, and faults."""
    parts = _parts(text)
    dates, codes = distinct(parts["date"])
    days, faults = np.array([_day(written, order) for written in dates], np.int64)[codes].T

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
    faults = np.where(read["valid"].to_numpy(), faults, Fault.NOT_A_TIME)
    return days * DAY + read["clock"].to_numpy(), read["naive"].to_numpy(), faults


def are_dates(text: pl.Series) -> pl.Series:
    dates = _parts(text)["date"].fill_null("")
    readable = [written for written in dates.unique() if _readings(written)]
    return dates.is_in(readable)


def _parts(text: pl.Series) -> pl.DataFrame:
    tidy = pl.first().str.head(100).str.replace_all("[\u00a0\u202f]", " ").str.strip_chars()
    return text.to_frame().select(
        tidy.str.replace(INTERVAL_END, "").str.extract_groups(_TIME).struct.unnest()
    )


def _day(written: str, order: str | None) -> tuple[int, int]:
    """Days since the epoch, and the fault."""
    days = _readings(written)
    if not days:
        return 0, Fault.NOT_A_TIME
    if None in days or order in days:
        return days[None if None in days else order], 0
    return 0, Fault.NOT_A_TIME if order else Fault.DATE_ORDER


def _readings(written: str) -> dict[str | None, int]:
    """The day that a date means in each order that it can have. None stands for any order."""
    parts = re.findall(r"\d+|[a-z]{3,}", written.lower())
    if len(parts) == 1:
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    if len(parts) != 3:
        return {}
    first, second, third = parts
    orders: dict[str | None, tuple[str, str, str]]
    if first.isalpha():
        orders = {None: (third, first, second)}
    elif len(first) == 4:
        orders = {None: (first, second, third)}
    elif second.isalpha():
        orders = {None: (third, second, first)}
    else:
        orders = {DAY_FIRST: (third, second, first), MONTH_FIRST: (third, first, second)}
        if len(third) <= 2:
            orders[YEAR_FIRST] = (first, second, third)
    days = {}
    for order, (year, month, day) in orders.items():
        century = {2: 1900 if year >= "69" else 2000, 4: 0}.get(len(year))
        try:
            if century is not None:
                found = date(century + int(year), _MONTH_NUMBERS.get(month) or int(month), int(day))
                days[order] = (found - date(1970, 1, 1)).days
        except ValueError:
            continue
    return days


def date_order_of(columns: Iterable[pl.Series]) -> str | None:
    """The order in which all these numeric dates can be read; None if there is none, or two that disagree."""
    dates = {written for cells in columns for written in cells.str.extract(_NUMERIC_DATE, 0).unique()}
    readings = [_readings(written) for written in dates]
    orders = [DAY_FIRST, MONTH_FIRST]
    # Nobody puts the month first with dots, and with a short year only dashes may have the year first.
    if all("." in written for written in dates):
        orders.remove(MONTH_FIRST)
    elif all("-" in written for written in dates):
        orders.append(YEAR_FIRST)
    fits = {order: tuple(days.get(order) for days in readings) for order in orders}
    fits = {order: days for order, days in fits.items() if None not in days}
    return next(iter(fits)) if len(set(fits.values())) == 1 else None
