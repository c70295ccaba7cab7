"""The views across symbols: what there is to choose from, and the table of series."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl
import polars.selectors as cs

from streameval.engine.pairing.horizons import LATEST
from streameval.engine.results import SERIES_KEY, Results
from streameval.judge.leading import leading_horizons
from streameval.judge.verdicts import judge, without_false_direction
from streameval.model.figures import FIGURES, LEADING
from streameval.outputs.account import Note
from streameval.outputs.formats import FEW
from streameval.outputs.page.columns import columns

PageData = dict[str, Any]

_ENOUGH_TO_PLOT = 50
_COUNTS = [count for key in LEADING if (count := FIGURES[key].rests_on)]
_SHOWN = list(dict.fromkeys(["horizon", "verdict", "pairs", *LEADING, *_COUNTS]))


def judged(results: Results, *conditions: pl.Expr) -> Results:
    """As tables and charts take them. The conditions must keep all of a series' windows, or none."""
    scores = results.scores.filter(pl.lit(True), *conditions)
    return replace(results, scores=without_false_direction(judge(scores)))


def summary(results: Results, notes: Sequence[Note]) -> PageData:
    return {
        "markets": markets(results),
        "series": results.scores.n_unique(SERIES_KEY),
        "degraded": results.alarms["degraded"].sum(),
        "figures": [
            {name: getattr(FIGURES[key], name) for name in ("key", "title", "help", "unit", "rests_on")}
            for key in LEADING
        ],
        "few": FEW,
        "account": results.account,
        "notes": [{"text": note.text, "warning": note.warning} for note in notes],
    }


def markets(results: Results) -> list[PageData]:
    """What each market that has a series offers, and what it opens on."""
    leading, degraded = leading_horizons(results.scores), results.alarms.filter("degraded")
    offers = []
    for name, rules in results.markets.items():
        if name not in leading:
            continue
        scores = results.scores.select("market", "symbol", "horizon", "window", "pairs").filter(market=name)
        present, symbols = set(scores["horizon"].unique()), scores.select("symbol").unique()
        offers.append(
            {
                "name": name,
                # These tell which market a link to a symbol means.
                "symbols": symbols["symbol"].sort().to_list() if len(leading) > 1 else [],
                "horizons": [horizon for horizon in (LATEST, *rules.horizons) if horizon in present],
                "horizon": leading[name],
                "degraded_horizons": degraded.join(symbols, on="symbol")["horizon"].unique().to_list(),
                "windows": rules.windows,
                "window": _opening_window(scores, rules.windows),
                "timezone": rules.timezone or "UTC",
            }
        )
    return offers


def _opening_window(scores: pl.DataFrame, windows: Sequence[str]) -> str:
    """The first window that usually holds enough pairs for a curve, or else the fullest."""
    usual = dict(scores.group_by("window").agg(pl.col("pairs").median()).iter_rows())
    return max(windows, key=lambda window: min(usual.get(window) or 0, _ENOUGH_TO_PLOT))


def in_view(market: str | None, horizon: str) -> pl.Expr:
    at_horizon = pl.col("horizon") == horizon
    return at_horizon if market is None else at_horizon & (pl.col("market") == market)


def table(results: Results, view: pl.Expr, window: str, limit: int | None = None) -> PageData:
    rows = table_rows(results, view, pl.col("window") == window)
    return {"rows": columns(rows[:limit]), "total": rows.height}


def table_rows(results: Results, *conditions: pl.Expr, also: Sequence[str] = ()) -> pl.DataFrame:
    """Degraded series first, then the models that are degraded at another horizon. `alarms` lists those."""
    firing = results.alarms.filter("degraded").group_by("symbol", "model").agg(alarms="horizon")
    return (
        results.scores.filter(*conditions)
        .join(results.alarms, on=SERIES_KEY, how="left", maintain_order="left")
        .join(firing, on=["symbol", "model"], how="left", maintain_order="left")
        .with_columns(
            rank=2 - pl.col("degraded").fill_null(False).cast(int) - pl.col("alarms").is_not_null().cast(int)
        )
        .sort("rank", maintain_order=True)
        .select("symbol", "model", "rank", "alarms", "level", *_SHOWN, *also)
        .with_columns(cs.float().round_sig_figs(7))
    )
