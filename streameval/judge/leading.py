"""Which horizon and window a view opens on."""

import polars as pl

from streameval.engine.pairing.horizons import LATEST
from streameval.engine.results import SERIES_KEY
from streameval.model.durations import parse_duration


def leading_horizons(scores: pl.DataFrame) -> dict[str, str]:
    """By market: the shortest fixed horizon at which half of the symbols have half of their `latest` pairs.

    `latest` mixes leads, and ends in the long tail of the last issue, so it leads only when nothing else can.
    Symbols count alike, or a single busy one could choose a horizon that shows none of the others.
    """
    pairs, symbol = pl.col("pairs"), ("market", "symbol")
    latest = (pairs * (pl.col("horizon") == LATEST)).max().over(symbol)
    horizons = (
        scores.lazy()
        .group_by("market", *SERIES_KEY)
        .agg(pairs.max())
        .group_by(*symbol, "horizon")
        .agg(pairs.sum())
        .with_columns(
            full=(pairs > 0) & (2 * pairs >= latest),
            symbols=pl.col("symbol").filter(pairs > 0).n_unique().over("market"),
        )
        .group_by("market", "horizon")
        .agg(fit=pl.col("full").any() & (2 * pl.col("full").sum() >= pl.col("symbols").first()))
        .collect()
    )
    leading = {}
    for (market,), rows in horizons.group_by("market"):
        fit = set(rows.filter("fit")["horizon"]) - {LATEST}
        leading[str(market)] = min(fit, key=parse_duration, default=LATEST)
    return dict(sorted(leading.items()))


def is_leading(scores: pl.DataFrame) -> pl.Expr:
    """Whether a row's horizon is the one that leads its market in these scores."""
    return pl.col("horizon") == pl.col("market").replace_strict(
        leading_horizons(scores), return_dtype=pl.String
    )
