"""Markets that differ, on one daemon."""

import json
import random
import subprocess
import sys
import time

import pytest

import streameval
from streameval.batch.scoring import evaluate
from streameval.daemon import problems
from streameval.model.durations import DAY, HOUR, MINUTE, SECOND
from streameval.model.errors import UserError
from streameval.model.mqtt_message import Message
from streameval.settings import from_keywords
from streameval.store.inbox import Retract
from tests import feeding, reference
from tests.compare import assert_same_scores
from tests.daemon.stepper import Stepper, message
from tests.daemon.test_history import START, bars, played
from tests.needs import ROOT, shared_data
from tests.promise import split
from tests.servers import Daemon

CASES = ROOT / "tests" / "inputs" / "cases"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def case(name, **settings):
    files = [CASES / name / file for file in ("in.csv", "p.csv", "f.csv") if (CASES / name / file).exists()]
    return streameval.score(*files, **settings).filter(horizon="latest")


def test_a_period_that_is_stamped_at_its_start():
    assert case("period-start", average="1h")["mae"].item() == 67.5
    assert case("period-start", average="1h", stamp="start")["mae"].item() == 0


def test_a_product_is_settled_after_its_last_trade():
    assert case("expiring", expiring=True).select("pairs", "mae").rows() == [(1, 2), (1, 2)]


def test_yesterday_is_the_same_time_on_the_clock():
    scores = case("yesterday-at-clock-change", timezone="Europe/Berlin", benchmark="1d", windows="today")
    assert scores["relative_mae"].item() == 0.5


CONFIG = """
windows = [20, "1h", "1d"]

[markets.aemo]
symbols = ["NSW1", "SA1"]
average = "30m"
benchmark = "1d"
windows = [48, "30d"]

[markets.germany]
price_topic = "de/prices/{symbol}"
forecast_topic = "de/forecasts/{symbol}/{model}"
timezone = "Europe/Berlin"
benchmark = "7d"
windows = [96, "7d"]
"""


@pytest.mark.slow
def test_one_daemon_over_a_restart_equals_three_runs_of_score(tmp_path, mosquitto):
    (config := tmp_path / "markets.toml").write_text(CONFIG)
    aemo = [
        *("--prices", shared_data("aemo-prices.csv"), "--forecasts", shared_data("aemo-forecasts.csv")),
        *(
            "--price-fields",
            "time=SETTLEMENTDATE,symbol=REGIONID,price=RRP",
            "--timezone",
            "Australia/Brisbane",
        ),
        *("--forecast-fields", "issued=LASTCHANGED,target=DATETIME,symbol=REGIONID,value=RRP"),
    ]
    german = [shared_data("epf-germany.csv"), "--lead", "1d", "--timezone", "Europe/Berlin"]
    ibm = ["--prices", shared_data("ibm-prices.csv"), "--forecasts", shared_data("ibm-forecasts.csv")]

    def run(*arguments):
        command = [sys.executable, "-m", "streameval", *arguments]
        return subprocess.run(command, capture_output=True, check=True).stdout

    def alone(market, *arguments):
        return [row | {"market": market} for row in json.loads(run("score", "--format", "json", *arguments))]

    expected = [
        *alone("aemo", *aemo, "--average", "30m", "--benchmark", "1d", "--windows", "48,30d"),
        *alone("germany", *german, "--benchmark", "7d", "--windows", "96,7d"),
        *alone("default", *ibm, "--windows", "20,1h,1d"),
    ]
    with Daemon(tmp_path, "--broker", mosquitto.url, "--config", config) as daemon:
        for files, end in (
            (aemo, daemon.stop),
            ([*german, "--market", "germany"], daemon.kill),
            (ibm, daemon.stop),
        ):
            run("replay", "--broker", mosquitto.url, "--speed", "max", "--config", config, *files)
            end(), daemon.start()
        daemon.until(lambda: daemon.settled() and _same(daemon.scores(), expected), "the figures of score")
        scrape = daemon.scrape()
        assert [scrape.value("market_symbols", market=name) for name in ("aemo", "germany", "default")] == [
            2,
            1,
            1,
        ]
        assert json.loads(daemon.get("/api/page/symbol?symbol=SA1&window=48"))["models"]
    assert_same_scores(
        json.loads(run("score", "--format", "json", "--state", daemon.state, "--config", config)), expected
    )


def _same(got, expected):
    try:
        assert_same_scores(got, expected)
    except AssertionError:
        return False
    return True


