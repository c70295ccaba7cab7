"""Cells to microseconds: epochs and ISO 8601 quickly, and whatever is left through `dates`."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from streameval.engine.frames import EARLIEST, LATEST
from streameval.inputs.dates import read_written
from streameval.inputs.faults import Fault
from streameval.inputs.tables import Array, as_text, sample

_ZONED = "%+"
_FORMATS = (
    _ZONED,
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y/%m/%d %H:%M:%S",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%d",
)
_UNIT_BOUNDS = np.array([10**11, 10**14, 10**17])  # an epoch under these is in s, ms, µs; else in ns
_PER_UNIT = np.array([10**6, 10**3, 1, 1])
_COMPACT_DATE = r"^(19|20|21)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-4])([0-5]\d){0,2})?$"
_WORTH_A_TRIAL = 5000  # rows, above which the likeliest format is found first


@dataclass(frozen=True)
class Times:
    micros: Array  # of the clock on the wall, where `naive`
    naive: Array
    faults: Array

    @classmethod
    def blank(cls, count: int) -> "Times":
        return cls(np.zeros(count, np.int64), np.zeros(count, bool), np.zeros(count, np.uint8))


def read_times(cells: pl.Series, order: str | None, *, in_file: bool) -> Times:
    """In a file, the whole column says what its numbers are. In a message, a number is always an epoch."""
    if isinstance(cells.dtype, pl.Datetime | pl.Date):
        return _typed(cells)
    if not cells.dtype.is_numeric():
        cells = as_text(cells)
    if in_file and _has_compact_dates(cells):
        cells = as_text(cells).str.replace(r"^\s*(\d{8})(\d+)\s*$", "${1}T${2}")
        times = Times.blank(len(cells))
        _read_text(cells, np.arange(len(cells)), order, times)
        return times
    times, unread = _epochs(cells)
    if in_file and len(unread) < len(cells):
        _doubt_spreadsheet_numbers(cells, times)
    if len(unread):
        _read_text(as_text(cells), unread, order, times)
    return times


def _typed(cells: pl.Series) -> Times:
    zoned = getattr(cells.dtype, "time_zone", None) is not None
    micros = cells.dt.epoch("us")
    times = Times(
        (micros.fill_null(0) if micros.has_nulls() else micros).to_numpy(),
        np.full(len(cells), not zoned),
        np.zeros(len(cells), np.uint8),
    )
    if micros.has_nulls():
        times.faults[micros.is_null().to_numpy()] = Fault.MISSING
    return times


def _has_compact_dates(cells: pl.Series) -> bool:
    """Whether the column is written as 20240102 or 202401020930. Few epochs look like that by chance."""
    some = sample(cells)
    return some.str.contains(_COMPACT_DATE).sum() > 0.8 * some.str.contains(r"^\d+$").sum()


def _doubt_spreadsheet_numbers(cells: pl.Series, times: Times) -> None:
    """A spreadsheet's day numbers (45293.5) and rounded epochs (1.38113E+12) would be read wrongly."""
    some = sample(cells)
    numbers = some.cast(pl.Float64, strict=False).drop_nulls()
    if (len(numbers) and numbers.is_between(20_000, 80_000).all()) or some.str.contains(
        r"^\d\.\d{1,5}E\+"
    ).any():
        times.faults[times.faults == 0] = Fault.SPREADSHEET_TIME


def _epochs(cells: pl.Series) -> tuple[Times, Array]:
    """The times of the cells that are numbers, and the rows of the others."""
    times = Times.blank(len(cells))
    integers = cells.clear(len(cells)) if cells.dtype.is_float() or cells.dtype.is_decimal() else cells
    integers = integers.cast(pl.Int64, strict=False)
    if not integers.has_nulls():
        return Times(_from_whole(integers.to_numpy()), times.naive, times.faults), np.arange(0)
    floats = cells.cast(pl.Float64, strict=False).to_numpy()
    is_number = np.abs(floats) < 9e18
    times.faults[~is_number] = Fault.NOT_A_TIME
    if is_number.any():
        floats = np.where(is_number, floats, 0)
        # A float cannot hold a nanosecond epoch, and times a million it would lose a microsecond.
        is_whole = integers.is_not_null().to_numpy()
        whole = np.where(is_whole, integers.fill_null(0).to_numpy(), np.floor(floats).astype(np.int64))
        per_unit = _PER_UNIT[_unit(whole)]
        times.micros[:] = _from_whole(whole) + np.rint(floats % 1 * per_unit).astype(np.int64)
    return times, np.flatnonzero(~is_number)


def _unit(whole: Array) -> Array:
    return np.searchsorted(_UNIT_BOUNDS, np.abs(whole), side="right")


def _from_whole(whole: Array) -> Array:
    if len(whole) and (least := whole.min()) >= 0:
        low, high = _unit(np.array([least, whole.max()]))
        if low == high:
            return np.asarray(whole // 1000 if low == 3 else whole * _PER_UNIT[low])
    unit = _unit(whole)
    return np.where(unit == 3, whole // 1000, whole * _PER_UNIT[unit])


def _read_text(cells: pl.Series, rows: Array, order: str | None, times: Times) -> None:
    """Fills in the given rows. Each format sees only what the ones before it left."""
    text = cells if len(rows) == len(cells) else cells.gather(rows)
    if (empty := (text.fill_null("") == "").to_numpy()).any():
        times.faults[rows[empty]] = Fault.MISSING
        rows, text = rows[~empty], text.filter(~empty)
    formats = list(_FORMATS)
    if len(rows) > _WORTH_A_TRIAL:
        some = sample(text)
        formats.sort(key=lambda form: -_formatted(some, form)[1].sum())
    for form in formats:
        if not len(rows):
            return
        micros, read = _formatted(text, form)
        if read.any():
            done = slice(None) if len(rows) == len(cells) and read.all() else rows[read]
            times.micros[done], times.naive[done], times.faults[done] = micros[read], form != _ZONED, 0
            rows, text = rows[~read], text.filter(~read)
    if len(rows):
        texts = text.unique()
        codes = text.cast(pl.Enum(texts)).to_physical().to_numpy()
        micros, naive, faults = read_written(texts, order)
        times.micros[rows], times.naive[rows], times.faults[rows] = micros[codes], naive[codes], faults[codes]


def _formatted(text: pl.Series, form: str) -> tuple[Array, Array]:
    parsed = text.str.to_datetime(form, time_unit="us", strict=False, cache=False).to_physical()
    micros = (parsed.fill_null(LATEST + 1) if parsed.has_nulls() else parsed).to_numpy()
    # %Y also takes the 01 of 01-02-03, which must go on to the reader that knows about orders.
    return micros, (micros >= EARLIEST) & (micros <= LATEST)
