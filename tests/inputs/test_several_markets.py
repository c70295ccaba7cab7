"""Each record is read once, under the settings of its own market."""

import json
import shutil

import polars as pl
import pytest

from streameval.commands.replay import Recording
from streameval.inputs.files.reader import read_inputs
from streameval.inputs.messages import Decoder
from streameval.model.errors import UserError
from streameval.model.topics import Template
from streameval.settings import from_command_line, from_keywords
from streameval.store.routes import Routes
from tests.inputs.reading import (
    ARRIVAL,
    HOUR,
    at,
    decode,
    forecasts,
    message,
    prices,
    read,
    refused,
    run,
    saved,
)
from tests.inputs.test_recipes import commands
from tests.needs import ROOT, shared_data

NOON = at("2024-03-12T12:00")
WALL = "2024-03-12 12:00"
AEMO = {
    "symbols": ["NSW1", "SA1"],
    "timezone": "Australia/Brisbane",
    "price_fields": "symbol=REGIONID,time=SETTLEMENTDATE,price=RRP",
    "forecast_fields": "symbol=REGIONID,issued=LASTCHANGED,target=DATETIME,value=RRP",
}
MARKETS = {
    "aemo": AEMO,
    "germany": {"symbols": "DE-*", "timezone": "Europe/Berlin"},
    "finland": {"symbols": "FI", "timezone": "Europe/Helsinki", "price_where": "price>0"},
    "us": {"price_topic": "us/{symbol}", "forecast_topic": "usf/{symbol}", "timezone": "America/New_York"},
}
SHARED = {"markets": MARKETS, "timezone": "UTC"}
MIXED = [
    {"symbol": "DE-LU", "time": WALL, "price": 1},
    {"REGIONID": "SA1", "SETTLEMENTDATE": WALL, "RRP": 2},
    {"symbol": "X", "time": WALL, "price": 3},
    {"symbol": "FI", "time": WALL, "price": 4},
    {"symbol": "FI", "time": WALL, "price": 0},
    {"symbol": "DE-AT", "time": WALL, "price": "x"},
]
READ = [("DE-LU", NOON - HOUR, 1), ("FI", NOON - 2 * HOUR, 4), ("SA1", NOON - 10 * HOUR, 2), ("X", NOON, 3)]


def test_one_array_or_file_mixes_markets():
    for batch in (decode(("prices/all", MIXED), **SHARED), read(prices=saved(json.dumps(MIXED)), **SHARED)):
        assert (sorted(prices(batch)), refused(batch), batch.filtered) == (READ, {"bad_number": 1}, 1)
        assert "market" not in batch.prices.columns


def test_messages_keep_their_order_and_own_topics_name_their_market():
    tick = {"time": WALL, "price": 9}
    batch = decode(
        *(("prices", each) for each in MIXED[:3]), ("us/IBM", tick), ("prices/DE-LU", tick), **SHARED
    )
    assert batch.prices.select("symbol", "time", "market").rows() == [
        ("DE-LU", NOON - HOUR, None),
        ("SA1", NOON - 10 * HOUR, None),
        ("X", NOON, None),
        ("IBM", NOON + 4 * HOUR, "us"),
        ("DE-LU", NOON - HOUR, None),
    ]


