"""The conditions of --price-where and --forecast-where: `region=NSW1|SA1`, `flag!=1`, `price>0`, `end@length=1h`."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from streameval.model.durations import format_duration, parse_duration

LENGTH = "@length"  # after a column's name: the length of the record's period, which that column bounds

_NAME = r"(<[^<>]*>|[^=]*?)\s*"  # MetaTrader's names are in angle brackets
_WRITTEN = re.compile(_NAME + r"(!=|<=|>=|=|[<>](?!.*=))(.*)", re.DOTALL)
_KEY = re.compile(_NAME + r"(!=|<=|>=|<|>|)", re.DOTALL)


@dataclass(frozen=True)
class Condition:
    name: str
    operator: str
    value: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _WRITTEN.fullmatch(text)) or not found[1]:
            raise ValueError(f"{text!r} is not of the form field=value, such as INTERVENTION=0 or price>0")
        condition = cls(found[1], found[2], found[3].strip())
        if condition.compares and (condition.of_length or not _is_number(condition.value)):
            raise ValueError(f"in {text!r}, {condition.operator} compares numbers only")
        if condition.of_length:
            lengths = (format_duration(parse_duration(choice)) for choice in condition.choices)
            return cls(condition.name, condition.operator, "|".join(lengths))
        return condition

    @property
    def key(self) -> str:
        """Settings hold conditions as a dict from this to the value."""
        return self.name if self.operator == "=" else self.name + self.operator

    @property
    def path(self) -> str:
        return self.name.removesuffix(LENGTH)

    @property
    def of_length(self) -> bool:
        return self.name.endswith(LENGTH)

    @property
    def compares(self) -> bool:
        return self.operator not in ("=", "!=")

    @property
    def choices(self) -> list[str]:
        return self.value.split("|")


def conditions_of(held: Mapping[str, str]) -> list[Condition]:
    found = ((_KEY.fullmatch(key), value) for key, value in held.items())
    return [Condition(key[1], key[2] or "=", value) for key, value in found if key]


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
