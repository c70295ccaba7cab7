"""The table of figures. It drives /metrics, JSON, tables and the page, so a new figure is one entry.

An expression aggregates one window's pairs. Whatever is not finite, such as a ratio over zero, is undefined.
"""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from streameval.model.durations import SECOND


@dataclass(frozen=True)
class Figure:
    key: str
    title: str
    unit: Literal["count", "share", "price", "number", "seconds"]
    help: str
    expression: pl.Expr | None  # None where an aggregate will not do, as for the turning points
    rests_on: str | None = None  # the count behind a share

    @property
    def metric(self) -> str:
        return f"streameval_{self.key}{'_ratio' * (self.unit == 'share')}"


actual, forecast, base, benchmark = (pl.col(name) for name in ("actual", "forecast", "base", "benchmark"))
actual_step, forecast_step, benchmark_step = (
    pl.col(f"{name}_step") for name in ("actual", "forecast", "benchmark")
)

error = forecast - actual
benchmark_error = benchmark - actual
error_beside_benchmark = pl.when(benchmark.is_not_null()).then(error)
moved = actual_step != 0
called = (forecast != base) & (actual != base)


def _agree(one: pl.Expr, other: pl.Expr) -> pl.Expr:
    return (((one > 0) & (other > 0)) | ((one < 0) & (other < 0))).sum()


def _matched_count(sign: int) -> pl.Expr:
    return pl.min_horizontal((moved & (sign * forecast_step > 0)).sum(), (sign * actual_step > 0).sum())


def _varies(curve: pl.Expr) -> pl.Expr:
    return curve.min() < curve.max()


_TABLE = (
    Figure("pairs", "Pairs", "count", "Forecasts in the window that have their actual.", pl.len()),
    Figure("moves", "Moves", "count", "Steps from pair to pair in which the actual changed.", moved.sum()),
    Figure(
        "ds",
        "DS",
        "share",
        "Directional Symmetry: the share of moves in which the forecast went the same way as the actual.",
        _agree(forecast_step, actual_step) / moved.sum(),
        rests_on="moves",
    ),
    Figure(
        "order_free_ds",
        "Order-free DS",
        "share",
        "How well the numbers of ups and downs match, in whatever order. It shows balance, not skill.",
        (_matched_count(+1) + _matched_count(-1)) / moved.sum(),
        rests_on="moves",
    ),
    Figure(
        "benchmark_ds",
        "Benchmark DS",
        "share",
        "The DS that the benchmark gets on the same moves: the figure to beat.",
        _agree(benchmark_step, actual_step) / (moved & benchmark_step.is_not_null()).sum(),
        rests_on="moves",
    ),
    Figure(
        "calls",
        "Calls",
        "count",
        "Pairs in which forecast and actual both differ from the price at issue.",
        called.sum(),
    ),
    Figure(
        "hit_rate",
        "Hit rate",
        "share",
        "The share of calls on the right side of the price at issue. Chance is a half.",
        _agree(forecast - base, actual - base) / called.sum(),
        rests_on="calls",
    ),
    Figure(
        "lead_seconds",
        "Lead",
        "seconds",
        "The mean time from issue to target.",
        pl.col("lead").mean() / SECOND,
    ),
    Figure(
        "overlap",
        "Overlap",
        "number",
        "How many pairs count as one independent observation, since their leads cover the same time.",
        pl.len() / pl.col("news").sum(),
    ),
    Figure("mae", "MAE", "price", "Mean absolute error, in the price's unit.", error.abs().mean()),
    Figure("mse", "MSE", "number", "Mean squared error.", (error * error).mean()),
    Figure(
        "rmse",
        "RMSE",
        "price",
        "Root mean squared error, in the price's unit. Large errors weigh most.",
        (error * error).mean().sqrt(),
    ),
    Figure(
        "median_ae",
        "Median AE",
        "price",
        "Median absolute error, which ignores spikes.",
        error.abs().median(),
    ),
    Figure("bias", "Bias", "price", "Mean error. Above zero, the forecasts run high.", error.mean()),
    Figure(
        "mape",
        "MAPE",
        "share",
        "Mean absolute error as a share of the actual. Prices near zero blow it up.",
        pl.when(actual != 0).then(error.abs() / actual.abs()).mean(),
        rests_on="pairs",
    ),
    Figure(
        "zero_prices",
        "Zero prices",
        "count",
        "Pairs left out of MAPE as the actual is 0.",
        (actual == 0).sum(),
    ),
    Figure(
        "smape",
        "sMAPE",
        "share",
        "Mean absolute error as a share of the mean size of forecast and actual; at most 2.",
        2 * (error.abs() / (actual.abs() + forecast.abs())).fill_nan(0).mean(),
        rests_on="pairs",
    ),
    Figure(
        "wape",
        "WAPE",
        "share",
        "All absolute errors as a share of all actuals. It stays sound near zero prices.",
        error.abs().sum() / actual.abs().sum(),
        rests_on="pairs",
    ),
    Figure(
        "correlation",
        "Correlation",
        "number",
        "Pearson's correlation of forecast and actual.",
        pl.when((pl.len() >= 3) & _varies(actual) & _varies(forecast)).then(
            pl.corr(actual, forecast).clip(-1, 1)
        ),
    ),
    Figure(
        "relative_mae",
        "Relative MAE",
        "number",
        "MAE over the benchmark's. Under 1, the model beats the benchmark.",
        error_beside_benchmark.abs().sum() / benchmark_error.abs().sum(),
    ),
    Figure(
        "theil_u",
        "Theil's U",
        "number",
        "RMSE over the benchmark's. Under 1, the model beats the benchmark.",
        ((error_beside_benchmark**2).sum() / (benchmark_error**2).sum()).sqrt(),
    ),
    Figure(
        "turning_distance",
        "Turning distance",
        "number",
        "How far peaks and troughs lie from their partners on the other curve, in pairs. 0 is the same shape.",
        None,
    ),
    Figure(
        "turning_lag",
        "Turning lag",
        "number",
        "How many pairs after the actual the forecast turns. Below zero, it turns early.",
        None,
    ),
)

# What a verdict rests on. It is in JSON and CSV, and would only swell /metrics.
_EVIDENCE = (
    Figure("relative_mae_low", "Low", "number", "The lower end of relative MAE's 95% interval.", None),
    Figure("relative_mae_high", "High", "number", "The upper end of that interval.", None),
    Figure(
        "dm_p_value",
        "p-value",
        "number",
        "How often luck alone would put the MAE this far from the benchmark's.",
        None,
    ),
    Figure("compared_pairs", "Compared pairs", "count", "Pairs that have a benchmark.", None),
    Figure("compared_mae", "Compared MAE", "price", "The MAE of the pairs that have a benchmark.", None),
    Figure("benchmark_mae", "Benchmark MAE", "price", "The benchmark's MAE.", None),
)

_RANKING = (
    Figure(
        "relative_skill", "Relative skill", "number", "The geometric mean of its MAE over each model's.", None
    ),
    Figure("rank", "Rank", "count", "Its place among the models, by relative skill.", None),
    Figure("completeness", "Complete", "share", "The share of all models' targets that it has.", None),
)

FIGURES = {figure.key: figure for figure in _TABLE}
EVIDENCE = {figure.key: figure for figure in _EVIDENCE}
ALL_FIGURES = {figure.key: figure for figure in (*_TABLE, *_EVIDENCE, *_RANKING)}
SIGNIFICANCE = ("relative_mae_low", "relative_mae_high", "dm_p_value")
LEADING = ("ds", "benchmark_ds", "order_free_ds", "rmse", "mape", "hit_rate", "relative_mae")
