"""Cells to microseconds: epochs and ISO 8601 quickly, and whatever is left through `dates`."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from streameval.inputs.cells.dates import read_written
from streameval.inputs.cells.faults import Fault
from streameval.inputs.cells.tables import as_text, sample
from streameval.model.arrays import Array
from streameval.model.durations import MINUTE
from streameval.model.time_formats import read_by_format

_ISO = re.compile(
    r"[0-9]{4}([-/])[0-9]{2}[-/][0-9]{2}"
    r"(?:([T ])[0-9]{2}:[0-9]{2}(?:(:[0-9]{2})(\.[0-9]{1,9})?)?(Z|[-+][01][0-9]:?[0-5][0-9])?)?"
)
_MOST_PASSES = 12  # over the cells, one for each way in which they are written
_UNIT_BOUNDS = np.array([10**11, 10**14, 10**17])  # an epoch under these is in s, ms, µs; else in ns
_PER_UNIT = np.array([10**6, 10**3, 1, 1])
_COMPACT_DATE = r"^(19|20|21)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-4])([0-5]\d){0,2})?$"


class Times(NamedTuple):
    micros: Array  # of the clock on the wall, where `naive`
    naive: Array
    faults: Array


def read_times(cells: pl.Series, order: str | None, pattern: str | None, *, in_file: bool) -> Times:
    """In a file, the whole column says what its numbers are. In a message, a number is always an epoch."""
    if isinstance(cells.dtype, pl.Datetime | pl.Date):
        return _typed(cells)
    cells = cells if cells.dtype.is_numeric() else as_text(cells)
    if pattern:
        times = _typed(read_by_format(as_text(cells), pattern))
        if len(left := np.flatnonzero(times.faults)):
            times = times._replace(micros=times.micros.copy())
            times.micros[left], times.naive[left], times.faults[left] = read_times(
                cells[left], order, None, in_file=in_file
            )
        return times
    some = sample(cells) if in_file else None
    if some is not None and _are_compact_dates(some):
        spaced = as_text(cells).str.replace(r"^\s*(\d{8})(?:\.0)?\s*$|^\s*(\d{8})(\d+)\s*$", "$1$2 $3")
        return Times(*read_written(spaced, order))
    times = _in_passes(cells, order, _MOST_PASSES)
    if some is not None and _are_spreadsheet_numbers(some):
        times.faults[times.faults == 0] = Fault.SPREADSHEET_TIME
    return times


def _in_passes(cells: pl.Series, order: str | None, passes: int) -> Times:
    """Reads the epochs, or the ISO times of one shape, and then in the same way the cells that are left."""
    # No cell suits both readers, so their order changes only the speed.
    readers = (_iso, _epochs) if len(cells) and _ISO.match(str(cells[0])) else (_epochs, _iso)
    for read in readers:
        micros, naive = read(cells)
        if micros.count() or not len(cells):
            break
    else:
        return Times(*read_written(cells, order))
    times = Times(
        micros.fill_null(0).to_numpy(writable=True) if micros.has_nulls() else micros.to_numpy(),
        np.full(len(cells), naive),
        np.zeros(len(cells), np.uint8),
    )
    if micros.has_nulls():
        left = micros.is_null().arg_true().to_numpy()
        rest = _in_passes(cells[left], order, passes - 1) if passes else read_written(cells[left], order)
        times.micros[left], times.naive[left], times.faults[left] = rest
    return times


def _typed(cells: pl.Series) -> Times:
    micros = cells.cast(pl.Datetime("us")) if cells.dtype == pl.Date else cells.dt.cast_time_unit("us")
    micros = micros.to_physical()
    faults = np.zeros(len(cells), np.uint8)
    if micros.has_nulls():
        faults[micros.is_null().to_numpy()] = Fault.MISSING
        micros = micros.fill_null(0)
    return Times(
        micros.to_numpy(), np.full(len(cells), getattr(cells.dtype, "time_zone", None) is None), faults
    )


def _are_compact_dates(some: pl.Series) -> bool:
    """Whether the column is written as 20240102 or 202401020930. Few epochs look like that by chance."""
    whole = some.str.strip_suffix(".0")
    return int(whole.str.contains(_COMPACT_DATE).sum()) > 0.8 * int(whole.str.contains(r"^\d+$").sum())


def _are_spreadsheet_numbers(some: pl.Series) -> bool:
    """A spreadsheet's day numbers (45293.5) and rounded epochs (1.38113E+12) would be read wrongly."""
    days = some.cast(pl.Float64, strict=False).drop_nulls().is_between(20_000, 80_000)
    return (2 * len(days) > len(some) and days.all()) or some.str.contains(r"^\d\.\d{1,5}E\+").any()


