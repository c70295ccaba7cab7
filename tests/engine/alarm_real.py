"""The alarm on real power prices, as they are and with each series' errors doubled from several points on."""

import numpy as np
import polars as pl

from streameval.batch.scoring import evaluate
from streameval.engine.alarm.detector import Alarm
from streameval.engine.results import SERIES_KEY
from streameval.settings import from_keywords

AEMO = {
    "timezone": "Australia/Brisbane",
    "price_fields": "time=SETTLEMENTDATE,symbol=REGIONID,price=RRP",
    "forecast_fields": "issued=LASTCHANGED,target=DATETIME,symbol=REGIONID,value=RRP",
}
CASES = {
    "German, `--benchmark 7d`": ("german", {"benchmark": "7d"}),
    "German, `--benchmark 1d`": ("german", {"benchmark": "1d"}),
    "AEMO": ("aemo", AEMO),
    "AEMO, `--average 30m --benchmark 1d`": ("aemo", AEMO | {"average": "30m", "benchmark": "1d"}),
}


def scored_engine(folder, case):
    market, settings = CASES[case]
    files = {"file": None, "prices": folder / "aemo-prices.csv", "forecasts": folder / "aemo-forecasts.csv"}
    if market == "german":
        files = {"file": folder / "epf-germany.csv", "prices": None, "forecasts": None}
    # The pairs then carry the benchmark that the alarm goes by.
    settings = {"benchmark": "no-change"} | settings
    return evaluate(from_keywords("score", **settings), files, keep_desk=True).desk


def watched_series(engine):
    """The pairs of each series that has enough past by its end."""
    for symbol, model, horizon in engine.results().alarms.select(SERIES_KEY).rows():
        pairs = engine.pairs(symbol, horizon, "all").filter(model=model).drop_nulls("benchmark")
        yield pairs.with_columns(pl.col("issued").fill_null(pl.col("target")))


def degraded_pairs(pairs, doubled_from=None):
    """For each pair, whether the alarm was on after it."""
    target, issued, value, actual, benchmark = (
        pairs[name].to_numpy(writable=True)
        for name in ("target", "issued", "forecast", "actual", "benchmark")
    )
    if doubled_from is not None:
        value[doubled_from:] += (value - actual)[doubled_from:]
    alarm = Alarm(1)
    alarm.update(np.zeros(len(target), np.int64), target, issued, value, actual, benchmark)
    degraded = np.zeros(len(target), bool)
    for _, start, end in alarm.episodes().fill_null(target[-1] + 1).rows():
        degraded |= (target >= start) & (target < end)
    return degraded


def delays(pairs):
    for start in (len(pairs) * np.arange(5, 10) // 10).tolist():
        degraded = degraded_pairs(pairs, start)[start:]
        yield degraded.argmax() + 1 if degraded.any() else np.inf
