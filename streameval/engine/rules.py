"""The settings that the engine follows. Each field is the setting of the same name. Durations are microseconds."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

from streameval.model import benchmarks
from streameval.model.arrays import Ints
from streameval.model.calendar import add_days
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
    benchmark: str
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

    @cached_property
    def lag(self) -> int:
        """How long before its target a pair's benchmark lies, if that is the same for all pairs; else 0."""
        return benchmarks.lag_of(self.benchmark)

    def before(self, targets: Ints, lag: int) -> Ints:
        """In a time zone, whole days are calendar days."""
        return (
            add_days(targets, -lag // DAY, self.timezone)
            if self.timezone and lag % DAY == 0
            else targets - lag
        )

    @property
    def benchmark_zone(self) -> str | None:
        """The zone in which `lag` counts calendar days, if it does."""
        return self.timezone if self.lag and self.lag % DAY == 0 else None

    @property
    def lookback(self) -> int:
        """How far before a target the prices of its pair may lie, leaving aside the last price before that."""
        return (self.average or 0) + self.lag + (2 * HOUR if self.benchmark_zone else 0)

    def reach(self, lead: int) -> int:
        """How far before a target lies any record that scores a forecast with at most this lead."""
        seasonal = self.benchmark == benchmarks.AUTO and lead >= benchmarks.LEAST_LEAD
        return max(lead, self.lookback + benchmarks.SEASONAL_REACH * seasonal)

    @property
    def pairing(self) -> tuple[object, ...]:
        """All that decides a pair's actual and the alarm's benchmark. Errors under two of these cannot be compared."""
        watched = benchmarks.NO_CHANGE if self.benchmark == benchmarks.AUTO else self.benchmark
        return self.average, self.delay, self.max_price_age, watched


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
