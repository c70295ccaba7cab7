"""Feeding an engine or a live desk from plain tuples, as `tests.reference` takes them."""

import polars as pl

from streameval.engine.core import Engine
from streameval.engine.live import LiveDesk
from streameval.engine.rules import Limits, Rules
from streameval.model.frames import FORECASTS, PRICES
from streameval.settings import from_keywords


def rules(**settings):
    return Rules.of(from_keywords("score" if "all" in settings.get("windows", "") else "run", **settings))


def engine(**settings):
    return Engine(rules(**settings))


def markets(**settings):
    chosen = from_keywords("run", **settings)
    return {name: Rules.of(own) for name, own in chosen.by_market().items()}, chosen.membership()


def desk(**settings):
    """With no history behind it, as under --keep 0."""
    return LiveDesk(*markets(**settings), Limits.of(from_keywords("run", **settings)), has_history=False)


def frames(prices=(), forecasts=()):
    return pl.DataFrame(list(prices), PRICES, orient="row"), pl.DataFrame(
        list(forecasts), FORECASTS, orient="row"
    )


def feed(taker, prices=(), forecasts=(), now=None, retained=False):
    """With `now`, as a live feed does; a desk needs it. Returns the refusals."""
    batch = frames(prices, forecasts)
    if now is not None:
        live = {"arrival": pl.lit(now, pl.Int64), "retained": retained, "topic": pl.lit("a/topic")}
        batch = [frame.with_columns(**live) for frame in batch]
    taken = taker.ingest(*batch, now)
    return taken.refusals if isinstance(taker, Engine) else taken[1]


def rows(taker):
    return taker.results().scores.to_dicts()


def restarted(taker):
    tables = dict(taker.export())
    if isinstance(taker, Engine):
        return Engine(taker.rules, tables)
    own = {name: engine.rules for name, engine in taker.engines.items()}
    return LiveDesk(own, taker.membership, taker.gate.limits, has_history=False).load(tables)
