"""What the engine hands out after a refresh. It never changes afterwards, so any thread may read it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from streameval.engine.rules import Rules
from streameval.model.refusals import Kind

SERIES_KEY = ["symbol", "model", "horizon"]
ROW_KEY = [*SERIES_KEY, "window"]


@dataclass(frozen=True)
class Account:
    """Where the accepted records went. Counts run from the first start on a state folder."""

    accepted: Counter[Kind]  # replacements too
    replaced: Counter[Kind]
    pending: int  # forecasts whose target the prices have not reached
    unmatched: int  # forecasts whose target the prices passed with no actual
    held: int  # prices stamped in the future
    stray_leads: Counter[int]  # the commonest leads that no horizon takes
    pairs_made: int  # those made again after a late record too
    copied: int  # of them, those whose forecast equals its actual
    unmoved: int  # and those whose actual is the very price that was their base
    rows: int  # prices and pairs in memory

    def __add__(self, other: "Account") -> "Account":
        return Account(**{name: value + getattr(other, name) for name, value in vars(self).items()})


@dataclass(frozen=True)
class Results:
    """Times and durations are microseconds. What is not defined is null."""

    # symbol, model, horizon, window, each figure, the evidence and `benchmark`, `latest` first; a desk adds `market`
    scores: pl.DataFrame
    # symbol, model, horizon, degraded, level (1 fires); only the series with enough past
    alarms: pl.DataFrame
    # symbol, clock, price_interval (the usual time between prices), pending, matched, unmatched, held, `market`
    symbols: pl.DataFrame
    # symbol, model, last_issued, silence (how many usual gaps between issues the prices have run on since)
    streams: pl.DataFrame
    # model, accepted, backdated
    models: pl.DataFrame
    account: Account
    markets: Mapping[str, Rules] = field(default_factory=dict)  # a desk's
