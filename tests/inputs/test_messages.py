"""Messages, from topic and payload to records."""

import re

import pytest

from streameval.inputs.cells.faults import Fault
from streameval.inputs.messages import Decoder
from streameval.model.errors import UserError
from streameval.model.mqtt_message import Message
from streameval.model.topics import Template
from streameval.settings import from_keywords
from tests.feeding import engine, rows
from tests.inputs.reading import (
    ARRIVAL,
    MINUTE,
    SECOND,
    at,
    blocks,
    decode,
    forecasts,
    prices,
    refused,
    section,
)
from tests.needs import ROOT

EPOCH = 1_799_073_000
T = EPOCH * SECOND
PRICE = {"time": EPOCH, "price": 1}
FORECAST = {"issued": EPOCH, "horizon": "1m", "value": 1}


def test_the_examples_in_the_docs():
    batch = decode(*(line.split(maxsplit=1) for line in blocks("messages.md", "Messages")[0].splitlines()))
    assert prices(batch) == [("AAPL", T, 101.25)]
    assert forecasts(batch) == [
        ("AAPL", "arima", T, T + minutes * MINUTE, value)
        for minutes, value in [(5, 101.4), (10, 101.5), (1, 101.3), (2, 101.3), (3, 101.4)]
    ]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"target": EPOCH + 300, "step": "1m", "values": [1, "2"]}, [(5, 1), (6, 2)]),
        ({"horizon": "5m", "step": "1m", "values": [1, 2]}, [(5, 1), (6, 2)]),
        ({"target": EPOCH + 60, "horizon": "5m", "value": 0}, [(1, 0)]),
        ({"horizon": "1h30m", "value": -1, "other": {"value": 9}}, [(90, -1)]),
        ({"horizon": "PT5M", "value": 1}, [(5, 1)]),
        ({"horizon": "0:05:00", "value": 1}, [(5, 1)]),
        ({"horizon": "1 days 00:00:00", "value": 1}, [(1440, 1)]),
    ],
)
def test_ways_to_give_a_target(body, expected):
    batch = decode(("forecasts/A/m", {"issued": EPOCH} | body))
    assert forecasts(batch) == [("A", "m", T, T + lead * MINUTE, value) for lead, value in expected]
    assert not batch.refusals


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("2025-10-26T02:15+02:00", "2025-10-26T00:15"),
        ("2025-10-26T02:15+01:00", "2025-10-26T01:15"),
        ("2025-10-26T09:15:00+0800", "2025-10-26T01:15"),
        ("2025-10-25T20:45:00-03:30", "2025-10-26T00:15"),
        ("2025-10-26t00:15:00z", "2025-10-26T00:15"),
        ("20251026T001500Z", "2025-10-26T00:15"),
        ("2025-10-26T00:15:00.123456789Z", "2025-10-26T00:15:00.123456"),
        ("2025-10-26T00:15:00.5Z", "2025-10-26T00:15:00.5"),
        ("2025-10-25T24:00:00Z", "2025-10-26T00:00"),
        ("2025-07-01 12:00", "2025-07-01T10:00"),
        ("04/01/2027 14:30", "2027-01-04T13:30"),
        (1761437700, "2025-10-26T00:15"),
        (1761437700.000001, "2025-10-26T00:15:00.000001"),
        (1761437700000, "2025-10-26T00:15"),
        ("1761437700000", "2025-10-26T00:15"),
        (1761437700000001, "2025-10-26T00:15:00.000001"),
        (1761437700000001999, "2025-10-26T00:15:00.000001"),
    ],
)
def test_times(written, expected):
    batch = decode(("prices/A", {"time": written, "price": 1}), timezone="Europe/Berlin", date_order="dmy")
    assert prices(batch) == [("A", at(expected), 1)]


