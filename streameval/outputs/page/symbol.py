"""The view of one symbol at one horizon and window, and its pairs as CSV."""

import numpy as np
import polars as pl

from streameval.engine.figures.turning import turning_points
from streameval.engine.results import Results
from streameval.engine.rules import Rules
from streameval.model import benchmarks
from streameval.model.figures import SIGNIFICANCE
from streameval.outputs.page import curves
from streameval.outputs.page.columns import columns, milliseconds
from streameval.outputs.page.overview import PageData, table_rows
from streameval.outputs.page.query import Query
from streameval.outputs.spreadsheet import to_csv

MOST_MODELS = 12
_WORST = 8


def symbol_view(
    query: Query, pairs: pl.DataFrame, episodes: pl.DataFrame, results: Results, rules: Rules, points: int
) -> PageData | None:
    """From judged results; None where there is no pair. A curve gets about `points` points inside the query's zoom."""
    in_window = (pl.col("symbol") == query.symbol) & (pl.col("window") == query.window)
    at_horizon = pl.col("horizon") == query.horizon
    rows = table_rows(results, in_window, at_horizon, also=("benchmark", "verdict_note", *SIGNIFICANCE))
    names = _drawn(rows, query.model)
    if pairs.is_empty() or not names:
        return None
    drawn = pl.col("model").is_in(names)
    actuals = pairs.select("target", "actual").unique("target").sort("target")
    times = actuals["target"].to_numpy()
    gaps = curves.gaps(times)
    episodes = episodes.filter(
        pl.col("symbol") == query.symbol, at_horizon, pl.col("end").fill_null(times[-1]) >= times[0]
    )
    by_model = pairs.filter(drawn).partition_by("model", as_dict=True)
    return {
        "benchmarks": {name: benchmarks.in_words(name) for name in rows["benchmark"].drop_nulls()},
        "span": [int(times[0]) // 1000, int(times[-1]) // 1000],
        "step": curves.usual_step(times) / 1000,
        "gaps": (np.column_stack([times[gaps], times[gaps + 1]]) // 1000).tolist(),
        "actual": _curve(actuals, "actual", query, points),
        "models": [
            {
                "name": name,
                **_curve(own, "forecast", query, points),
                "turns": _turns(own, query, rules, points // 2),
                "worst": _worst(own),
                "episodes": columns(episodes.filter(model=name).select(milliseconds("start", "end"))),
            }
            for (name,), own in by_model.items()
        ],
        "undrawn": rows.height - len(names),
        "rows": columns(rows.filter(drawn)),
        "by_horizon": columns(results.scores.filter(in_window, drawn).select("model", "horizon", "mae")),
    }


def pairs_csv(query: Query, pairs: pl.DataFrame) -> bytes:
    return to_csv(
        pairs.select(
            pl.lit(query.symbol, pl.String).alias("symbol"),
            "model",
            pl.lit(query.horizon).alias("horizon"),
            pl.col("issued", "target").cast(pl.Datetime("us", "UTC")),
            "forecast",
            "actual",
            "base",
            "benchmark",
        )
    )


def _drawn(rows: pl.DataFrame, chosen: str | None) -> list[str]:
    """The chosen model, then the degraded ones, then the most accurate."""
    other = pl.col("model").ne_missing(pl.lit(chosen, pl.String))
    return rows.filter(pl.col("pairs") > 0).sort(other, "rank", "rmse")["model"].head(MOST_MODELS).to_list()


def _curve(pairs: pl.DataFrame, column: str, query: Query, points: int) -> PageData:
    drawn, thinned = curves.curve(pairs["target"].to_numpy(), pairs[column].to_numpy(), query.zoom, points)
    return {"curve": columns(drawn.with_columns(milliseconds("time"))), "thinned": thinned}


def _turns(pairs: pl.DataFrame, query: Query, rules: Rules, most: int) -> object:
    """Those inside the zoom, each with its partner on the other curve; None where there are too many."""
    actual, value = pairs["actual"], pairs["forecast"]
    found = turning_points(actual.to_numpy(), value.to_numpy(), rules.turn_span, rules.turn_reach)
    on_actual, index, partner = found["curve"] == "actual", found["index"], found["partner"]
    turns = pl.DataFrame(
        {
            "actual": on_actual,
            "peak": found["kind"] == "peak",
            "time": pairs["target"].gather(index),
            "value": actual.gather(index).zip_with(on_actual, value.gather(index)),
            "partner_time": pairs["target"].gather(partner),
            "partner_value": value.gather(partner).zip_with(on_actual, actual.gather(partner)),
        }
    )
    if query.zoom:
        turns = turns.filter(pl.col("time").is_between(*query.zoom))
    return columns(turns.with_columns(milliseconds("time", "partner_time"))) if turns.height <= most else None


def _worst(pairs: pl.DataFrame) -> object:
    size = (pl.col("forecast") - pl.col("actual")).abs()
    worst = pairs.top_k(_WORST, by=[size, "target"]).sort(size, "target", descending=True)
    return columns(worst.select(milliseconds("target"), "forecast", "actual"))
