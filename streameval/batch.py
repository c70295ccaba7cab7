"""Scoring recorded data, for the `score` command and for Python."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

from streameval.engine.core import Engine
from streameval.engine.refusals import RefusalLog
from streameval.engine.rules import Rules
from streameval.inputs.files import read_inputs
from streameval.outputs.account import Note, explain
from streameval.settings import Settings, from_keywords
from streameval.settings.definition import SCORE

STAGES = ("Reading", "Pairing", "Computing figures")


@dataclass(frozen=True)
class Scored:
    engine: Engine
    scores: pl.DataFrame
    notes: list[Note]


def evaluate(
    settings: Settings,
    *,
    file: Any,
    prices: Any,
    forecasts: Any,
    begin: Callable[[str], None] = lambda stage: None,
) -> Scored:
    """`begin` is told of each of the `STAGES`."""
    reading, pairing, computing = STAGES
    begin(reading)
    batch = read_inputs(settings, file=file, prices=prices, forecasts=forecasts)
    begin(pairing)
    engine, refusals = Engine(Rules.of(settings)), RefusalLog()
    refusals.add([*batch.refusals, *engine.ingest(batch.prices, batch.forecasts)])
    notes = [Note(text) for text in batch.notes]
    if batch.filtered:
        notes.append(Note(f"{batch.filtered:,} left out by --price-where or --forecast-where."))
    if settings.common_targets:
        dropped = engine.keep_common_targets()
        notes.append(Note(f"{dropped:,} pairs left out by --common-targets; fewer --horizons share more."))
    begin(computing)
    return Scored(engine, engine.scores(), notes + explain(engine.results().account, refusals))


def score(prices: Any, forecasts: Any = None, **settings: object) -> pl.DataFrame:
    """Score forecasts against prices: a row for each symbol, model, horizon and window.

    Each input is a path, or a Polars or pandas frame. Given alone, the first holds both actuals and forecasts.
    Settings are named as the flags are: `windows=[20, "1h"]`, `price_fields={"price": "RRP"}`.

    A bad setting or file raises ValueError. Refused records, and signs of misread input, give a UserWarning.
    """
    alone = forecasts is None
    scored = evaluate(
        from_keywords(SCORE, **settings),
        file=prices if alone else None,
        prices=None if alone else prices,
        forecasts=forecasts,
    )
    for note in scored.notes:
        if note.warning or scored.scores.is_empty():
            warnings.warn(note.text, stacklevel=2)
    return scored.scores
