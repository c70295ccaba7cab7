"""How a setting is declared, and the readers that several settings share.

A reader takes text, as a flag gives it, and returns the value or raises ValueError with the cause.
"""

import dataclasses
import math
import re
from collections.abc import Callable
from typing import Any, TypeVar

from streameval.model.durations import parse_duration

T = TypeVar("T")

RUN, DEMO, SCORE, REPLAY = "run", "demo", "score", "replay"
IMPORT, RETRACT, RETIRE = "import", "retract", "retire"


@dataclasses.dataclass(frozen=True)
class Definition:
    read: Callable[[str], Any]
    default: str | None
    metavar: str
    help: str
    commands: tuple[str, ...] | None  # None: those of its group
    secret: bool


def setting(
    read: Callable[[str], T],
    default: str | None,
    metavar: str,
    help: str,
    *,
    commands: tuple[str, ...] | None = None,
    secret: bool = False,
) -> T:
    """A dataclass field that is also a flag, a TOML key, an environment variable and a keyword of `score`."""
    return dataclasses.field(
        default_factory=lambda: None if default is None else read(default),  # type: ignore[return-value]
        repr=not secret,
        metadata={"definition": Definition(read, default, metavar, help, commands, secret)},
    )


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def items(text: str) -> tuple[str, ...]:
    """A comma-separated list, without repeats."""
    return tuple(dict.fromkeys(item.strip() for item in text.split(",") if item.strip()))


def switch(text: str) -> bool:
    return one_of("true", "yes", "on", "1", "false", "no", "off", "0")(text) in ("true", "yes", "on", "1")


def one_of(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"{text!r} is not one of {', '.join(choices)}")
        return text.lower()

    return read


def optional(read: Callable[[str], T]) -> Callable[[str], T | None]:
    return lambda text: None if text.lower() == "none" else read(text)


def whole_number(least: int = 1, most: int = 10**15) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not re.fullmatch(r"\d[\d_]{0,20}(?<!_)", text) or not least <= int(text) <= most:
            raise ValueError(f"{text!r} is not a whole number from {least:,} to {most:,}")
        return int(text)

    return read


def positive_number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ValueError(f"{text!r} is not a number above zero")
    return number


def duration(text: str) -> int:
    if (microseconds := parse_duration(text)) < 0:
        raise ValueError(f"{text!r} is negative")
    return microseconds


def positive_duration(text: str) -> int:
    if (microseconds := duration(text)) == 0:
        raise ValueError(f"{text!r} is not longer than zero")
    return microseconds


def size(text: str) -> int:
    """Bytes, from `4096`, `64kB` or `4MiB`."""
    if not (match := re.fullmatch(r"(\d{1,15}) ?(?:([kmgt])(i?))?b?", text.lower())):
        raise ValueError(f"{text!r} is not a size such as 64KiB or 4MiB")
    power = "kmgt".index(match[2]) + 1 if match[2] else 0
    return int(int(match[1]) * (1024 if match[3] else 1000) ** power)
