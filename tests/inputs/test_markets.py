"""Files and messages as markets write them, each with the figure that it must give."""

import json
import re
import shlex
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from streameval.model.errors import UserError
from streameval.model.offsets import Offset, steady_offset
from streameval.settings import from_keywords
from streameval.web.page_samples import sample_commands
from tests.inputs.reading import (
    HOUR,
    MINUTE,
    SECOND,
    at,
    case,
    cures,
    decode,
    figures,
    forecasts,
    prices,
    read,
    refused,
    saved,
    stop,
)
from tests.needs import shared_data

EPOCH = 1_710_324_000
T = EPOCH * SECOND

CASES = {
    "components": ({}, [(2, 1), (2, 2)]),
    "daily-path": ({"timezone": "America/New_York"}, [(4, 1)]),
    "drifted-stamps": ({}, [(6, 1)]),
    "gmt-heading": ({"timezone": "Europe/Berlin"}, [(4, 1)]),
    "hour-ending": ({"timezone": "America/Chicago", "date_order": "mdy"}, [(5, 1)]),
    "hour-number": ({"price_fields": "price=HOEP"}, [(24, 1)]),
    "newest-first": ({}, [(2, 1)]),
    "packed-date": ({"time_format": "%m%d%Y %H:%M"}, [(2, 1)]),
    "report-header": ({"price_fields": "time=SETTLEMENTDATE,price=RRP"}, [(3, 1)]),
    "units-in-heading": ({"price_fields": "price=LBMP"}, [(1, 1)]),
    "zone-name": ({}, [(2, 1)]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CASES)
def test_a_case_gives_its_figure_and_no_warning(name):
    settings, expected = CASES[name]
    assert figures(*case(name), **settings) == expected


def test_a_cut_off_last_row_is_no_footer():
    batch = read(prices=saved("note,time,price\n,2024-01-01,1\n,2024-01-02"))
    assert refused(batch) == {"missing_field": 1}


def test_a_packed_date_names_its_cure():
    assert "--time-format" in read(prices=case("packed-date")[0]).refusals[0].remedy


@pytest.mark.parametrize(
    ("pattern", "written", "expected"),
    [
        ("%Y%m%d%H", 2024031310, "2024-03-13T09:00"),
        ("%d%m%y %H%M%S.%f", "130324 100000.25", "2024-03-13T09:00:00.25"),
        ("%Y/%j %H:%M%z", "2024/073 10:00+0200", "2024-03-13T08:00"),
        ("%m%d%Y", "2024-03-13T10:00Z", "2024-03-13T10:00"),
    ],
)
def test_a_time_format(pattern, written, expected):
    settings = {"time_format": pattern, "timezone": "Europe/Berlin"}
    assert prices(decode(("prices/A", {"time": written, "price": 1}), **settings)) == [("A", at(expected), 1)]
    assert prices(read(prices=saved(f"when,price\n{written},1"), **settings)) == [
        ("default", at(expected), 1)
    ]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"time_format": "%H:%M"}, "whole date"),
        ({"time_format": "yyyy-MM-dd"}, "not a pattern"),
        ({"time_format": "%F %T %Z"}, "no %Z"),
        ({"price_where": "price>cheap"}, "numbers only"),
        ({"price_where": "end@length=long"}, "not a duration"),
        ({"price_where": "a!=1,a!=2"}, "given twice"),
        ({"price_fields": "price=p,bid=b"}, "not both"),
    ],
)
def test_a_setting_that_cannot_work(settings, said):
    with pytest.raises(UserError, match=said):
        from_keywords("run", **settings)


@pytest.mark.parametrize(
    ("time", "reason"),
    [("20241103 01:30:00 US/Eastern", "ambiguous_time"), ("20240313 09:30:00 US/Nowhere", "bad_time")],
)
def test_a_zone_name_that_does_not_settle_the_time(time, reason):
    assert refused(decode(("prices/A", {"time": time, "price": 1}))) == {reason: 1}