@pytest.mark.parametrize(
    ("change", "reason", "said"),
    [
        ({"price": "n/a"}, "bad_number", 'price "n/a"'),
        ({"price": True}, "bad_number", "price true"),
        ({"price": "NaN"}, "bad_number", "finite"),
        ({"price": float("nan")}, "bad_number", "finite"),
        ({"price": float("-inf")}, "bad_number", "finite"),
        ({"price": "1,5"}, "bad_number", '"1,5"'),
        ({"price": [1]}, "bad_number", "[1]"),
        ({"price": None}, "missing_field", "--price-fields price="),
        ({"price": -1e15}, "value_too_large", "--max-value"),
        ({"time": None}, "missing_field", "time=@arrival"),
        ({"time": "soon"}, "bad_time", '"soon"'),
        ({"time": "2025-02-30T00:00:00Z"}, "bad_time", "2025-02-30"),
        ({"time": "9999-01-01T00:00:00Z"}, "bad_time", "2200"),
        ({"time": "2025-10-26 02:15"}, "no_timezone", "--timezone"),
        ({"time": "01/02/2025 02:15Z"}, "ambiguous_time", "--date-order"),
        ({"symbol": "x" * 201}, "name_too_long", "--max-name-length"),
        ({"symbol": "a\nb"}, "bad_name", r'"a\nb"'),
        ({"symbol": {"a": 1}}, "bad_name", "symbol"),
    ],
)
def test_a_bad_price_is_refused_alone(change, reason, said):
    batch = decode(("prices/A", [PRICE, PRICE | change, PRICE | {"price": 2}]), ("prices/B", PRICE))
    assert prices(batch) == [("A", T, 1), ("A", T, 2), ("B", T, 1)]
    assert refused(batch) == {reason: 1}
    assert batch.refusals[0].where == "prices/A"
    assert said in batch.refusals[0].detail


@pytest.mark.parametrize(
    ("change", "reason", "said"),
    [
        ({"issued": None}, "missing_field", "issued=@arrival"),
        ({"horizon": None}, "missing_field", "send a horizon"),
        ({"value": None, "values": []}, "missing_field", "value"),
        ({"value": None, "values": [1]}, "missing_field", "step"),
        ({"horizon": 5}, "bad_duration", "unit"),
        ({"horizon": "-5m"}, "bad_duration", "above zero"),
        ({"target": EPOCH}, "target_not_after_issue", "--target-shift"),
        ({"horizon": "401d"}, "lead_too_long", "--max-lead"),
    ],
)
def test_a_bad_forecast_is_refused_alone(change, reason, said):
    batch = decode(("forecasts/A/m", [FORECAST | change, FORECAST]))
    assert forecasts(batch) == [("A", "m", T, T + MINUTE, 1)]
    assert refused(batch) == {reason: 1}
    assert said in batch.refusals[0].detail


def test_a_bad_value_leaves_the_rest_of_its_path_in_place():
    batch = decode(("forecasts/A/m", {"issued": EPOCH, "step": "1m", "values": [1, None, "x", 4]}))
    assert [row[3:] for row in forecasts(batch)] == [(T + MINUTE, 1), (T + 4 * MINUTE, 4)]
    assert refused(batch) == {"missing_field": 1, "bad_number": 1}


@pytest.mark.parametrize(
    ("topic", "payload", "expected"),
    [
        ("prices/A", b"\xff\xfe", {"bad_json": 1}),
        ("prices/A", '{"time": 1, "pri', {"bad_json": 1}),
        ("prices/A", "[1, null]", {"bad_json": 2}),
        ("prices/A", "[" * 5000, {"bad_json": 1}),
        ("prices/A", '{"time": 1, "price": 1e999}', {"bad_number": 1}),
        ("prices/A", "101.25", {"missing_field": 1}),
        ("prices/A", " " * 9000, {"message_too_large": 1}),
        ("prices/A", [0] * 101, {"message_too_large": 1}),
        ("prices/A", b"", {}),
        ("prices/A", [], {}),
        ("prices", PRICE, {"missing_field": 1}),
        ("weather/A", PRICE, {"unknown_topic": 1}),
    ],
    ids=range(12),
)
def test_a_bad_message_spoils_no_other(topic, payload, expected):
    batch = decode((topic, payload), ("prices/B", PRICE), max_message_size="8KiB", max_message_values=100)
    assert (prices(batch), refused(batch)) == ([("B", T, 1)], expected)


