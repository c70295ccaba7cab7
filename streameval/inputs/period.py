"""`--from`, `--to` and `--time`: a time, a date, or a duration before now."""

import time
from dataclasses import dataclass, field

import polars as pl

from streameval.inputs.cells.faults import Fault, quote
from streameval.inputs.cells.fields import FieldReader
from streameval.inputs.cells.tables import Column
from streameval.model.arrays import FOREVER, NEVER
from streameval.model.durations import parse_duration
from streameval.model.errors import UserError
from streameval.settings import Settings


@dataclass(frozen=True)
class Period:
    """As it was typed, since a time with no zone means another instant in each market."""

    start: str | None = None
    end: str | None = None
    now: int = field(default_factory=lambda: time.time_ns() // 1000)

    def __bool__(self) -> bool:
        return self.start is not None or self.end is not None

    def bounds(self, zone: str | None) -> tuple[int, int]:
        """The start is included, and the end is not."""
        start = NEVER if self.start is None else self.moment("--from", self.start, zone)
        end = FOREVER if self.end is None else self.moment("--to", self.end, zone)
        if start >= end:
            raise UserError(f"--from {self.start} is not before --to {self.end}")
        return start, end

    def moment(self, flag: str, text: str, zone: str | None) -> int:
        forms = "write a time (2027-01-04T14:30Z), a date (2027-01-04) or a duration before now (-7d)"
        if text.strip().startswith("-"):
            try:
                return self.now + parse_duration(text)
            except ValueError as error:
                raise UserError(f"{flag}: {error}; {forms}") from None
        reader = FieldReader(Settings(), True, zone or "UTC", None)
        [instant], [fault] = reader.times(Column("", pl.Series([text])), 0, [])
        if fault:
            raise UserError(f"{flag}: {quote(text)} {Fault(fault).cause.format(timezone=zone)}; {forms}")
        # An epoch so small is a year or a count that someone took for a time.
        if text.strip().isdigit() and len(text.strip()) < 8:
            raise UserError(f"{flag}: {quote(text)} is not a time; {forms}")
        return int(instant)