def alone(records, symbol, **settings):
    own = [record for record in records if record[0] == symbol]
    return (
        streameval.score(*feeding.frames(*split(own)), **{"windows": "20,1h,1d"} | settings)
        .drop("market")
        .to_dicts()
    )


def test_a_symbol_that_moves_to_another_market_keeps_its_past(tmp_path):
    with Stepper(tmp_path) as daemon:
        sent = played(daemon, bars(0, 400, "A") + bars(0, 400, "B"))
        daemon.restart(markets={"slow": {"symbols": ["A*"], "average": "5m", "windows": [300]}})
        assert_same_scores(daemon.rows(), alone(sent, "A", average="5m", windows="300") + alone(sent, "B"))
        daemon.save()
        daemon.restart(markets={})
        assert_same_scores(daemon.rows(), alone(sent, "A") + alone(sent, "B"))
        assert sum(daemon.scorer.desk.account().accepted.values()) == len(sent)


def test_a_symbol_joins_a_market_when_it_first_comes_on_that_markets_topic(tmp_path):
    with Stepper(tmp_path, markets={"own": {"price_topic": "own/{symbol}", "average": "5m"}}) as daemon:
        prices, forecasts = split(sent := bars(0, 100))
        played(daemon, forecasts)
        daemon.writer.append(
            *(Message("own/X", each.payload, each.arrival, False) for each in map(message, prices))
        )
        for _ in range(2):
            assert_same_scores(daemon.rows(), alone(sent, "X", average="5m"))
            daemon.save(), daemon.restart()
    stored = evaluate(from_keywords("score"), {}, states=[tmp_path]).scores
    assert_same_scores(stored.to_dicts(), alone(sent, "X", average="5m", windows="all"))


def test_limits_span_the_markets():
    desk = feeding.desk(max_symbols=3, markets={"a": {"symbols": "A*"}})
    [refusal] = feeding.feed(
        desk, [(symbol, START, 1.0) for symbol in ("A1", "B1", "A2", "B2", "A3")], now=START
    )
    assert (refusal.count, desk.symbols()) == (2, ["A1", "A2", "B1"])


def products(first, end):
    """One for each quarter hour. It trades for the hour before it, and has a forecast of its last price."""
    chance, timed = random.Random(first), []
    for number in range(first, end):
        name, closes = f"Q{number:05}", START + number * 15 * MINUTE
        for left in range(60, 0, -10):
            timed.append((name, closes - left * MINUTE + chance.randrange(60) * SECOND, chance.gauss(50, 9)))
        timed.append((name, "m", closes - HOUR, closes - 5 * MINUTE, chance.gauss(50, 9)))
    return timed


EXPIRING = {"expiring": True, "max_price_age": "15m", "windows": "20,6h"}


def test_a_month_of_products_leaves_memory_level(tmp_path):
    with Stepper(tmp_path, **EXPIRING) as daemon:
        footprints = []
        for day in range(0, 30, 2):
            played(daemon, last := products(96 * day, 96 * (day + 2)))
            footprints.append(daemon.scorer.desk.footprint())
        assert max(footprints) < 1.1 * footprints[0]
        rows = [row for row in daemon.rows() if row["pairs"]]
        expected = reference.scores(*split(last), feeding.rules(**EXPIRING))
        assert_same_scores(rows, [row for row in expected if row["pairs"]])
        assert sum(row["pairs"] for row in rows if (row["horizon"], row["window"]) == ("1h", "20")) == 20
    assert (
        evaluate(from_keywords("score"), {}, states=[tmp_path]).scores.filter(horizon="1h").height
        == 30 * 96 - 1
    )


@pytest.mark.parametrize("change", ["a longer window", "a retraction"])
def test_products_that_had_left_return_when_a_window_reaches_them(tmp_path, change):
    with Stepper(tmp_path, **EXPIRING | {"windows": "20"}) as daemon:
        sent = played(daemon, products(0, 96))
        if change == "a longer window":
            daemon.restart(windows="50")
        else:
            for name in ("Q00090", "Q00091", "Q00092"):
                daemon.order(Retract(name, "m", START, START + 9 * DAY))
                sent = [record for record in sent if record[:2] != (name, "m")]
        expected = reference.scores(*split(sent), feeding.rules(**daemon.given))
        assert_same_scores(*([row for row in rows if row["pairs"]] for rows in (daemon.rows(), expected)))