@pytest.mark.parametrize(
    ("zone", "date", "hours", "first"),
    [
        ("America/Chicago", "2024-03-10", ["01:00", "02:00", "04:00", "05:00"], "2024-03-10T07:00"),
        ("America/Chicago", "2024-03-10", ["01:00", "03:00", "04:00", "05:00"], "2024-03-10T07:00"),
        ("America/Chicago", "2024-11-03", ["01:00", "01:00", "02:00", "03:00"], "2024-11-03T06:00"),
        ("America/Chicago", "2024-03-10", [1, 2, *range(4, 25)], "2024-03-10T07:00"),
        ("America/Chicago", "2024-11-03", [1, 2, *range(2, 25)], "2024-11-03T06:00"),
        ("Europe/Madrid", "31/03/2024", range(1, 24), "2024-03-31T00:00"),
        ("Europe/Madrid", "27/10/2024", range(1, 26), "2024-10-26T23:00"),
        ("Europe/Madrid", "2024-06-01", range(24), "2024-05-31T22:00"),
    ],
)
def test_hours_beside_a_date_stay_an_hour_apart(zone, date, hours, first):
    rows = [f"{date},{hour},{number + 5}" for number, hour in enumerate(hours)]
    batch = read(prices=saved("\n".join(["Date,Hour Ending,Price", *rows])), timezone=zone)
    assert prices(batch) == [("default", at(first) + n * HOUR, n + 5) for n in range(len(rows))]


def test_an_hour_beside_a_full_time_is_left_alone():
    times = [datetime(2024, 1, 1) + timedelta(hours=n) for n in range(4700)]
    batch = read(prices=pl.DataFrame({"time": times, "hour": [time.hour for time in times], "price": 1.5}))
    assert batch.prices["time"].to_list() == [at(str(time)) for time in times]


def test_newest_first_in_an_array_and_for_each_symbol():
    ticks = [(2, 6), (2, 5), (1, 4), (1, 3), (1, 2)]
    falling = [{"symbol": "A", "time": EPOCH + time, "price": price} for time, price in ticks]
    rising = [each | {"symbol": "B"} for each in falling[::-1]]
    mixed = [each for pair in zip(falling, rising, strict=True) for each in pair]
    for batch in (decode(("prices", mixed)), read(prices=saved(json.dumps(mixed)))):
        assert {row[:2]: row[2] for row in prices(batch)} == {
            (symbol, T + time * SECOND): price for symbol in "AB" for time, price in [(1, 4), (2, 6)]
        }
    apart = decode(*(("prices", each) for each in falling))
    assert [row[2] for row in prices(apart)] == [6, 5, 4, 3, 2]


@pytest.mark.parametrize(
    ("body", "zone", "hours"),
    [
        ({"horizon": "1d", "value": 1}, "America/New_York", [25]),
        ({"horizon": "P1W", "value": 1}, "America/New_York", [169]),
        ({"horizon": "24h", "value": 1}, "America/New_York", [24]),
        ({"horizon": "1d", "value": 1}, None, [24]),
        ({"step": "1d", "values": [1, 2]}, "America/New_York", [25, 49]),
        ({"horizon": "1d", "step": "1h", "values": [1, 2]}, "America/New_York", [25, 26]),
    ],
)
def test_whole_days_are_calendar_days(body, zone, hours):
    batch = decode(("forecasts/A/m", {"issued": "2024-11-02T12:00-04:00"} | body), timezone=zone)
    assert [(target - issued) / HOUR for _, _, issued, target, _ in forecasts(batch)] == hours


def test_a_lead_of_whole_days_is_calendar_days():
    batch = read(forecasts=saved("target,value\n2024-03-10 12:00,1"), timezone="America/New_York", lead="1d")
    assert forecasts(batch)[0][2] == at("2024-03-09T12:00-05:00")


