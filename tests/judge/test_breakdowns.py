from collections import defaultdict
from statistics import fmean
from zoneinfo import ZoneInfo

import polars as pl
import pytest

import streameval
from tests.judge.desks import forecasts, walk

ZONE = "America/New_York"
PARTS = {
    "hour": lambda time: time.hour,
    "weekday": lambda time: ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"][time.weekday()],
    "day": lambda time: time.date().isoformat(),
    "week": lambda time: "{}-W{:02}".format(*time.isocalendar()),
    "month": lambda time: f"{time:%Y-%m}",
}


@pytest.fixture(scope="module")
def result():
    """A hundred days of hours, over a clock change. `night` is far the better model until 06:00."""
    prices = walk(2400, step=3600).with_columns(pl.col("price") - pl.col("price").quantile(0.1))
    hour = pl.from_epoch("target").dt.replace_time_zone("UTC").dt.convert_time_zone(ZONE).dt.hour()
    night = pl.concat(
        [forecasts(prices, "night", 0.1).filter(hour < 6), forecasts(prices, "night", 3).filter(hour >= 6)]
    )
    made = pl.concat([forecasts(prices, "steady", 0.5), night])
    return streameval.evaluate(prices, made, timezone=ZONE, horizons="none")


@pytest.mark.parametrize("by", PARTS)
def test_parts_by_time_have_the_figures_of_their_pairs(result, by):
    errors = defaultdict(list)
    for pair in result.pairs.iter_rows(named=True):
        part = PARTS[by](pair["target"].astimezone(ZoneInfo(ZONE)))
        errors[pair["model"], part].append(abs(pair["forecast"] - pair["actual"]))
    found = {(row["model"], row[by]): row["mae"] for row in result.by(by).iter_rows(named=True)}
    assert found == pytest.approx({key: fmean(each) for key, each in errors.items()})


@pytest.mark.parametrize("by", [*PARTS, "price"])
def test_the_parts_add_up_to_their_row(result, by):
    totals = [pl.col("pairs", "moves", "calls").sum(), (pl.col("ds") * pl.col("moves")).sum().round()]
    parts, whole = (
        rows.group_by("model").agg(totals).sort("model") for rows in (result.by(by), result.scores)
    )
    assert parts.equals(whole)


def test_each_part_has_its_own_verdict_and_rank(result):
    night = result.by("hour").filter(model="night")
    assert night["hour"].to_list() == list(range(24))
    assert night["rank"].to_list() == [1] * 6 + [2] * 18
    assert night["verdict"].to_list() == ["better"] * 6 + ["worse"] * 18


def test_prices_go_by_fifths_with_the_negative_apart(result):
    rows = result.by("price").filter(model="steady")
    assert rows["price"].to_list() == ["negative", "0-20%", "20-40%", "40-60%", "60-80%", "80-100%"]
    assert rows["pairs"][0] == result.pairs.filter(pl.col("actual") < 0, model="steady").height
    assert rows["pairs"][1:].max() - rows["pairs"][1:].min() <= 1
    assert (rows["price_to"][:-1] < rows["price_from"][1:]).all()


def test_only_unbroken_parts_have_turning_points(result):
    assert result.by("month")["turning_distance"].count() > 0
    assert result.by("hour")["turning_distance"].count() == 0


def test_an_unknown_grouping_lists_those_that_there_are(result):
    with pytest.raises(ValueError, match="model, hour, weekday, day, week, month, price"):
        result.by("minute")
