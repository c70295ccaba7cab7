"""Real files as their tools saved them, against a plain reading. The JSON ones are also in `test_recipes`."""

import csv
import json

import pandas as pd
import pytest

from tests.compare import assert_same_scores
from tests.inputs.reading import at, forecasts, prices, read, run
from tests.needs import shared_data


def sample(name):
    return shared_data(f"as-saved/{name}")


def lines(path):
    return list(csv.reader(path.read_text().splitlines()))


def test_the_published_german_table():
    done = run(["score", "epf-germany.csv", "--benchmark", "7d", "--format", "json"], shared_data())
    rows = json.loads(done.stdout)
    assert_same_scores(rows, json.loads(shared_data("expected/epf-germany.json").read_text()))
    [best] = [row for row in rows if row["model"] == "DNN Ensemble"]
    assert [round(best[key], 3) for key in ("mae", "rmse", "relative_mae")] == [3.413, 5.927, 0.374]
    assert 'time and target from the unnamed column, price from "Real price"' in done.stderr


def test_yfinance():
    path = sample("yfinance_download_AAPL_1m.csv")
    expected = [("AAPL", at(row[0]), float(row[1])) for row in lines(path)[3:]]
    assert len(expected) == 1940
    frame = pd.read_csv(path, header=[0, 1], index_col=0, parse_dates=True)
    assert prices(read(prices=path)) == prices(read(prices=frame)) == expected


def test_nixtla():
    path = sample("nixtla_cv_df.csv")
    rows = list(csv.DictReader(path.read_text().splitlines()))
    models = [f"Auto{name}{end}" for name in ("NHITS", "TFT", "DeepAR") for end in ("", "-median")]
    batch = read(path)
    assert prices(batch) == [(row["unique_id"], at(row["ds"]), float(row["y"])) for row in rows]
    assert forecasts(batch) == [
        (row["unique_id"], model, at(row["cutoff"]), at(row["ds"]), float(row[model]))
        for row in rows
        for model in models
    ]


@pytest.mark.parametrize(
    ("name", "fields", "header", "unit"),
    [
        ("binance_futures_kline_header_2025-01-02.csv", "time=open_time", 1, 1000),
        ("binance_spot_kline_us_2025-01-02.csv", "time=1,price=5", 0, 1),
    ],
)
def test_binance_archives(name, fields, header, unit):
    expected = [("default", int(row[0]) * unit, float(row[4])) for row in lines(sample(name))[header:]]
    assert prices(read(prices=sample(name), price_fields=fields)) == expected


def test_binance_stream():
    path = sample("binance_ws_aggtrade_kline.jsonl")
    events = [json.loads(line)["data"] for line in path.read_text().splitlines()]
    batch = read(
        prices=path, price_fields="symbol=data.s,time=data.T,price=data.p", price_where="data.e=aggTrade"
    )
    assert prices(batch) == [
        (each["s"], each["T"] * 1000, float(each["p"])) for each in events if "p" in each
    ]
    assert (batch.filtered, batch.refusals) == (67, [])


def test_amber():
    path = sample("amber_homeassistant_states.json")
    batch = read(
        path,
        price_where="entity_id=sensor.home_general_price",
        price_fields="time=attributes.end_time,price=attributes.per_kwh",
        forecast_where="entity_id=sensor.home_general_forecast",
        forecast_fields="issued=last_updated,target=attributes.forecasts[].end_time,"
        "value=attributes.forecasts[].per_kwh",
    )
    state = json.loads(path.read_text())[0]
    assert prices(batch) == [("default", at("2025-10-05T11:00"), 0.15)]
    assert forecasts(batch) == [
        ("default", "default", at(state["last_updated"]), at(each["end_time"]), each["per_kwh"])
        for each in state["attributes"]["forecasts"]
    ]


def test_nord_pool():
    path = sample("nordpool_dataportal_FI_15min.json")
    fields = "time=multiIndexEntries[].deliveryStart,price=multiIndexEntries[].entryPerArea.FI"
    assert prices(read(prices=path, price_fields=fields)) == [
        ("default", at(each["deliveryStart"]), each["entryPerArea"]["FI"])
        for each in json.loads(path.read_text())["multiIndexEntries"]
    ]
