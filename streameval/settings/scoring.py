"""Settings for pairing, windows and figures, and the engine's limits."""

from dataclasses import dataclass

from streameval.model.benchmarks import parse_benchmark
from streameval.model.windows import Window
from streameval.settings.definition import (
    DEMO,
    IMPORT,
    RUN,
    SCORE,
    duration,
    items,
    one_of,
    optional,
    positive_duration,
    positive_number,
    setting,
    switch,
    whole_number,
)


def _windows(text: str) -> tuple[str, ...]:
    if not items(text):
        raise ValueError("at least one window is needed")
    return tuple(dict.fromkeys(Window.parse(item).name for item in items(text)))


def _horizons(text: str) -> tuple[str, ...]:
    horizons = [horizon for horizon in items(text) if horizon.lower() not in ("latest", "none")]
    if len(set(map(positive_duration, horizons))) < len(horizons):
        raise ValueError(f"{text!r} has one horizon twice")
    return tuple(sorted(horizons, key=positive_duration))


def _false_alarms(text: str) -> float:
    if not 0.001 <= (rate := positive_number(text)) <= 100:
        raise ValueError(f"{text!r} is not from 0.001 to 100")
    return rate


@dataclass(frozen=True, kw_only=True)
class ScoringSettings:
    commands = (RUN, DEMO, SCORE, IMPORT)

    windows: tuple[str, ...] = setting(
        _windows,
        "20,1h,1d",
        "LIST",
        "What each figure covers: the last N pairs (20), a duration (1h), today, or, in score only, all.",
    )
    horizons: tuple[str, ...] = setting(
        _horizons,
        "1s,5s,10s,30s,1m,5m,10m,15m,30m,1h,2h,3h,4h,6h,12h,1d,7d,30d",
        "LIST",
        "The leads to score apart. A forecast joins the nearest, if it is off by less than a third.",
    )
    max_price_age: int = setting(
        duration, "1m", "DURATION", "How old the last price may be at a target and still be its actual."
    )
    average: int | None = setting(
        optional(positive_duration),
        None,
        "DURATION",
        "Score against the mean price of this period up to the target, as power markets settle.",
    )
    stamp: str = setting(
        one_of("end", "start"),
        "end",
        "END",
        "Which end of its period a time names: end or start. With start, --average runs on from the target.",
    )
    expiring: bool = setting(
        switch,
        "false",
        "",
        "Each symbol is a short-lived product, and the market's newest price is the clock of them all.",
    )
    benchmark: str = setting(
        parse_benchmark,
        "auto",
        "NAME",
        "The forecast to beat: auto (the hardest of no-change, 1d and 7d), no-change (the price at issue), "
        "the actual a duration ago (1d), or another model (model:NAME).",
    )
    turn_span: int = setting(
        whole_number(most=100), "2", "N", "How many pairs on each side a peak or trough must stand out from."
    )
    turn_reach: int = setting(
        whole_number(most=1000), "10", "N", "The greatest distance between two turning points, in pairs."
    )
    false_alarms: float = setting(
        _false_alarms, "1", "N", "How many false alarms to allow in 10,000 pairs of a healthy series."
    )
    common_targets: bool = setting(
        switch,
        "false",
        "",
        "At each horizon, score a symbol's models only on the targets that they all share.",
        commands=(SCORE,),
    )
    lateness: int = setting(
        duration,
        "10m",
        "DURATION",
        "How late a record is scored from memory. A later one is scored from the history, which takes longer.",
        commands=(RUN, DEMO),
    )
    retire_after: int = setting(
        positive_duration,
        "14d",
        "DURATION",
        "Retire a symbol or model that has been silent for this much running time.",
        commands=(RUN, DEMO),
    )


@dataclass(frozen=True, kw_only=True)
class EngineLimits:
    commands = (RUN, DEMO, SCORE, IMPORT)

    max_ahead: int = setting(
        duration,
        "14d",
        "DURATION",
        "Refuse a price stamped, or a forecast issued, further than this ahead of the wall clock.",
        commands=(RUN, DEMO),
    )
    max_symbols: int = setting(whole_number(), "100000", "N", "The most symbols to keep.")
    max_series: int = setting(
        whole_number(), "100000", "N", "The most series (symbol, model, horizon) to keep."
    )
    max_pending_per_symbol: int = setting(
        whole_number(),
        "1000000",
        "N",
        "The most pending forecasts and held prices of one symbol.",
        commands=(RUN, DEMO),
    )
    max_pending: int = setting(
        whole_number(), "20000000", "N", "The most of those in all.", commands=(RUN, DEMO)
    )
    max_rows: int = setting(
        whole_number(), "200000000", "N", "The most prices and pairs in memory.", commands=(RUN, DEMO)
    )
