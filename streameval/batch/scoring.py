"""Running the engine over a whole source."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from streameval.batch import sources
from streameval.batch.sources import Source
from streameval.engine.desk import Desk
from streameval.engine.results import SERIES_KEY, Account
from streameval.engine.rules import Rules
from streameval.inputs.period import Period
from streameval.judge import rows
from streameval.judge.rollups import rollups
from streameval.model import benchmarks
from streameval.model.arrays import FOREVER, offsets
from streameval.model.errors import UserError
from streameval.model.markets import DEFAULT_MARKET
from streameval.outputs.account import Note, explain
from streameval.settings import Settings
from streameval.settings.scoring import ScoringSettings

# Symbols are independent, so a large input is scored in parts: on every core, and in memory that is reused.
_PART_ROWS = 200_000, 1_000_000  # the least and the most
_MOST_FILE_PARTS = 100  # each costs a pass over a file's symbols


@dataclass(frozen=True)
class Scored:
    scores: pl.DataFrame
    parts: pl.DataFrame | None  # the scores, split as was asked
    alarms: pl.DataFrame  # as in `Results`
    episodes: pl.DataFrame
    markets: Mapping[str, Rules]
    notes: list[Note]
    desk: Desk | None

    def rollups(self) -> pl.DataFrame:
        return rollups(rows.with_alarms(self.scores, self.alarms), self.markets)


@dataclass(frozen=True)
class _Part:
    scores: pl.DataFrame
    parts: pl.DataFrame | None
    alarms: pl.DataFrame
    episodes: pl.DataFrame
    models: dict[str, list[str]]  # by market
    account: Account
    uncommon: int
    desk: Desk | None


def evaluate(
    settings: Settings,
    inputs: Mapping[str, Any],
    *,
    states: Sequence[Path] = (),
    period: Period | None = None,
    split_by: str | None = None,
    alarms: bool = False,
    keep_desk: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Scored:
    """Score `inputs`, the arguments of `read_inputs`, or else the history of the `states`.

    With `keep_desk`, one desk holds all pairs and alarms.
    """
    period = period or Period()
    if states:
        from streameval.batch import history  # late: a state folder needs POSIX locks, and files do not

        settings = history.settings_of_state(settings, states)
    # A flag is there to try something out, so it holds for markets that have a value of their own too.
    settings = settings.overruling_markets(
        settings.flagged & {field.name for field in fields(ScoringSettings)}
    )
    markets = {market: Rules.of(own) for market, own in settings.by_market().items()}
    bounds = {market: period.bounds(rules.timezone) for market, rules in markets.items()}
    membership = settings.membership()

    def score_part(symbols: list[str]) -> _Part:
        desk = Desk(markets, membership, alarms=alarms or keep_desk)
        desk.claims = source.claims
        list(desk.route(*source.take(symbols)))
        uncommon = 0
        for market, engine in desk.engines.items():
            if period:
                engine.keep_period(*bounds[market])
            uncommon += engine.keep_common_targets() if settings.common_targets else 0
        results = desk.results()
        return _Part(
            rows.scores(desk),
            rows.split(desk, split_by) if split_by else None,
            results.alarms,
            desk.episodes(),
            {market: engine.results().models["model"].to_list() for market, engine in desk.engines.items()},
            results.account,
            uncommon,
            desk if keep_desk else None,
        )

    with contextlib.ExitStack() as stack:
        if states:
            source = stack.enter_context(history.of_history(settings, states, period))
        else:
            source = sources.of_files(settings, inputs)
        # A daemon refuses single records at a limit. Here that would leave figures for only some of a file.
        _check_limit(len(source.sizes), "symbols", settings.max_symbols)
        market_of = [membership.market_of(symbol, source.claims.get(symbol)) for symbol in source.sizes]
        most = 1 if keep_desk else FOREVER if states else _MOST_FILE_PARTS
        groups, parts = (
            _groups(source, [each if markets[each].expiring else None for each in market_of], most),
            [],
        )
        for part in stack.enter_context(ThreadPoolExecutor(pl.thread_pool_size())).map(score_part, groups):
            parts.append(part)
            progress(len(parts), len(groups))
    for market, rules in markets.items():
        _check_rival(rules, {model for part in parts for model in part.models[market]}, market)

    def gathered(frames: list[pl.DataFrame]) -> pl.DataFrame:
        frame = pl.concat([frame for frame in frames if frame.height] or frames[:1])
        in_order = pl.col("market").cast(pl.Enum(list(markets))), "symbol"
        return frame.sort(in_order, maintain_order=True) if len(markets) > 1 else frame

    scores = gathered([part.scores for part in parts])
    _check_limit(
        scores.n_unique(SERIES_KEY) if scores.height > settings.max_series else 0,
        "series",
        settings.max_series,
    )

    notes = source.notes.copy()
    if empty := [market for market in settings.markets if market not in market_of]:
        notes.append(
            Note(f"No symbol is in the market {', '.join(empty)}.", warning=DEFAULT_MARKET in market_of)
        )
    if settings.common_targets:
        uncommon = sum(part.uncommon for part in parts)
        notes.append(Note(f"{uncommon:,} pairs left out by --common-targets."))
    account = reduce(add, (part.account for part in parts))
    if period.end is not None:  # what lies past the end was not waited for
        account = replace(account, pending=0)
    notes = explain(account, source.refusals, notes)
    return Scored(
        scores,
        gathered([part.parts for part in parts if part.parts is not None]) if split_by else None,
        pl.concat(part.alarms for part in parts),
        pl.concat(part.episodes for part in parts).cast(
            dict.fromkeys(("start", "end"), pl.Datetime("us", "UTC"))
        ),
        markets,
        notes,
        parts[0].desk,
    )


def _check_rival(rules: Rules, models: set[str], market: str) -> None:
    if (rival := benchmarks.rival(rules.benchmark)) and models and rival not in models:
        where = f" in the market {market}" * (market != DEFAULT_MARKET)
        raise UserError(
            f"--benchmark: there is no model {rival!r}{where}; there are {', '.join(sorted(models))}"
        )


def _check_limit(count: int, what: str, limit: int) -> None:
    if count > limit:
        raise UserError(f"the input has {count:,} {what}, and the limit is {limit:,}; raise --max-{what}")


def _groups(source: Source, together: list[str | None], most: int) -> list[list[str]]:
    """Runs of symbols in alphabetical order. Those with the same name in `together` share a clock, and a group."""
    counts = np.array(list(source.sizes.values()), np.int64)
    part_rows = int(np.clip(counts.sum() // (4 * pl.thread_pool_size()), *_PART_ROWS))
    numbers = offsets(counts) // max(part_rows, counts.sum() // most + 1)
    groups: dict[object, list[str]] = {}
    for symbol, number, market in zip(source.sizes, numbers.tolist(), together, strict=True):
        groups.setdefault(market if market and most > 1 else number, []).append(symbol)
    return list(groups.values()) or [[]]
