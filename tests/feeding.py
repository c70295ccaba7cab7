"""Feeding an engine from plain tuples, as `tests.reference` takes them."""

import polars as pl

from streameval.engine.core import Engine
from streameval.engine.rules import Rules
from streameval.model.frames import FORECASTS, PRICES
from streameval.settings import from_keywords


def rules(**settings):
    return Rules.of(from_keywords("score" if "all" in settings.get("windows", "") else "run", **settings))


def engine(**settings):
    return Engine(rules(**settings))


def frames(prices=(), forecasts=()):
    return pl.DataFrame(list(prices), PRICES, orient="row"), pl.DataFrame(
        list(forecasts), FORECASTS, orient="row"
    )


def feed(engine, prices=(), forecasts=(), now=None, retained=False):
    """With `now`, as a live feed does. Returns the refusals."""
    batch = frames(prices, forecasts)
    if now is not None:
        live = {"arrival": pl.lit(now, pl.Int64), "retained": retained, "topic": pl.lit("a/topic")}
        batch = [frame.with_columns(**live) for frame in batch]
    return engine.ingest(*batch, now)


def rows(engine):
    return engine.results().scores.to_dicts()


def restarted(engine):
    return Engine.restore(engine.rules, dict(engine.export()))
