import math

import polars as pl
import pytest

import streameval
from streameval.judge.leading import leading_horizons
from tests.judge.desks import desk


@pytest.fixture(scope="module")
def uneven():
    """Symbols of different lengths and units. The model is perfect on one, and bad on another."""
    prices, made = desk(5, 400, m=0.5)
    symbol, unit = pl.col("symbol"), pl.when(pl.col("symbol") == "S1").then(1000).otherwise(1)
    made = made.join(prices, left_on=["symbol", "target"], right_on=["symbol", "time"])
    spread = symbol.replace_strict({"S2": 0, "S3": 6}, default=1)
    made = made.with_columns(value=unit * (pl.col("price") + spread * (pl.col("value") - pl.col("price"))))
    made = made.filter((symbol != "S4") | (pl.int_range(pl.len()).over(symbol) < 100)).drop("price")
    return prices.with_columns(pl.col("price") * unit), made


def test_a_rollup_pools_its_symbols(uneven):
    result = streameval.evaluate(*uneven)
    rows = result.scores.filter(horizon="1m").to_dicts()
    [rollup] = result.by("model").filter(horizon="1m").to_dicts()

    def pooled(value, weight):
        return sum(value(row) * row[weight] for row in rows) / sum(row[weight] for row in rows)

    expected = {
        "symbols": 5,
        "pairs": 4 * 399 + 100,
        "ds": pooled(lambda row: row["ds"], "moves"),
        "hit_rate": pooled(lambda row: row["hit_rate"], "calls"),
        "mape": pooled(lambda row: row["mape"], "pairs"),
        "relative_mae": math.exp(pooled(lambda row: math.log(max(row["relative_mae"], 0.01)), "pairs")),
        "better": 4,
        "worse": 1,
        "degraded": 0,
        "mae": None,
        "benchmark": "no-change",
        "leading": True,
    }
    assert {key: rollup[key] for key in expected} == pytest.approx(expected)


def test_an_expiring_market_pools_its_errors(uneven):
    result = streameval.evaluate(*uneven, expiring=True)
    pairs = result.pairs.filter(horizon="1m")
    errors = pairs["forecast"] - pairs["actual"]
    expected = {
        "mae": errors.abs().mean(),
        "rmse": math.sqrt((errors**2).mean()),
        "bias": errors.mean(),
        "relative_mae": errors.abs().sum() / (pairs["benchmark"] - pairs["actual"]).abs().sum(),
    }
    [rollup] = result.by("model").filter(horizon="1m").to_dicts()
    assert {key: rollup[key] for key in expected} == pytest.approx(expected)


def test_the_leading_horizon_is_the_shortest_with_half_of_the_pairs():
    pairs = {
        "full": {"latest": 100, "10m": 50, "5m": 49, "1h": 100},
        "sparse": {"latest": 100, "12h": 4},
        "unissued": {"latest": 100},
    }
    rows = [
        {"market": market, "symbol": "X", "model": "m", "horizon": horizon, "pairs": min(count, window)}
        for market, counts in pairs.items()
        for horizon, count in counts.items()
        for window in (20, 1000)
    ]
    assert leading_horizons(pl.DataFrame(rows)) == {"full": "10m", "sparse": "latest", "unissued": "latest"}


def test_one_busy_symbol_does_not_choose_the_leading_horizon():
    feeds = {"busy": ("5s", 100_000), "A": ("1m", 40), "B": ("1m", 40)}
    rows = [
        {"market": "default", "symbol": symbol, "model": "m", "horizon": horizon, "pairs": pairs}
        for symbol, (lead, pairs) in feeds.items()
        for horizon in ("latest", lead)
    ]
    assert leading_horizons(pl.DataFrame(rows)) == {"default": "1m"}