def _epochs(cells: pl.Series) -> tuple[pl.Series, bool]:
    """Microseconds, null for a cell that is no epoch, and whether they lack a zone."""
    fractional = cells.dtype.is_float() or cells.dtype.is_decimal()
    whole = (cells.clear(len(cells)) if fractional else cells).cast(pl.Int64, strict=False)
    if not whole.has_nulls():
        return pl.Series(_from_whole(whole.to_numpy())), False
    floats = (cells.str.strip_chars() if cells.dtype == pl.String else cells).cast(pl.Float64, strict=False)
    whole = whole.fill_null(floats.floor().cast(pl.Int64, strict=False))
    # Times a million, a float would lose its last microsecond, so the fraction goes apart.
    below = whole.fill_null(0).to_numpy()
    fraction = np.rint((floats % 1).fill_nan(0).fill_null(0).to_numpy() * _PER_UNIT[_unit(below)])
    micros = pl.Series(_from_whole(below) + fraction.astype(np.int64))
    return micros.set(whole.is_null(), None), False


def _unit(whole: Array) -> Array:
    return np.searchsorted(_UNIT_BOUNDS, np.abs(np.maximum(whole, -(2**62))), side="right")


def _from_whole(whole: Array) -> Array:
    if len(whole) and (least := whole.min()) >= 0:
        low, high = _unit(np.array([least, whole.max()]))
        if low == high:
            return np.asarray(whole // 1000 if low == 3 else whole * _PER_UNIT[low])
    unit = _unit(whole)
    return np.where(unit == 3, whole // 1000, whole * _PER_UNIT[unit])


def _iso(cells: pl.Series) -> tuple[pl.Series, bool]:
    """As `_epochs`, for the cells that have the shape of the first ISO time among them.

    Polars is several times faster on a format of fixed width, with the offset as plain text.
    """
    text = alike = as_text(cells)
    if not _ISO.fullmatch(text[0] or ""):
        alike = text.filter(text.str.contains(f"^{_ISO.pattern}$"))
    if not len(alike) or not (first := _ISO.fullmatch(alike[0])):
        return pl.Series(dtype=pl.Int64), False
    mark, between, seconds, fraction, offset = first.groups("")
    form = f"%Y{mark}%m{first[0][7]}%d" + f"{between}%H:%M" * bool(between) + ":%S" * bool(seconds)
    form += {0: "", 4: ".%3f", 7: ".%6f", 10: ".%9f"}.get(len(fraction), "%.f") + offset
    shape = re.sub("[0-9]", "[0-9]", re.escape(first[0].removesuffix(offset)).replace("\\ ", " "))
    fits = text.str.contains(f"^{shape}{re.escape(offset)}$")
    text = text if fits.all() else text.set(~fits, None)
    micros = text.str.to_datetime(form, time_unit="us", strict=False, cache=False).to_physical()
    ahead = int(offset[:3]) * 60 + int(offset[0] + offset[-2:]) if len(offset) > 1 else 0
    return micros - ahead * MINUTE if ahead else micros, not offset
