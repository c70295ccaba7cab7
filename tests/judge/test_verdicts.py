"""No false comfort: the ways in which a useless model gets a good relative MAE."""

import numpy as np
import polars as pl
import pytest

import streameval
from tests.engine.alarm_real import AEMO
from tests.judge.desks import desk, forecasts, walk
from tests.needs import shared_data

pytestmark = pytest.mark.filterwarnings("ignore:.*(may stand for no data|value is missing)")


def only(scores, **which):
    return scores.filter(**{"horizon": "latest"} | which).row(by_predicate=pl.lit(True), named=True)


def test_each_verdict_comes_with_a_sentence_that_names_the_benchmark():
    scores = streameval.score(*desk(1, 1000, sharp=0.5, level=1, blunt=1.5, wild=5))
    found = {model: only(scores, model=model) for model in ("sharp", "level", "blunt", "wild")}
    assert [row["verdict"] for row in found.values()] == ["better", "unproven", "worse", "worse"]
    for model, words in (("sharp", "smaller than"), ("blunt", "larger than")):
        percent = abs(found[model]["relative_mae"] - 1)
        assert f"{percent:.0%} {words} those of the price at issue" in found[model]["verdict_note"]
    assert "could be luck" in found["level"]["verdict_note"]
    assert f"{found['wild']['relative_mae']:.2g} times those of" in found["wild"]["verdict_note"]


def test_a_constant_is_worse_than_yesterdays_german_price():
    german = pl.read_csv(shared_data("epf-germany.csv"), try_parse_dates=True)
    prices = german.select(time=pl.first(), price="Real price")
    issued = pl.col("time").dt.truncate("1d") - pl.duration(hours=13)
    constant = prices.select(issued=issued, target="time", value=35.0)
    row = only(streameval.score(prices, constant))
    assert (row["verdict"], row["benchmark"]) == ("worse", "1d")
    assert "yesterday's price" in row["verdict_note"]


def test_copying_the_live_price_between_hourly_bars_proves_nothing():
    live = walk(60 * 200)
    copies = live.select(issued="time", target=pl.col("time") + 60, value="price")
    with pytest.warns(UserWarning):
        row = only(streameval.score(live.gather_every(60), copies, max_price_age=0))
    assert row["relative_mae_high"] < 0.3
    assert row["verdict"] == "unproven"
    assert "59 minutes old" in row["verdict_note"]


def test_a_base_as_old_as_the_lead_is_not_stale():
    prices = walk(1000)
    halfway = forecasts(prices, "m", 0.5).with_columns(pl.col("issued") + 30)
    assert only(streameval.score(prices, halfway))["verdict"] == "better"


@pytest.mark.parametrize("zeros", [1, 5])
def test_bad_ticks_do_not_make_noise_better(zeros):
    prices = walk(3000)
    noise = forecasts(prices, "noise", 1.3)
    spoilt = prices.with_columns(prices["price"].clone().scatter(range(400, 3000, 500)[:zeros], 0.0))
    row = only(streameval.score(spoilt, noise))
    assert row["relative_mae"] < 1
    assert row["verdict"] == "unproven"
    assert "above all on 0 at 2024-01-0" in row["verdict_note"]


def test_the_bad_tick_is_named_with_its_own_time():
    prices = pl.DataFrame({"time": [f"2024-03-12 10:0{minute}" for minute in range(5)]})
    table = prices.with_columns(
        actual=pl.Series([100, 100.1, 0, 100.1, 100.2], dtype=pl.Float64),
        model_a=pl.Series([None, 99.9, 100.0, 100.4, 100.0]),
    )
    row = only(streameval.score(table, lead="1m", timezone="Europe/Berlin"))
    assert row["verdict"] == "unproven"
    assert row["verdict_note"].endswith("above all on 0 at 2024-03-12 09:02:00 UTC.")


