"""Scoring recorded data, for the `score` command and for Python."""

import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import polars as pl

from streameval.engine.core import Engine
from streameval.engine.results import Account
from streameval.engine.rules import Rules
from streameval.inputs.files.reader import read_inputs
from streameval.inputs.records import Batch
from streameval.model.arrays import FOREVER, offsets, spans
from streameval.model.errors import UserError
from streameval.outputs.account import Note, explain
from streameval.settings import Settings, from_keywords
from streameval.settings.definition import SCORE
from streameval.settings.scoring import EngineLimits

# Symbols are independent, so a large input is scored in parts: on every core, and in memory that is reused.
_PART_ROWS = 200_000, 1_000_000  # the least and the most
_MOST_PARTS = 100
_NO_LIMITS: dict[str, Any] = {field.name: FOREVER for field in fields(EngineLimits)}


@dataclass(frozen=True)
class Scored:
    scores: pl.DataFrame
    episodes: pl.DataFrame
    notes: list[Note]
    engine: Engine | None


@dataclass(frozen=True)
class _Part:
    scores: pl.DataFrame
    episodes: pl.DataFrame
    account: Account
    uncommon: int
    engine: Engine | None


def evaluate(
    settings: Settings,
    inputs: Mapping[str, Any],
    *,
    alarms: bool = False,
    keep_engine: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Scored:
    """`inputs` are the arguments of `read_inputs`. With `keep_engine`, one engine holds all pairs and alarms."""
    batch = read_inputs(settings, **inputs)
    # The engine's limits refuse single records, which would leave figures for some of a file. Ours refuse it whole.
    rules = replace(Rules.of(settings), **_NO_LIMITS)

    def score_part(frames: Callable[[], list[pl.DataFrame]]) -> _Part:
        engine = Engine(rules, alarms=alarms or keep_engine)
        prices, forecasts = frames()
        engine.ingest(prices, forecasts)
        uncommon = engine.keep_common_targets() if settings.common_targets else 0
        return _Part(
            engine.scores(), engine.episodes(), engine.account(), uncommon, engine if keep_engine else None
        )

    splits, parts = _split(batch, settings, 1 if keep_engine else _MOST_PARTS), []
    with ThreadPoolExecutor(pl.thread_pool_size()) as threads:
        for part in threads.map(score_part, splits):
            parts.append(part)
            progress(len(parts), len(splits))
    scores = pl.concat(part.scores for part in parts)
    _check_limit(scores.height // len(settings.windows), "series", settings.max_series)

    notes = [Note(text) for text in batch.notes]
    if batch.filtered:
        notes.append(Note(f"{batch.filtered:,} left out by --price-where or --forecast-where."))
    if settings.common_targets:
        uncommon = sum(part.uncommon for part in parts)
        notes.append(Note(f"{uncommon:,} pairs left out by --common-targets; fewer --horizons share more."))
    notes += explain(reduce(add, (part.account for part in parts)), batch.refusals)
    return Scored(scores, pl.concat(part.episodes for part in parts), notes, parts[0].engine)


def _check_limit(count: int, what: str, limit: int) -> None:
    if count > limit:
        raise UserError(f"the input has {count:,} {what}, and the limit is {limit:,}; raise --max-{what}")


def _split(batch: Batch, settings: Settings, most: int) -> list[Callable[[], list[pl.DataFrame]]]:
    """Runs of symbols in alphabetical order. Each part's prices and forecasts are made when they are asked for."""
    frames = [batch.prices, batch.forecasts]
    stretches = [frame["symbol"].rle().struct.unnest() for frame in frames]
    sizes = pl.concat(each.group_by("value").sum().cast({"value": pl.String}) for each in stretches)
    symbols, counts = sizes.cast({"len": pl.Int64}).group_by("value").sum().sort("value")
    _check_limit(len(symbols), "symbols", settings.max_symbols)
    total = int(counts.sum())
    part_rows = int(np.clip(total // (4 * pl.thread_pool_size()), *_PART_ROWS))
    part_of = offsets(counts.to_numpy()) // max(part_rows, total // most + 1)
    if not part_of.any():
        return [lambda: frames]
    labels = [
        part_of.astype(np.uint8)[each["value"].cast(pl.Enum(symbols)).to_physical()] for each in stretches
    ]
    lengths = [each["len"].to_numpy().astype(np.int64) for each in stretches]
    starts = [offsets(each) for each in lengths]

    def take(part: int) -> list[pl.DataFrame]:
        chosen = [np.flatnonzero(label == part) for label in labels]
        return [
            frame[spans(start[at], length[at])]
            for frame, start, length, at in zip(frames, starts, lengths, chosen, strict=True)
        ]

    return [partial(take, part) for part in np.unique(part_of)]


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
