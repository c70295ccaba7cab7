"""`score` as one would write it with pandas and utilsforecast, for the figures that they have.

python -m benchmarks.baseline_batch PRICES FORECASTS
"""

import sys

import pandas as pd
from utilsforecast import losses
from utilsforecast.evaluation import evaluate

from streameval.model.durations import parse_duration
from streameval.settings import Settings

HORIZONS = {pd.Timedelta(microseconds=parse_duration(name)): name for name in Settings().horizons}
KEY = ["symbol", "model", "horizon"]


def score(prices, forecasts):
    """The forecasts are in order of issue, and their leads are exact."""
    symbols = pd.CategoricalDtype(prices["symbol"].unique())
    prices = prices.astype({"symbol": symbols}).sort_values("time")
    forecasts = forecasts.astype({"symbol": symbols, "model": "category"})
    latest = forecasts.drop_duplicates(["symbol", "model", "target"], keep="last").assign(horizon="latest")
    by_lead = forecasts.assign(horizon=(forecasts["target"] - forecasts["issued"]).map(HORIZONS)).dropna()
    picks = pd.concat([latest, by_lead])
    picks = picks[picks["target"] <= prices["time"].iloc[-1]]

    base = prices.rename(columns={"time": "issued", "price": "base"})
    actual = prices.rename(columns={"time": "target", "price": "y"})
    pairs = pd.merge_asof(picks.sort_values("issued"), base, on="issued", by="symbol")
    pairs = pd.merge_asof(
        pairs.sort_values("target"), actual, on="target", by="symbol", tolerance=pd.Timedelta("1min")
    )
    series = pairs.groupby(KEY, observed=True)
    pairs["unique_id"] = series.ngroup()

    metrics = [losses.mae, losses.mse, losses.rmse, losses.bias, losses.mape, losses.smape, losses.wape]
    table = evaluate(
        pairs[["unique_id", "target", "y", "value"]], metrics, models=["value"], time_col="target"
    )
    table = table.pivot(index="unique_id", columns="metric", values="value")
    table["smape"] *= 2  # utilsforecast's runs from 0 to 1
    table["relative_mae"] = losses.rmae(pairs, ["value"], baseline="base").set_index("unique_id")["value"]
    return table.set_index(series.size().index).reset_index().assign(window="all")


if __name__ == "__main__":
    print(score(*map(pd.read_parquet, sys.argv[1:])).to_json(orient="records", double_precision=15))
