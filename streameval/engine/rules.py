"""The settings that the engine follows. Each field is the setting of the same name. Durations are microseconds."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

from streameval.model.durations import DAY, HOUR, parse_duration
from streameval.model.windows import Window


@dataclass(frozen=True, kw_only=True)
class _Chosen:
    @classmethod
    def of(cls, settings: object) -> Self:
        return cls(**{field.name: getattr(settings, field.name) for field in fields(cls)})


@dataclass(frozen=True, kw_only=True)
class Rules(_Chosen):
    """How one market is scored."""

    windows: tuple[str, ...]
    horizons: tuple[str, ...]
    max_price_age: int
    average: int | None
    stamp: str
    expiring: bool
    benchmark: int | None  # None is "no change"
    timezone: str | None
    turn_span: int
    turn_reach: int
    false_alarms: float
    lateness: int
    retire_after: int

    @cached_property
    def parsed_windows(self) -> tuple[Window, ...]:
        return tuple(map(Window.parse, self.windows))

    @property
    def longest_duration(self) -> int:
        """The most time that a window covers, leaving aside those that count pairs."""
        lengths = {"today": DAY + HOUR, "count": 0}
        return max(lengths.get(window.kind, window.size) for window in self.parsed_windows)

    @property
    def delay(self) -> int:
        """How far past a target the prices must run before its actual is known."""
        return (self.average or 0) if self.stamp == "start" else 0

    @property
    def benchmark_zone(self) -> str | None:
        """The zone in which the benchmark counts calendar days, if it does."""
        return self.timezone if self.benchmark and self.benchmark % DAY == 0 else None

    @property
    def lookback(self) -> int:
        """How far before a target the prices that score it may lie, leaving aside the last price before that."""
        return (self.average or 0) + (self.benchmark or 0) + (2 * HOUR if self.benchmark_zone else 0)

    @property
    def pairing(self) -> tuple[object, ...]:
        """All that decides a pair's actual and benchmark. Errors under two of these cannot be compared."""
        return self.average, self.delay, self.max_price_age, self.benchmark


def covering(markets: Iterable[Rules]) -> Rules:
    """The last market's rules, with the windows and horizons of them all: what a view of all markets can offer."""
    *others, last = markets
    windows = dict.fromkeys(window for rules in (last, *others) for window in rules.windows)
    horizons = {horizon for rules in (last, *others) for horizon in rules.horizons}
    return replace(last, windows=tuple(windows), horizons=tuple(sorted(horizons, key=parse_duration)))


@dataclass(frozen=True, kw_only=True)
class Limits(_Chosen):
    """What a live feed may bring, over all markets together."""

    max_ahead: int
    max_symbols: int
    max_series: int
    max_pending_per_symbol: int
    max_pending: int
    max_rows: int
