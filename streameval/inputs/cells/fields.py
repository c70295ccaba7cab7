"""Reads one field of a table, under the settings and whatever the input as a whole has shown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl

from streameval.inputs.cells.faults import Fault
from streameval.inputs.cells.numbers import read_numbers
from streameval.inputs.cells.tables import Column, as_labels, distinct
from streameval.inputs.cells.times import Times, read_times
from streameval.inputs.cells.zones import localize, settle_repeated
from streameval.model.arrays import Array
from streameval.model.durations import DAY, parse_duration
from streameval.model.factorize import factorize_runs
from streameval.model.frames import MAX_TIME, MIN_TIME
from streameval.settings import Settings

_UNFIT_FOR_A_NAME = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ufffd]")
_ISO_DURATION = re.compile(r"P(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?")
_TIMEDELTA = re.compile(r"(?:(\d+) days?,? ?)?(?:(\d+):(\d\d):([\d.]+))?")  # as Python and pandas write one
_MONTHS = re.compile(r"P\d+[YM].*|\d+ ?(M|(?i:mo|months?|y|years?))")
_WHOLE_DAYS = re.compile(r"\d+ ?[dw]|P\d+[DW]|\d+ days?", re.IGNORECASE)
# As in `Time (UTC)` and `Gmt time`. "and" joins the name of a date's column to that of its time.
_UTC_IN_NAME = re.compile(r"(utc|gmt)\W*($| and )|(?<![a-z])(utc|gmt)[\W_]*(time|date)", re.IGNORECASE)
_PERIOD_END = re.compile(r"end|\b(hour|he|hr)\b", re.IGNORECASE)


class Read(NamedTuple):
    """A value and a fault for each row. The value means nothing where there is a fault."""

    values: Array
    faults: Array


@dataclass
class FieldReader:
    settings: Settings
    in_file: bool
    zone: str | None
    date_order: str | None
    decimal: str | None = None
    needs_zone: bool = False  # whether anything read so far depends on the time zone
    _times: dict[tuple[int, str | None], tuple[pl.Series, Times]] = field(default_factory=dict)

    def names(self, column: Column) -> tuple[Read, list[str]]:
        """Each row's name, as a position in the sorted list that comes with it."""
        codes, repeats, labels = factorize_runs(as_labels(column.cells))
        texts = [normalize("NFC", str(label).strip().replace("\u00a0", " ")) for label in labels]
        faults = np.array([self._name_fault(text) for text in texts], np.uint8)
        names = sorted(set(texts))
        positions = {name: position for position, name in enumerate(names)}
        values = np.array([positions[text] for text in texts], np.min_scalar_type(len(names))).take(codes)
        values = values.repeat(repeats)
        faults = faults[codes].repeat(repeats) if faults.any() else np.zeros(len(values), np.uint8)
        return _spread(column, values, faults), names

    def _name_fault(self, name: str) -> int:
        if not name:
            return Fault.MISSING
        if len(name) > self.settings.max_name_length:
            return Fault.LONG_NAME
        return Fault.NOT_A_NAME if _UNFIT_FOR_A_NAME.search(name) else 0

    def numbers(self, column: Column) -> Read:
        values, faults = read_numbers(column.cells, self.decimal)
        limit = self.settings.max_value
        faults[((values >= limit) | (values <= -limit)) & (faults == 0)] = Fault.LARGE_NUMBER
        return _spread(column, values, faults)

    def durations(self, column: Column) -> tuple[Read, Array]:
        """Also whether each is written in whole days, as `1d` is and `24h` is not."""
        cells = column.cells
        if cells.dtype == pl.Duration:
            micros = cells.dt.total_microseconds()
            cells = (
                micros.cast(pl.String) + "us"
                if (micros % DAY != 0).any()
                else (micros // DAY).cast(pl.String) + "d"
            )
        texts, codes = distinct(cells)
        texts = [text.strip() if len(text) < 60 else "too long" for text in texts]
        read = np.array(list(map(_duration, texts)), np.int64).reshape(-1, 2)
        days = np.array([_WHOLE_DAYS.fullmatch(text) is not None for text in texts], bool)
        self.needs_zone |= bool(days.any())
        return _spread(column, read[:, 0][codes], read[:, 1].astype(np.uint8)[codes]), column.spread(
            days[codes]
        )

    def written_times(self, cells: pl.Series) -> Times:
        """Remembered, since a file's times are looked at for their zones and order before they are used."""
        key = id(cells), self.date_order
        if key not in self._times:
            self._times[key] = (
                cells,
                read_times(cells, self.date_order, self.settings.time_format, in_file=self.in_file),
            )
        return self._times[key][1]

    def times(self, column: Column, shift: int, series_keys: Sequence[Sequence[Column]]) -> Read:
        """`series_keys` are the ways to group a file's rows so that each group's times run in order."""
        times = self.written_times(column.cells)
        read = self._instants(column, times, shift, series_keys)
        if self.in_file and _PERIOD_END.search(column.name) and (unclear := _at_clock_changes(read)):
            # The hour that ends at 02:00 may be named by the clock that ran during it, which has changed by
            # 02:00. Its last microsecond is still on that clock.
            ending = self._instants(column, times._replace(micros=times.micros - 1), shift + 1, series_keys)
            return ending if _at_clock_changes(ending) < unclear else read
        return read

    def _instants(
        self, column: Column, times: Times, shift: int, series_keys: Sequence[Sequence[Column]]
    ) -> Read:
        micros, faults = times.micros, times.faults.copy()
        if len(micros) and (
            micros.min() + min(shift, 0) < MIN_TIME or int(micros.max()) + max(shift, 0) > MAX_TIME
        ):
            faults[((micros < MIN_TIME - shift) | (micros > MAX_TIME - shift)) & (faults == 0)] = (
                Fault.FAR_TIME
            )
        zone = "UTC" if _UTC_IN_NAME.search(column.name) else self.zone
        if zone != "UTC" and len(naive := np.flatnonzero(times.naive & (faults == 0))):
            self.needs_zone = True
            if zone is None:
                faults[naive] = Fault.NO_ZONE
            else:
                micros = micros.copy()
                micros[naive], faults[naive] = localize(micros[naive], zone)
        micros, faults = _spread(column, micros, faults)
        for keys in series_keys if self.in_file else ():
            if zone and (faults == Fault.REPEATED_HOUR).any():
                marks = [key.fingerprints() for key in keys]
                rows, instants = settle_repeated(column.spread(times.micros), faults, zone, marks)
                micros[rows], faults[rows] = instants, 0
        return Read(micros + shift if shift else micros, faults)


def _at_clock_changes(read: Read) -> int:
    return int(np.isin(read.faults, [Fault.REPEATED_HOUR, Fault.SKIPPED_HOUR]).sum())


def _spread(column: Column, values: Array, faults: Array) -> Read:
    values = column.spread(values)
    return Read(values, column.spread(faults) if faults.any() else np.zeros(len(values), np.uint8))


@lru_cache(maxsize=4096)
def _duration(text: str) -> tuple[int, int]:
    if not text:
        return 0, Fault.MISSING
    if _MONTHS.fullmatch(text):
        return 0, Fault.MONTHS
    if found := _ISO_DURATION.fullmatch(text) or _TIMEDELTA.fullmatch(text):
        units = "wdhms"[-len(found.groups()) :]
        text = "".join(count + unit for count, unit in zip(found.groups(), units, strict=True) if count)
    try:
        microseconds = parse_duration(text)
    except ValueError:
        microseconds = 0
    return (microseconds, 0) if microseconds > 0 else (0, Fault.NOT_A_DURATION)
