"""Running the engine over a whole source."""

import contextlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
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
from streameval.model.arrays import FOREVER, offsets
from streameval.model.errors import UserError
from streameval.model.markets import DEFAULT_MARKET
from streameval.outputs.account import Note, explain
from streameval.settings import Settings, from_keywords
from streameval.settings.definition import SCORE

# Symbols are independent, so a large input is scored in parts: on every core, and in memory that is reused.
_PART_ROWS = 200_000, 1_000_000  # the least and the most
_MOST_FILE_PARTS = 100  # each costs a pass over a file's symbols


@dataclass(frozen=True)
class Scored:
    scores: pl.DataFrame
    episodes: pl.DataFrame
    notes: list[Note]
    desk: Desk | None


@dataclass(frozen=True)
class _Part:
    scores: pl.DataFrame
    episodes: pl.DataFrame
    account: Account
    uncommon: int
    desk: Desk | None


def evaluate(
    settings: Settings,
    inputs: Mapping[str, Any],
    *,
    states: Sequence[Path] = (),
    period: Period | None = None,
    alarms: bool = False,
    keep_desk: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Scored:
    """Score `inputs`, the arguments of `read_inputs`, or else the history of the `states`.

    With `keep_desk`, one desk holds all pairs and alarms.
    """
    period = period or Period()
    settings = sources.settings_of_state(settings, states) if states else settings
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
        return _Part(desk.scores(), desk.episodes(), desk.account(), uncommon, desk if keep_desk else None)

    with contextlib.ExitStack() as stack:
        if states:
            source = stack.enter_context(sources.of_history(settings, states, period))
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
    scores = pl.concat(part.scores for part in parts)
    if len(markets) > 1:
        scores = scores.sort(pl.col("market").cast(pl.Enum(list(markets))), "symbol", maintain_order=True)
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
        notes.append(Note(f"{uncommon:,} pairs left out by --common-targets; fewer --horizons share more."))
    notes = explain(reduce(add, (part.account for part in parts)), source.refusals, notes)
    return Scored(scores, pl.concat(part.episodes for part in parts), notes, parts[0].desk)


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


def score(prices: Any, forecasts: Any = None, **settings: object) -> pl.DataFrame:
    """Score forecasts against prices: a row for each symbol, model, horizon and window.

    Each input is a path, or a Polars or pandas frame. Given alone, the first holds both actuals and forecasts.
    Settings are named as the flags are: `windows=[20, "1h"]`, `price_fields={"price": "RRP"}`.

    A bad setting or file raises ValueError. Refused records, and signs of misread input, give a UserWarning.
    """
    inputs = {"file": prices} if forecasts is None else {"prices": prices, "forecasts": forecasts}
    scored = evaluate(from_keywords(SCORE, **settings), inputs)
    for note in scored.notes:
        if note.warning or scored.scores.is_empty():
            warnings.warn(note.text, stacklevel=2)
    return scored.scores