def test_a_zero_among_the_ibm_trades():
    prices = pl.read_csv(shared_data("ibm-prices.csv"))
    made = pl.read_csv(shared_data("ibm-forecasts.csv"), try_parse_dates=True)
    noon = made["issued"].dt.epoch("ms")[1500]
    zero = pl.DataFrame([("IBM", noon, 0.0)], prices.schema, orient="row")
    scores = streameval.score(pl.concat([prices, zero]), made).filter(pl.col("relative_mae") < 0.8)
    assert set(scores["verdict"]) == {"unproven"}
    assert all("above all on 0 at" in note for note in scores["verdict_note"])


def test_the_test_alone_gives_no_verdict():
    files = (shared_data(f"aemo-{kind}.csv") for kind in ("prices", "forecasts"))
    row = only(streameval.score(*files, **AEMO, benchmark="no-change"), symbol="NSW1", horizon="4h")
    assert row["relative_mae"] < 1 < row["relative_mae_high"]
    assert row["verdict"] == "unproven"


def test_a_bad_tick_does_not_take_a_good_models_other_windows():
    prices = walk(3000)
    spoilt = prices.with_columns(prices["price"].clone().scatter(100, 0.0))
    scores = streameval.score(spoilt, forecasts(prices, "good", 0.5), windows="1d")
    assert only(scores)["verdict"] == "better"


@pytest.mark.parametrize("count", [5, 500])
@pytest.mark.parametrize("issue_times", [True, False])
def test_returns_are_not_prices_in_any_window(count, issue_times):
    table = walk(count).select("time", actual="price", predicted=pl.col("price").pct_change())
    scores = streameval.score(table, windows="all,1", **{"lead": "1m"} if issue_times else {})
    assert set(scores["verdict"]) == {"not_prices"}
    assert "field value" in scores["verdict_note"][0]


def test_a_few_gross_errors_and_wild_prices_are_still_prices():
    prices = walk(19)
    mostly_gross = forecasts(prices, "m", 1).with_columns(pl.col("value") * np.append(np.full(17, 100), 1))
    assert only(streameval.score(prices, mostly_gross))["verdict"] != "not_prices"
    about_zero = walk(500).with_columns(pl.col("price").diff().fill_null(0))
    assert only(streameval.score(about_zero, forecasts(about_zero, "m", 5)))["verdict"] == "worse"


def test_with_no_benchmark_the_note_says_how_to_get_one():
    prices = walk(24 * 30, step=3600)
    table = prices.select("time", actual="price", guess=pl.col("price") + 0.01 * pl.col("time").sin())
    row = only(streameval.score(table))
    assert (row["benchmark"], row["verdict"]) == (None, None)
    for cure, setting in (("--lead", {"lead": "1h"}), ("--benchmark 1d", {"benchmark": "1d"})):
        assert cure in row["verdict_note"]
        assert only(streameval.score(table, **setting))["verdict"] == "better"
    row = only(streameval.score(table, benchmark="60d"))
    assert row["verdict"] is None
    assert "No pair has the price 60d earlier" in row["verdict_note"]


def test_a_model_as_the_benchmark():
    scores = streameval.score(*desk(1, 1000, old=0.7, new=0.5), benchmark="model:old")
    new, old = (only(scores, model=model) for model in ("new", "old"))
    assert (new["verdict"], new["benchmark"], new["rank"]) == ("better", "model:old", 1)
    assert new["relative_mae"] == pytest.approx(new["mae"] / old["mae"])
    assert "those of the model old" in new["verdict_note"]
    assert (old["verdict"], old["relative_mae"], old["rank"], old["behind"]) == ("unproven", 1, 2, True)


def test_a_benchmark_model_that_does_not_exist_lists_those_that_do():
    with pytest.raises(ValueError, match=r"no model 'odl'.* new, old"):
        streameval.score(*desk(1, old=1, new=1), benchmark="model:odl")


def test_tiny_prices_in_one_symbol_leave_another_alone():
    prices, made = desk(2, m=0.5)
    tiny = pl.when(pl.col("symbol") == "S0").then(pl.col("price") * 1e-312).otherwise("price")
    together = streameval.score(prices.with_columns(price=tiny), made)
    alone = streameval.score(prices.filter(symbol="S1"), made.filter(symbol="S1"))
    assert only(together, symbol="S1") == pytest.approx(only(alone))
