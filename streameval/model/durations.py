"""Durations as users write them, and as the engine counts them: in whole microseconds."""

import re
from fractions import Fraction

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "min": MINUTE, "s": SECOND, "ms": 1000, "us": 1}
_PART = re.compile(r"(\d{1,18}(?:\.\d{1,9})?) ?(min|ms|us|[wdhms]) ?", re.ASCII | re.IGNORECASE)
_LONGEST = 100 * 365 * DAY


def parse_duration(text: str) -> int:
    """Read `90s`, `1.5h`, `1h30m` or `-1m`."""
    signed = text.strip()
    body = signed.removeprefix("-") if signed.startswith("-") else signed.removeprefix("+")
    if body == "0":
        return 0
    # A capital M is a month to pandas and a minute to ISO 8601, so it is not guessed at.
    if not body or _PART.sub("", body) or re.search(r"M(?![a-zA-Z])", body):
        raise ValueError(f"{text!r} is not a duration such as 30s, 5m, 1h or 7d")
    total = round(sum(Fraction(number) * _UNITS[unit.lower()] for number, unit in _PART.findall(body)))
    if total > _LONGEST:
        raise ValueError(f"{text!r} is longer than 100 years")
    return -total if signed.startswith("-") else total


def format_duration(microseconds: int) -> str:
    """The inverse of `parse_duration`."""
    left, parts = abs(microseconds), []
    for unit in ("d", "h", "m", "s", "ms", "us"):
        count, left = divmod(left, _UNITS[unit])
        if count:
            parts.append(f"{count}{unit}")
    return "-" * (microseconds < 0) + ("".join(parts) or "0s")
