"""The views across symbols: what there is to choose from, and the table of series."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl
import polars.selectors as cs

from streameval.engine.pairing.horizons import LATEST
from streameval.engine.results import SERIES_KEY, Results
from streameval.engine.rules import Rules
from streameval.judge.leading import is_leading, leading_horizons
from streameval.judge.verdicts import judge, without_false_direction
from streameval.model.figures import FIGURES, LEADING
from streameval.outputs.account import Note
from streameval.outputs.formats import FEW
from streameval.outputs.page.columns import columns
from streameval.outputs.page.query import EACH_LEADING

PageData = dict[str, Any]

_ENOUGH_TO_PLOT = 50
_COUNTS = [count for key in LEADING if (count := FIGURES[key].rests_on)]
_SHOWN = list(dict.fromkeys(["horizon", "verdict", "pairs", *LEADING, *_COUNTS]))


def judged(results: Results, *conditions: pl.Expr) -> Results:
    """As tables and charts take them. The conditions must keep all of a series' windows, or none."""
    scores = results.scores.filter(pl.lit(True), *conditions)
    return replace(results, scores=without_false_direction(judge(scores)))


def at_horizon(results: Results, horizon: str) -> pl.Expr:
    return is_leading(results.scores) if horizon == EACH_LEADING else pl.col("horizon") == horizon


def opening_horizon(results: Results) -> str:
    leading = set(leading_horizons(results.scores).values())
    return EACH_LEADING if len(leading) > 1 else min(leading, default=LATEST)


def summary(results: Results, rules: Rules, notes: Sequence[Note]) -> PageData:
    opening = opening_horizon(results)
    present = set(results.scores["horizon"].unique()) | ({opening} & {EACH_LEADING})
    degraded = results.alarms.filter("degraded")
    return {
        "horizons": [horizon for horizon in (EACH_LEADING, LATEST, *rules.horizons) if horizon in present],
        "horizon": opening,
        "degraded_horizons": degraded["horizon"].unique().to_list(),
        "windows": rules.windows,
        "window": opening_window(results, rules),
        "timezone": rules.timezone or "UTC",
        "series": results.scores.n_unique(SERIES_KEY),
        "degraded": degraded.height,
        "figures": [
            {name: getattr(FIGURES[key], name) for name in ("key", "title", "help", "unit", "rests_on")}
            for key in LEADING
        ],
        "few": FEW,
        "account": results.account,
        "notes": [{"text": note.text, "warning": note.warning} for note in notes],
    }


def opening_window(results: Results, rules: Rules) -> str:
    """The first window that usually holds enough pairs for a curve, or else the fullest."""
    usual = dict(results.scores.group_by("window").agg(pl.col("pairs").median()).iter_rows())
    return max(rules.windows, key=lambda window: min(usual.get(window) or 0, _ENOUGH_TO_PLOT))


def table(results: Results, horizon: pl.Expr, window: str, limit: int | None = None) -> PageData:
    rows = table_rows(results, horizon, pl.col("window") == window)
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