def found_problems(daemon):
    daemon.settle()
    return problems.Problems().find(daemon.scorer, daemon.scorer.desk.results())


def test_a_market_with_no_symbol_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(problems, "_EMPTY_MARKET_SECONDS", -1)
    markets = {"found": {"symbols": "X"}, "misspelt": {"symbols": "Y"}}
    with Stepper(tmp_path, markets=markets) as daemon:
        assert found_problems(daemon) == {}
        daemon.send(bars(0, 10) + bars(0, 10, "y"))
        assert "the market misspelt;" in found_problems(daemon)["empty_market"]
    notes = evaluate(from_keywords("score"), {}, states=[tmp_path]).notes
    assert ("No symbol is in the market misspelt.", True) in [(note.text, note.warning) for note in notes]


def test_the_daemon_names_a_steady_offset_and_its_cure_works(tmp_path):
    prices = [("X", START + hour * HOUR, float(hour)) for hour in range(20)]
    forecasts = [("X", "m", at - HOUR, at + 15 * MINUTE, price + 1) for _, at, price in prices]
    with Stepper(tmp_path / "before") as daemon:
        played(daemon, prices + forecasts)
        assert "set --price-shift=15m;" in found_problems(daemon)["offset"]
    with Stepper(tmp_path / "after", price_shift="15m") as daemon:
        played(daemon, prices + forecasts)
        assert (found_problems(daemon), {row["mae"] for row in daemon.rows()}) == ({}, {1})


def test_the_daemon_reports_rows_that_replace_one_another(tmp_path):
    def second_runs(daemon):
        for minute in range(0, 60, 5):
            for run, price in ((0, 10), (1, 99)):
                body = {"time": START + minute * MINUTE, "price": price, "INTERVENTION": run}
                daemon.writer.append(Message("prices/X", json.dumps(body).encode(), START + DAY, False))
        daemon.send([("X", "m", START, START + 5 * MINUTE, 11.0)])
        return found_problems(daemon)

    with Stepper(tmp_path / "before") as daemon:
        assert "INTERVENTION" in second_runs(daemon)["clash"]
    with Stepper(tmp_path / "after", price_where="INTERVENTION=0") as daemon:
        assert (second_runs(daemon), {row["mae"] for row in daemon.rows()}) == ({}, {1})


def test_taking_back_a_trade_from_days_ahead_brings_the_products_back(tmp_path):
    with Stepper(tmp_path, **EXPIRING | {"windows": "5,1d"}) as daemon:
        sent = played(daemon, products(0, 130))
        played(daemon, [wild := ("Q00129", START + 9 * DAY, 1.0)])
        assert len(daemon.scorer.desk.symbols()) < 20
        daemon.order(Retract(wild[0], None, wild[1], wild[1] + 1))
        assert not daemon.scorer.can_rebuild
        expected = reference.scores(*split(sent), feeding.rules(**daemon.given))
        assert_same_scores(*([row for row in rows if row["pairs"]] for rows in (daemon.rows(), expected)))


def test_in_score_a_flag_beats_a_markets_own_value_and_the_history_follows_a_renamed_market(tmp_path):
    own = {"price_topic": "own/{symbol}", "average": "5m", "windows": "3"}
    prices, forecasts = split(sent := bars(0, 100))
    for name, part in (("old", prices[:50]), ("new", prices[50:])):
        with Stepper(tmp_path, markets={name: own}) as daemon:
            daemon.writer.append(
                *(Message("own/X", each.payload, each.arrival, False) for each in map(message, part))
            )
            played(daemon, forecasts)
    assert_same_scores(
        streameval.score(state=tmp_path).to_dicts(), alone(sent, "X", average="5m", windows="all")
    )
    assert_same_scores(
        streameval.score(state=tmp_path, average="2m").to_dicts(),
        alone(sent, "X", average="2m", windows="all"),
    )
    with pytest.raises(UserError, match="--price-shift is about reading files"):
        streameval.score(state=tmp_path, price_shift="1m")


def test_the_history_scores_no_price_that_the_daemon_still_holds(tmp_path):
    now = time.time_ns() // 1000
    with Stepper(tmp_path) as daemon:
        targets = now - HOUR, now + HOUR
        played(
            daemon, [record for at in targets for record in (("X", at, 1.0), ("X", "m", now - DAY, at, 2.0))]
        )
    assert streameval.score(state=tmp_path)["pairs"].max() == 1
