"""Cells to microseconds: epochs and ISO 8601 quickly, and whatever is left through `dates`."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from streameval.inputs.cells.dates import read_written
from streameval.inputs.cells.faults import Fault
from streameval.inputs.cells.tables import Array, as_text, sample
from streameval.model.durations import MINUTE

_ISO = re.compile(
    r"[0-9]{4}([-/])[0-9]{2}[-/][0-9]{2}"
    r"(?:([T ])[0-9]{2}:[0-9]{2}(?:(:[0-9]{2})(\.[0-9]{1,9})?)?(Z|[-+][01][0-9]:?[0-5][0-9])?)?"
)
_MOST_SHAPES = 12  # each costs a pass over the cells
_UNIT_BOUNDS = np.array([10**11, 10**14, 10**17])  # an epoch under these is in s, ms, µs; else in ns
_PER_UNIT = np.array([10**6, 10**3, 1, 1])
_COMPACT_DATE = r"^(19|20|21)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-4])([0-5]\d){0,2})?$"


@dataclass(frozen=True)
class Times:
    micros: Array  # of the clock on the wall, where `naive`
    naive: Array
    faults: Array


class _Reading:
    """Times so far, and the cells that are still to be read."""

    def __init__(self, cells: pl.Series) -> None:
        count = len(cells)
        self.times = Times(np.zeros(count, np.int64), np.zeros(count, bool), np.zeros(count, np.uint8))
        self.cells = cells
        self._rows: Array | None = None

    def settle(self, done: Array, micros: Array | int, naive: Array | bool, faults: Array | int = 0) -> None:
        """`done` marks some of `cells`, and the other arguments are about the marked ones."""
        if self._rows is None and done.all():
            rows: Array | slice = slice(None)
            self.cells = self.cells.clear()
        elif done.any():
            pending = np.arange(len(done)) if self._rows is None else self._rows
            rows, self._rows, self.cells = pending[done], pending[~done], self.cells.filter(~done)
        else:
            return
        self.times.micros[rows], self.times.naive[rows], self.times.faults[rows] = micros, naive, faults


def read_times(cells: pl.Series, order: str | None, *, in_file: bool) -> Times:
    """In a file, the whole column says what its numbers are. In a message, a number is always an epoch."""
    if isinstance(cells.dtype, pl.Datetime | pl.Date):
        return _typed(cells)
    cells = cells if cells.dtype.is_numeric() else as_text(cells)
    # No cell suits two of these, so their order changes only the speed.
    readers: list[Callable[[_Reading], None]] = [_epochs, _iso]
    if len(cells) and _ISO.match(str(cells[0])):
        readers.reverse()
    some = sample(cells) if in_file else None
    if some is not None and _are_compact_dates(some):
        readers, cells = (
            [],
            as_text(cells).str.replace(r"^\s*(\d{8})(?:\.0)?\s*$|^\s*(\d{8})(\d+)\s*$", "$1$2 $3"),
        )
    reading = _Reading(cells)
    readers += [_blank, lambda reading: _written(reading, order)]
    for read in readers:
        if len(reading.cells):
            read(reading)
    times = reading.times
    if some is not None and _are_spreadsheet_numbers(some):
        times.faults[times.faults == 0] = Fault.SPREADSHEET_TIME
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


def _epochs(reading: _Reading) -> None:
    cells = reading.cells
    fractional = cells.dtype.is_float() or cells.dtype.is_decimal()
    integers = (cells.clear(len(cells)) if fractional else cells).cast(pl.Int64, strict=False)
    if not integers.has_nulls():
        reading.settle(np.ones(len(cells), bool), _from_whole(integers.to_numpy()), False)
        return
    whole = integers.is_not_null().to_numpy()
    reading.settle(whole, _from_whole(integers.drop_nulls().to_numpy()), False)
    cells = reading.cells.str.strip_chars() if cells.dtype == pl.String else reading.cells
    floats = cells.cast(pl.Float64, strict=False).to_numpy()
    done = np.abs(floats) < 9e18
    # Times a million, a float would lose its last microsecond, so the fraction goes apart.
    below = np.floor(floats[done]).astype(np.int64)
    fraction = np.rint(floats[done] % 1 * _PER_UNIT[_unit(below)]).astype(np.int64)
    reading.settle(done, _from_whole(below) + fraction, False)
    reading.cells = as_text(reading.cells)


def _unit(whole: Array) -> Array:
    return np.searchsorted(_UNIT_BOUNDS, np.abs(np.maximum(whole, -(2**62))), side="right")


def _from_whole(whole: Array) -> Array:
    if len(whole) and (least := whole.min()) >= 0:
        low, high = _unit(np.array([least, whole.max()]))
        if low == high:
            return np.asarray(whole // 1000 if low == 3 else whole * _PER_UNIT[low])
    unit = _unit(whole)
    return np.where(unit == 3, whole // 1000, whole * _PER_UNIT[unit])


def _iso(reading: _Reading) -> None:
    """Polars is several times faster on a format of fixed width, so each shape of cell gets its own."""
    for _shape in range(_MOST_SHAPES):
        text = reading.cells
        if len(text) and not _ISO.fullmatch(text[0] or ""):
            text = text.filter(text.str.contains(f"^{_ISO.pattern}$"))
        if not len(text) or not (model := _ISO.fullmatch(text[0])):
            return
        mark, between, seconds, fraction, offset = model.groups("")
        form = f"%Y{mark}%m{model[0][7]}%d" + f"{between}%H:%M" * bool(between) + ":%S" * bool(seconds)
        form += {0: "", 4: ".%3f", 7: ".%6f", 10: ".%9f"}.get(len(fraction), "%.f") + offset
        shape = re.sub("[0-9]", "[0-9]", re.escape(model[0].removesuffix(offset)).replace("\\ ", " "))
        done = reading.cells.str.contains(f"^{shape}{re.escape(offset)}$").fill_null(False).to_numpy()
        text = reading.cells if done.all() else reading.cells.filter(done)
        parsed = text.str.to_datetime(form, time_unit="us", strict=False, cache=False).to_physical()
        ahead = int(offset[:3]) * 60 + int(offset[0] + offset[-2:]) if len(offset) > 1 else 0
        if not parsed.has_nulls():
            reading.settle(done, parsed.to_numpy() - ahead * MINUTE, not offset)
            continue
        # 24:00 has the shape of any other time, and so has the 30th of February.
        micros, naive, faults = (
            parsed.fill_null(0).to_numpy() - ahead * MINUTE,
            not offset,
            np.zeros(len(text), np.uint8),
        )
        odd = parsed.is_null().to_numpy()
        micros[odd], _, faults[odd] = read_written(text.filter(odd), None)
        reading.settle(done, micros, naive, faults)


def _blank(reading: _Reading) -> None:
    reading.settle((as_text(reading.cells).fill_null("") == "").to_numpy(), 0, False, Fault.MISSING)


def _written(reading: _Reading, order: str | None) -> None:
    texts = reading.cells.unique()
    codes = reading.cells.cast(pl.Enum(texts)).to_physical().to_numpy()
    micros, naive, faults = read_written(texts, order)
    reading.settle(np.ones(len(codes), bool), micros[codes], naive[codes], faults[codes])
