"""The settings that the engine follows."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

from streameval.model.windows import Window


@dataclass(frozen=True, kw_only=True)
class Rules:
    """Each field is the setting of the same name, and holds only what JSON can. Durations are microseconds."""

    windows: tuple[str, ...]
    horizons: tuple[str, ...]
    max_price_age: int
    average: int | None
    benchmark: int | None  # None is "no change"
    timezone: str | None
    turn_span: int
    turn_reach: int
    false_alarms: float
    lateness: int
    retire_after: int
    max_ahead: int
    max_symbols: int
    max_series: int
    max_pending_per_symbol: int
    max_pending: int
    max_rows: int

    @classmethod
    def of(cls, settings: object) -> Self:
        return cls(**{field.name: getattr(settings, field.name) for field in fields(cls)})

    @cached_property
    def parsed_windows(self) -> tuple[Window, ...]:
        return tuple(map(Window.parse, self.windows))

    @property
    def lookback(self) -> int:
        """How far before a target the prices that score it may lie, leaving aside the last price before that."""
        return (self.average or 0) + (self.benchmark or 0)
