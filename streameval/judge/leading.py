"""Which horizon and window a view opens on."""

import polars as pl

from streameval.engine.pairing.horizons import LATEST
from streameval.engine.results import SERIES_KEY
from streameval.model.durations import parse_duration


def leading_horizons(scores: pl.DataFrame) -> dict[str, str]:
    """By market: the shortest fixed horizon with at least half of `latest`'s pairs, or else `latest`.

    `latest` mixes leads, and ends in the long tail of the last issue, so it leads only when nothing else can.
    """
    longest = scores.group_by("market", *SERIES_KEY).agg(pl.col("pairs").max())
    leading = {}
    for (market,), rows in longest.group_by("market"):
        pairs = dict(rows.group_by("horizon").agg(pl.col("pairs").sum()).iter_rows())
        needed = max(pairs.pop(LATEST, 0) / 2, 1)
        full = [horizon for horizon, count in pairs.items() if count >= needed]
        leading[str(market)] = min(full, key=parse_duration, default=LATEST)
    return dict(sorted(leading.items()))


def is_leading(scores: pl.DataFrame) -> pl.Expr:
    """Whether a row's horizon is the one that leads its market in these scores."""
    return pl.col("horizon") == pl.col("market").replace_strict(
        leading_horizons(scores), return_dtype=pl.String
    )