def test_a_payload_that_was_too_large_to_keep():
    batch = Decoder(from_keywords("run")).decode([Message("prices/A", b"", ARRIVAL, False, 5_000_000)])
    assert "5,000,000 bytes" in str(*batch.refusals)


def test_a_flood_of_faults_is_counted_in_full_and_told_briefly():
    batch = decode(*[("prices/A", "?"), ("prices/A", PRICE | {"price": "?"})] * 300)
    assert (refused(batch), len(batch.refusals)) == ({"bad_json": 300, "bad_number": 300}, 20)


@pytest.mark.parametrize(("time", "said"), [("2025-10-26 02:15", "twice"), ("2025-03-30 02:15", "not exist")])
def test_an_hour_of_a_clock_change_is_refused(time, said):
    batch = decode(("prices/A", [{"time": time, "price": 1}] * 2), timezone="Europe/Berlin")
    assert (prices(batch), refused(batch)) == ([], {"ambiguous_time": 2})
    assert said in batch.refusals[0].cause


def test_names_in_a_payload_win_over_the_topic():
    odd = 'DE-LU "Q1"\\'
    batch = decode(
        ("prices/EUR/USD", [PRICE, PRICE | {"symbol": odd}, PRICE | {"symbol": 7203}]),
        ("prices", PRICE | {"symbol": "Zürich"}),
        ("forecasts/EUR/USD/m", [FORECAST, FORECAST | {"model": "n"}]),
        ("forecasts/A", FORECAST | {"model": "o"}),
    )
    assert [row[0] for row in prices(batch)] == ["EUR/USD", odd, "7203", "Zürich"]
    assert [row[:2] for row in forecasts(batch)] == [("EUR/USD", "m"), ("EUR/USD", "n"), ("A", "o")]


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("data.px", {"data": {"px": "-4.5"}}, [-4.5]),
        ("data.px", {"data": {"px": "081.50"}, "price": 3}, [81.5]),
        ("book[1][0]", {"book": [[1], [2, 3]]}, [2]),
        (r"a\.b", {"a.b": 5, "a": {"b": 6}}, [5]),
        ("a[].b[].p", {"a": [{"b": [{"p": 1}, {"p": 2}]}, {"b": [{"p": 3}]}]}, [1, 2, 3]),
        ("data.px", {"data": 7}, []),
        ("a[].p", {"a": []}, []),
    ],
)
def test_paths(path, body, expected):
    batch = decode(("prices/A", {"time": EPOCH} | body), price_fields=f"price={path}")
    assert prices(batch) == [("A", T, price) for price in expected]
    assert refused(batch) == ({} if expected else {"missing_field": 1})


def test_elements_keep_the_fields_around_them_and_meet_conditions():
    points = [{"end": EPOCH + 60, "v": 1, "ok": True}, {"end": EPOCH + 120, "v": 2, "ok": False}]
    body = {"at": EPOCH, "areas": [{"id": name, "points": points} for name in "ABC"]}
    batch = decode(
        ("forecasts/x/m", body),
        forecast_fields="issued=at,symbol=areas[].id,target=areas[].points[].end,value=areas[].points[].v",
        forecast_where="areas[].id=A|C,areas[].points[].ok=true",
    )
    assert forecasts(batch) == [(name, "m", T, T + MINUTE, 1) for name in "AC"]
    assert (batch.filtered, batch.refusals) == (4, [])


def test_a_condition_takes_a_number_however_it_is_written():
    runs = [0, "0", 0.0, 1, 10, None, False]
    body = [PRICE | {"price": number, "run": run} for number, run in enumerate(runs)]
    assert [row[2] for row in prices(decode(("prices/A", body), price_where="run=0"))] == [0, 1, 2]


def test_arrival_stamps_a_feed_with_no_times():
    settings = {"price_fields": "time=@arrival", "forecast_fields": "issued=@arrival"}
    batch = decode(
        ("prices/A", "101.25"),
        ("prices/B", PRICE),
        ("prices/C", "99", True),
        ("forecasts/A/m", {"horizon": "1m", "value": 2}),
        **settings,
    )
    assert prices(batch) == [("A", ARRIVAL, 101.25), ("B", ARRIVAL, 1)]
    assert forecasts(batch) == [("A", "m", ARRIVAL, ARRIVAL + MINUTE, 2)]
    assert refused(batch) == {"retained": 1}


