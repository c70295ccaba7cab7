"""The whole desk: a row for each market, model, horizon and window, over all symbols.

Every mean comes with its weight, so that the rollups of several shards can be pooled in turn.
"""

from collections.abc import Mapping, Sequence

import polars as pl
import polars.selectors as cs

from streameval.engine.results import Results
from streameval.engine.rules import Rules
from streameval.judge.leading import is_leading
from streameval.judge.ranks import LEAST_RATIO, MOST_RATIO
from streameval.judge.rows import with_alarms
from streameval.judge.verdicts import with_verdicts
from streameval.model.benchmarks import AUTO

ROLLUP_KEY = ["market", "model", "horizon", "window"]

_pairs = pl.col("pairs")


def _pooled(value: pl.Expr, weight: pl.Expr) -> pl.Expr:
    return (value * weight).sum() / _weight(value, weight)


def _weight(value: pl.Expr, weight: pl.Expr) -> pl.Expr:
    return (weight * value.is_not_null()).sum()


def _counting(verdict: str) -> pl.Expr:
    return (pl.col("verdict") == verdict).sum()


def _errors(mae: str) -> pl.Expr:
    return (pl.col(mae) * pl.col("compared_pairs")).sum()


_log_ratio = pl.col("relative_mae").clip(LEAST_RATIO, MOST_RATIO).log()
_used = pl.col("benchmark").filter(pl.col("compared_pairs") > 0)
_OF_ALL = {
    "symbols": (_pairs > 0).sum(),
    "pairs": _pairs.sum(),
    "moves": pl.col("moves").sum(),
    "calls": pl.col("calls").sum(),
    **{key: _pooled(pl.col(key), pl.col("moves")) for key in ("ds", "order_free_ds", "benchmark_ds")},
    "hit_rate": _pooled(pl.col("hit_rate"), pl.col("calls")),
    "lead_seconds": _pooled(pl.col("lead_seconds"), _pairs),
    "mape": _pooled(pl.col("mape"), _pairs - pl.col("zero_prices")),
    "zero_prices": pl.col("zero_prices").sum(),
    "wape": _pooled(pl.col("wape"), _pairs),
    "median_rmse": pl.col("rmse").median(),
    "benchmark": pl.when(_used.n_unique() > 1).then(pl.lit(AUTO)).otherwise(_used.first()),
    "relative_mae": _pooled(_log_ratio, _pairs).exp(),
    "compared_pairs": _weight(_log_ratio, _pairs),
    **{verdict: _counting(verdict) for verdict in ("better", "worse", "not_prices")},
    "degraded": pl.col("degraded").sum(),
}
# Only where all symbols have one unit can their errors be added.
_OF_EXPIRING = {
    "relative_mae": _errors("compared_mae") / _errors("benchmark_mae"),
    "compared_pairs": pl.col("compared_pairs").sum(),
    "mae": _pooled(pl.col("mae"), _pairs),
    "rmse": _pooled(pl.col("mse"), _pairs).sqrt(),
    "bias": _pooled(pl.col("bias"), _pairs),
    "benchmark_mae": _pooled(pl.col("benchmark_mae"), pl.col("compared_pairs")),
}
ROLLUP_FIGURES = [key for key in _OF_ALL | _OF_EXPIRING if key != "benchmark"]


def expiring(markets: Mapping[str, Rules]) -> list[str]:
    return [market for market, rules in markets.items() if rules.expiring]


def of_results(results: Results, symbols: Sequence[str] | None = None) -> pl.DataFrame:
    """Of all symbols, or of some."""
    scores = results.scores if symbols is None else results.scores.filter(pl.col("symbol").is_in(symbols))
    return rollups(with_alarms(with_verdicts(scores), results.alarms), results.markets)


def rollups(scores: pl.DataFrame, markets: Mapping[str, Rules], also_by: Sequence[str] = ()) -> pl.DataFrame:
    """`scores` have their verdicts and `degraded`."""
    key, is_expiring = [*ROLLUP_KEY, *also_by], pl.col("market").is_in(expiring(markets))
    lasting, products = scores.lazy().filter(~is_expiring), scores.lazy().filter(is_expiring)
    return (
        pl.concat(
            [
                lasting.group_by(key, maintain_order=True).agg(**_OF_ALL),
                products.group_by(key, maintain_order=True).agg(**_OF_ALL | _OF_EXPIRING),
            ],
            how="diagonal",
        )
        .sort("market", "model", maintain_order=True)
        .with_columns(
            pl.when(cs.float().is_finite()).then(cs.float()),
            cs.unsigned_integer().cast(pl.Int64),
            leading=is_leading(scores),
        )
        .collect()
    )