def test_a_horizon_in_months_advises_a_target():
    body = {"issued": "2024-01-01T00:00Z", "horizon": "P1M", "value": 1}
    assert "a target" in decode(("forecasts/A/m", body)).refusals[0].remedy
    assert forecasts(decode(("forecasts/A/m", body | {"target": "2024-02-01T00:00Z"})))[0][3] == at(
        "2024-02-01"
    )


def test_bid_and_ask():
    quotes = [{"bid": 1, "ask": "2"}, {"bid": 1, "ask": 2, "price": 7}, {"bid": 1}, {"bid": "x", "price": 8}]
    batch = decode(("prices/A", [{"time": EPOCH} | each for each in quotes]))
    assert [row[2] for row in prices(batch)] == [1.5, 7, 8]
    assert [refusal.cause for refusal in batch.refusals] == ["ask is missing"]
    named = decode(("prices/A", {"time": EPOCH, "b": 1, "a": 2, "price": 7}), price_fields="bid=b,ask=a")
    assert prices(named) == [("A", T, 1.5)]
    assert figures(saved("time;Bid;Ask;m\n2024-01-01;1,25;1,75;2,5")) == [(1, 1)]
    source = saved(f"time,b,a,last\n{EPOCH},1,2,7")
    assert prices(read(prices=source, price_fields="bid=b,ask=a")) == [("default", T, 1.5)]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("price>0", [2, 3]),
        ("price >= 0, price < 3", [0, 2]),
        ("price<=-1", [-1]),
        ("price!=0|-1", [2, 3]),
        ("flag!=x", [-1, 0, 3]),
        ("<VOL>=5", [3]),
        ("<VOL>>4", [3]),
    ],
)
def test_conditions(where, kept):
    rows = [{"price": -1}, {"price": 0.0}, {"price": 2, "flag": "x"}, {"price": 3, "<VOL>": 5}]
    rows = [row | {"time": EPOCH + n} for n, row in enumerate(rows)]
    german = pl.DataFrame(rows).write_csv(separator=";", decimal_comma=True, float_precision=1)
    for batch in (
        decode(("prices/A", rows), price_where=where),
        read(prices=saved(german), price_where=where),
    ):
        assert ([row[2] for row in prices(batch)], batch.filtered) == (kept, 4 - len(kept))
    assert [row[2] for each in rows for row in prices(decode(("prices/A", each), price_where=where))] == kept


def test_marks_for_no_data_are_named_and_cured():
    [source] = case("no-data-marks")
    [warning] = read(source).warnings
    assert "2 prices of 0 or -1" in warning
    assert "2024-03-13 14:10:00" in warning
    [(_, mae)] = figures(source, **cures(warning)[0])
    assert mae == pytest.approx(0.1, abs=0.002)


def test_real_power_prices_are_not_odd():
    assert read(prices=shared_data("aemo-month-prices.parquet")).warnings == []
    assert read(shared_data("epf-germany.csv")).warnings == []


def test_a_start_against_an_end():
    inputs = case("start-against-end")
    assert figures(*inputs, **cures(stop(*inputs))[0]) == [(1, 2)]
    named = {"price_fields": "time=interval end", "forecast_fields": "target=interval start"}
    assert "--target-shift 15m" in read(None, *inputs, **named).warnings[0]


def test_an_end_against_a_start():
    inputs = (
        saved("deliveryStart,price\n2024-03-13T12:00Z,40\n2024-03-13T13:00Z,52", "p.csv"),
        saved("period_end,value\n2024-03-13T13:00Z,41"),
    )
    assert figures(*inputs, **cures(stop(*inputs))[0]) == [(1, 1)]


