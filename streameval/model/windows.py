"""A window: which of a series' pairs a figure covers."""

from dataclasses import dataclass
from typing import Literal, Self

from streameval.model.durations import parse_duration

_MOST_PAIRS = 10**15


@dataclass(frozen=True)
class Window:
    name: str  # as the user wrote it, which is also its label in every output
    kind: Literal["count", "duration", "today", "all"]
    size: int = 0  # pairs for a count, and microseconds for a duration

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.lower() == "today":
            return cls("today", "today")
        if text.lower() == "all":
            return cls("all", "all")
        try:
            if text.isdigit() and 0 < int(text) <= _MOST_PAIRS:
                return cls(text, "count", int(text))
            if (duration := parse_duration(text)) > 0:
                return cls(text, "duration", duration)
        except ValueError:
            pass
        raise ValueError(f"{text!r} is not a number of pairs, a duration, today or all")
