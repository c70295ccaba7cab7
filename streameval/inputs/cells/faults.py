"""What can be wrong with one field of a record, and how to say it."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Self

from streameval.inputs.cells.tables import NOT_TEXT
from streameval.model.text import printable


class Fault(IntEnum):
    """Readers return one of these for each cell, or 0. `cause` follows the field's name and its value."""

    reason: str
    cause: str
    remedy: str

    def __new__(cls, reason: str, cause: str = "", remedy: str = "") -> Self:
        code = len(cls.__members__) + 1
        fault = int.__new__(cls, code)
        fault._value_, fault.reason, fault.cause, fault.remedy = code, reason, cause, remedy
        return fault

    MISSING = "missing_field", "is missing"
    NOT_A_NAME = "bad_name", "is not a name: it must be UTF-8 text or a number, with no control characters"
    LONG_NAME = "name_too_long", "is over {max_name_length:,} characters", "raise --max-name-length"
    NOT_A_NUMBER = "bad_number", "is not a number"
    NOT_FINITE = "bad_number", "is not a finite number"
    LARGE_NUMBER = "value_too_large", "is not under {max_value:g} in size", "raise --max-value"
    NOT_A_TIME = (
        "bad_time",
        "is not a time",
        "write ISO 8601 (2027-01-04T14:30:00Z) or an epoch, or set --time-format",
    )
    FAR_TIME = "bad_time", "is not between the years 1900 and 2200"
    SPREADSHEET_TIME = (
        "bad_time",
        "looks like a time that a spreadsheet saved as a number",
        "format the column as dates, or its epochs as whole numbers, and save it again",
    )
    DATE_ORDER = "ambiguous_time", "may have its day or its month first", "set --date-order to dmy or mdy"
    NO_ZONE = "no_timezone", "has no time zone", "set --timezone, or write the time with its offset"
    REPEATED_HOUR = "ambiguous_time", "comes twice in {timezone}, as the clocks go back", "write its offset"
    SKIPPED_HOUR = (
        "ambiguous_time",
        "does not exist in {timezone}, as the clocks go forward",
        "write its offset, or check --timezone",
    )
    CLOCK_CHANGE = "ambiguous_time", "is in an hour that a clock change repeats or skips", "write its offset"
    MONTHS = (
        "bad_duration",
        "is in months or years, which have no fixed length",
        "give each value a target instead",
    )
    NOT_A_DURATION = "bad_duration", "is not a duration above zero", "write it with its unit: 30s, 5m or 1h"
    NOT_AHEAD = (
        "target_not_after_issue",
        "is not after the issue time",
        "check --timezone, --issued-shift and --target-shift",
    )
    LONG_LEAD = "lead_too_long", "puts the target over {max_lead} after the issue time", "raise --max-lead"


def one_line(text: str, most: int = 200) -> str:
    """Users' text, cut short and with nothing in it that could break or recolour a line of a log."""
    return printable(text[:most]) + "…" * (len(text) > most)


def quote(value: object) -> str:
    if isinstance(value, str) and not value.startswith(NOT_TEXT):
        return f'"{one_line(value, 60)}"'
    return one_line(str(value).removeprefix(NOT_TEXT), 60)


def listed(names: Iterable[str], most: int = 30) -> str:
    quoted = [quote(name) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")