@pytest.mark.parametrize(("late", "said"), [(300, "5m after"), (-1, "1s before")])
@pytest.mark.parametrize("dated", [True, False])
def test_a_steady_offset_is_named_with_its_shift(late, said, dated):
    hours = pl.int_range(10, eager=True)
    theirs = pl.DataFrame({"time": EPOCH + 3600 * hours, "price": 10 + 10 * hours})
    ours = theirs.select(issued=pl.col("time") + late - 7200, value=pl.col("price") + 1)
    ours = ours.with_columns(**{"target": pl.col("issued") + 7200} if dated else {"horizon": pl.lit("2h")})
    [warning] = read(None, theirs, ours).warnings
    assert said in warning
    assert figures(theirs, ours, **cures(warning)[0]) == [(10, 1)]


def test_what_is_no_steady_offset():
    hours = np.arange(50) * HOUR
    assert steady_offset(hours, hours + 30 * MINUTE, MINUTE) == Offset(30 * MINUTE, 30 * MINUTE)
    for targets in (hours, hours + SECOND, hours // 4, hours + hours // 100, hours[:0], hours + 99 * HOUR):
        assert steady_offset(hours, targets, MINUTE) is None
    assert steady_offset(hours, hours + 30 * MINUTE, HOUR) is None


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ([7, [["5.1", "1", f"{EPOCH}.5"]], "trade", "X/EUR"], "symbol=[3],time=[1][][2],price=[1][][0]"),
        (["X/EUR", EPOCH + 0.5, 5.1, float("nan")], "symbol=[0],time=[1],price=[2]"),
        ([["X/EUR", EPOCH + 0.5, 5.1]], "symbol=[][0],time=[][1],price=[][2]"),
    ],
)
def test_indexes_at_the_top(body, fields):
    expected = [("X/EUR", T + SECOND // 2, 5.1)]
    batch = decode(("prices", body), ("prices", "[1,"), price_fields=fields)
    assert (prices(batch), refused(batch)) == (expected, {"bad_json": 1})
    for copies in (1, 2):
        assert (
            prices(read(prices=saved((json.dumps(body) + "\n") * copies), price_fields=fields))
            == expected * copies
        )


def test_a_file_of_arrays_advises_indexes():
    with pytest.raises(UserError, match=re.escape("time=[][0]")):
        read(prices=saved(f"[[{EPOCH}, 5]]"))
    assert prices(read(prices="in.csv", price_fields="time=[][0],price=[][1]")) == [("default", T, 5)]


def test_a_stop_in_nested_json_lists_paths_that_work():
    source = saved(json.dumps({"unit": "EUR", "data": [{"t": "2024-03-13 00:00", "v": {"DE.LU": 50}}]}))
    said = stop(source, case("second-run")[1])
    _, time, price = re.findall('"(.*?)"', said.partition("its paths are")[2])
    assert "time=PATH" in said
    assert price_of(source, f"time={time},price={price}") == 50


def price_of(source, fields):
    return read(prices=source, price_fields=fields).prices["price"].item()


def test_a_zero_byte_at_the_end_and_a_stray_slash():
    price, forecast = {"time": EPOCH, "price": 1}, {"issued": EPOCH, "horizon": "1m", "value": 1}
    batch = decode(
        ("prices/X/", json.dumps(price) + "\0"), ("forecasts/X/m/", forecast), ("forecasts/X//m", forecast)
    )
    assert (prices(batch), batch.refusals) == ([("X", T, 1)], [])
    assert [row[:2] for row in forecasts(batch)] == [("X", "m")] * 2


@pytest.mark.parametrize(
    "settings",
    [
        {"price_where": "kind=a|b,flag!=1,size>5,price>0", "forecast_where": "run<3"},
        {"price_fields": "time=[0],bid=[1],ask=[2]"},
    ],
)
def test_the_samples_on_the_empty_page_are_accepted(settings):
    commands = map(shlex.split, sample_commands(from_keywords("run", **settings), "mqtt://host", EPOCH))
    batch = decode(*((url.removeprefix("mqtt://host/"), body) for _, _, url, _, body in commands), **settings)
    assert ([row[2] for row in prices(batch)], len(batch.forecasts)) == ([100, 100.5], 1)