def test_forecasts_of_different_nesting_in_one_array():
    path = {"symbol": "DE-LU", "issued": WALL, "step": "1h", "values": [1, 2]}
    row = {"REGIONID": "SA1", "LASTCHANGED": WALL, "DATETIME": "2024-03-12 13:00", "RRP": 3}
    batch = decode(
        ("forecasts/all/m", [path, row, 7, path | {"symbol": "X"}]), ("forecasts/all/m", "?"), **SHARED
    )
    assert sorted((symbol, (target - NOON) // HOUR) for symbol, _, _, target, _ in forecasts(batch)) == [
        ("DE-LU", 0),
        ("DE-LU", 1),
        ("SA1", -9),
        ("X", 1),
        ("X", 2),
    ]
    assert refused(batch) == {"bad_json": 2}


def test_an_array_that_one_market_reads_by_index_is_no_fault_of_the_others():
    markets = {"kraken": {"symbols": "X/*", "price_fields": "symbol=[0],time=[1],price=[2]"}}
    batch = decode(("prices", ["X/EUR", NOON, 1]), ("prices/A", {"time": NOON, "price": 2}), markets=markets)
    assert (prices(batch), batch.refusals) == ([("X/EUR", NOON, 1), ("A", NOON, 2)], [])


def test_markets_that_differ_only_in_zone_count_their_own_days():
    markets = {
        "us": {"symbols": "A", "timezone": "America/New_York"},
        "eu": {"symbols": "B", "timezone": "CET"},
    }
    body = [{"symbol": symbol, "issued": "2024-03-09T18:00Z", "value": 1} for symbol in "AB"]
    for horizon, hours in [("1d", [23, 24]), ("1h", [1, 1])]:
        batch = decode(("forecasts/x/m", [each | {"horizon": horizon} for each in body]), markets=markets)
        assert [(row[3] - row[2]) / HOUR for row in sorted(forecasts(batch))] == hours


def test_a_markets_symbol_in_other_fields_is_refused_once():
    record = {"symbol": "SA1", "time": WALL, "price": 1}
    batch = decode(("prices", record), **SHARED)
    assert (prices(batch), refused(batch)) == ([], {"missing_field": 1})
    assert '"aemo"' in batch.refusals[0].cause
    with pytest.raises(UserError, match=r'\(aemo\): it has no column "REGIONID"'):
        read(prices=pl.DataFrame([record]), **SHARED)


def test_arrival_is_one_markets_affair():
    markets = {"meter": {"price_topic": "meter/{symbol}", "price_fields": "time=@arrival"}}
    tick = {"time": NOON, "price": 2}
    batch = decode(("meter/A", "1.5"), ("meter/A", "9", True), ("prices/B", tick, True), markets=markets)
    assert (prices(batch), refused(batch)) == ([("A", ARRIVAL, 1.5), ("B", NOON, 2)], {"retained": 1})
    assert dict(from_keywords("run", markets=markets).subscriptions()) == {
        "meter/#": 0,
        "prices/#": 1,
        "forecasts/#": 1,
    }


def test_a_clash_is_reported_in_a_markets_own_fields():
    rows = [
        {"REGIONID": "SA1", "SETTLEMENTDATE": f"2024-03-12 1{hour}:00", "RRP": 5 + run, "INTERVENTION": run}
        for hour in range(4)
        for run in (0, 1)
    ]
    [note] = decode(("prices", [*MIXED[:1], *rows]), **SHARED).notes
    assert "INTERVENTION=0" in note


def test_a_file_of_one_market_need_not_fit_the_others():
    report = "C,REPORT\nREGIONID,SETTLEMENTDATE,RRP,ROP\n"
    report += "SA1,2024/03/12 12:00:00,2,3\nSA1,2024/03/12 13:00:00,4,5\n,,,END\n"
    batch = read(prices=saved(report), **SHARED)
    assert (prices(batch), batch.refusals) == ([READ[2], ("SA1", NOON - 9 * HOUR, 4)], [])
    assert prices(read(prices=saved(f"symbol,time,price\nX,{WALL},3"), **SHARED)) == READ[3:]


def test_a_broken_line_is_counted_once():
    batch = read(prices=saved(f"symbol,time,price\nX,{WALL},3\nX,{WALL},1,5\nDE-LU,{WALL},1"), **SHARED)
    assert (sorted(prices(batch)), refused(batch)) == ([READ[0], READ[3]], {"bad_row": 1})


def test_a_file_with_no_symbols_follows_the_other_or_the_flag():
    ours = saved(f"time,value\n{WALL},1", "f.csv")
    batch = read(prices=saved(f"symbol,time,price\nDE-LU,{WALL},1"), forecasts=ours, **SHARED)
    assert forecasts(batch) == [("DE-LU", "default", None, NOON - HOUR, 1)]
    assert read(forecasts=ours, market="us", **SHARED).forecasts.select("target", "market").rows() == [
        (NOON + 4 * HOUR, "us")
    ]
    assert forecasts(read(forecasts=ours, **SHARED))[0][3] == NOON
    with pytest.raises(UserError, match="names no symbol"):
        read(prices=saved(json.dumps(MIXED)), forecasts=ours, **SHARED)


@pytest.mark.parametrize(
    ("one", "other", "rivals"),
    [
        ("a/{symbol}", "a/#", True),
        ("a/{symbol}", "a/{symbol}/{model}", True),
        ("a/{symbol}/x", "a/x/{symbol}", True),
        ("+/b/{symbol}", "a/+/{symbol}", True),
        ("p/DE-{symbol}", "p/{symbol}-ID", True),
        ("p/DE-{symbol}", "p/FR-{symbol}", False),
        ("a/{symbol}", "b/{symbol}", False),
        ("a/{symbol}", "a/de/{symbol}", False),
        ("a/+/b", "a/+/+/b", False),
    ],
)
def test_templates_that_no_topic_could_choose_between(one, other, rivals):
    assert Template(one).rivals(Template(other)) == Template(other).rivals(Template(one)) == rivals


def test_the_closer_template_wins_even_if_the_topic_stops_short():
    settings = from_keywords("run", markets={"de": {"price_topic": "prices/de/{symbol}"}})
    tick = {"symbol": "A.B", "time": NOON, "price": 1}
    batch = Decoder(settings).decode(
        [message(topic, tick) for topic in ("prices/fr", "prices/de", "prices/de/A_B")]
    )
    assert batch.prices["market"].to_list() == [None, "de", "de"]
    routes = Routes(settings, None)
    routes.note(batch.prices, batch.forecasts)
    assert routes.export(pl.Series(["A.B"])).rows() == [("A.B", "price", "A_B")]


def replayed(source, **keywords):
    settings = from_keywords("replay", **keywords)
    recording = Recording(settings, read_inputs(settings, prices=source))
    return [(topic, payload) for topic, payload, _ in recording.messages(0, len(recording))]


def test_a_replay_reaches_the_same_markets():
    source = saved(f"symbol,time,price\nIBM,{WALL},1")
    batch = decode(*replayed(source, market="us", **SHARED), **SHARED)
    assert batch.prices.select("topic", "time", "market").rows() == [("us/IBM", NOON + 4 * HOUR, "us")]
    with pytest.raises(UserError, match="for the market default, not germany"):
        replayed(source, market="germany", **SHARED)
    markets = {"germany": {"symbols": "DE-*", "price_topic": "de/{symbol}"}}
    source = saved(f"symbol,time,price\nIBM,{WALL},1\nDE-LU,{WALL},1")
    assert sorted(topic for topic, _ in replayed(source, markets=markets)) == ["de/DE-LU", "prices/IBM"]


EXAMPLE = ROOT / "deploy/examples/markets.toml"


def test_the_example_takes_each_markets_messages():
    day_ahead = {"issued": "2024-03-11 11:00", "target": "2024-03-12 00:00", "step": "1h", "values": [1, 2]}
    messages = [
        ("aemo/dispatch", MIXED[1]),
        ("us/prices/IBM", {"time": WALL, "bid": 1, "ask": 2}),
        ("prices/DE-ID-20240312T1415", {"time": WALL, "price": 3}),
        ("forecasts/DE-LU/m", day_ahead),
    ]
    batch = Decoder(from_command_line("run", {}, EXAMPLE)).decode([message(*each) for each in messages])
    assert [(time - NOON) // HOUR for _, time, _ in prices(batch)] == [-10, 4, -1]
    assert ([(row[3] - NOON) // HOUR for row in forecasts(batch)], batch.refusals) == ([-13, -12], [])


@pytest.mark.parametrize(
    ("heading", "data", "symbol"), [("AEMO", "aemo", "NSW1"), ("US equities", "ibm", "IBM")]
)
def test_the_recipes_for_the_example(heading, data, symbol, tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    for kind in ("prices", "forecasts"):
        shutil.copy(shared_data(f"{data}-{kind}.csv"), tmp_path / f"{kind}.csv")
    [command] = commands("recipes.md", heading)
    done = run([*command, "--format", "json"], tmp_path)
    assert any(row["symbol"] == symbol and row["pairs"] for row in json.loads(done.stdout))
    assert "refused" not in done.stderr