def test_shifts():
    batch = decode(
        ("prices/A", PRICE),
        ("forecasts/A/m", [FORECAST | {"target": EPOCH}, FORECAST]),
        price_shift="1m",
        issued_shift="-2m",
        target_shift="3m",
    )
    assert prices(batch) == [("A", T + MINUTE, 1)]
    assert [row[2:4] for row in forecasts(batch)] == [(T - 2 * MINUTE, T + n * MINUTE) for n in (3, -1)]


def test_the_last_value_wins_unless_it_is_retained():
    batch = decode(
        *(("forecasts/A/m", FORECAST | {"value": value}, value == 90) for value in (50, 12, 90)),
        *(("prices/A", {"time": EPOCH + 60, "price": price}, price == 70) for price in (30, 10, 70, 70)),
    )
    scorer = engine(windows="20")
    scorer.ingest(batch.prices, batch.forecasts, ARRIVAL)
    assert [(row["pairs"], row["mae"]) for row in rows(scorer)] == [(1, 2), (1, 2)]


def test_the_topics_in_the_docs():
    table = [line for line in section("messages.md", "Topics").splitlines() if line.startswith("| `")]
    assert len(table) == 5
    for line in table:
        template, *filters, topic, symbol = re.findall("`(.*?)`", line)
        assert ["/".join(levels) for levels in Template(template).filters()] == filters
        assert prices(decode((topic, PRICE), price_topic=template)) == [(symbol, T, 1)]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"prices/#": 1, "forecasts/#": 1}),
        ({"price_fields": "time=@arrival"}, {"prices/#": 0, "forecasts/#": 1}),
        ({"price_topic": "a/{symbol}", "forecast_topic": "a/f/{symbol}/{model}"}, {"a/#": 1}),
        ({"price_topic": "a", "forecast_topic": "a", "forecast_fields": "issued=@arrival"}, {"a": 0}),
        ({"price_topic": "a/+/c", "forecast_topic": "a/b/+"}, {"a/+/+": 1}),
    ],
)
def test_subscriptions_never_overlap(settings, expected):
    assert dict(from_keywords("run", **settings).subscriptions()) == expected


def test_a_topic_that_fits_both_templates_goes_to_the_closer():
    batch = decode(
        ("a/f/X/m", FORECAST), ("a/X", PRICE), price_topic="a/{symbol}", forecast_topic="a/f/{symbol}/{model}"
    )
    assert (prices(batch), forecasts(batch)) == ([("X", T, 1)], [("X", "m", T, T + MINUTE, 1)])
    assert not batch.refusals


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"price_topic": "p/{ticker}"}, "only {symbol} and {model}"),
        ({"price_topic": "p/{model}"}, "a price has no model"),
        ({"price_topic": "p/#/x"}, "last level"),
        ({"price_topic": "$share/g/{symbol}"}, "shared subscription"),
        ({"price_fields": "px=price"}, "ours goes before"),
        ({"price_fields": "price=@arrival"}, "only time=@arrival"),
        ({"price_fields": "time=a[].t,price=b[].p"}, "different arrays"),
        ({"price_fields": "time=a[].t", "price_where": "b[].x=1"}, "different arrays"),
        ({"price_where": "x"}, "field=value"),
        ({"timezone": "Berlin"}, "Europe/Berlin"),
    ],
)
def test_a_setting_that_cannot_work_stops_the_start(settings, said):
    with pytest.raises(UserError, match=re.escape(said)):
        from_keywords("run", **settings)


def test_the_docs_list_every_reason():
    reasons = {fault.reason for fault in Fault}
    for path in (ROOT / "streameval").rglob("*.py"):
        named = r'(?:Refusal\(\s*[\w."]+,\s*|reason, remedy = |(?="too_|"out_of))"([a-z_]+)",'
        reasons |= set(re.findall(named, path.read_text()))
    assert set(re.findall(r"^\| `(\w+)`", section("messages.md", "Refusals"), re.M)) == reasons
