"""The example's routing, in a real Alertmanager. All the cases go in at once, each as a job of its own."""

from datetime import datetime, time
from zoneinfo import ZoneInfo

import pytest

from tests.prometheus import Alertmanager, fetch

WORKER = {"instance": "a:1"}
SYMBOL = WORKER | {"symbol": "BTC"}
MODEL = SYMBOL | {"model": "m"}
ELSEWHERE = {"instance": "b:1", "symbol": "ETH", "model": "m"}

# What is firing, and the notifications that the desk should get, with the number of alerts in each.
CASES = {
    "dead daemon": (
        [("Down", WORKER), ("Degraded", MODEL), ("PricesStopped", SYMBOL), ("ShardMissing", {})],
        [("Down", 1)],
    ),
    "dead daemon beside a live one": (
        [("Down", WORKER), ("Degraded", ELSEWHERE)],
        [("Degraded", 1), ("Down", 1)],
    ),
    "dead broker": (
        [("BrokerLost", WORKER), ("BrokerLost", {"instance": "b:1"}), ("PricesStopped", SYMBOL)],
        [("BrokerLost", 2)],
    ),
    "full disk": (
        [("DiskFull", WORKER), ("BrokerLost", WORKER), ("BrokerDropping", WORKER), ("PricesStopped", SYMBOL)],
        [("DiskFull", 1)],
    ),
    "refused prices": (
        [("MostlyRefused", WORKER | {"kind": "price"}), ("PricesStopped", SYMBOL)],
        [("MostlyRefused", 1)],
    ),
    "refused forecasts": (
        [("MostlyRefused", WORKER | {"kind": "forecast"}), ("ModelSilent", MODEL), ("Degraded", MODEL)],
        [("MostlyRefused", 1)],
    ),
    "split symbol": (
        [("SymbolOnTwoWorkers", {"symbol": "BTC"}), ("MostlyUnmatched", SYMBOL)],
        [("SymbolOnTwoWorkers", 1)],
    ),
    "stopped feed": (
        [("Degraded", MODEL), *(("PricesStopped", WORKER | {"symbol": name}) for name in ("BTC", "ETH"))],
        [("PricesStopped", 2)],
    ),
    "vanished figures": ([("NoData", MODEL), ("Degraded", MODEL)], [("NoData", 1)]),
    "model bad on 200 symbols": (
        [
            (name, MODEL | {"symbol": f"S{number}"})
            for name in ("Degraded", "WorseThanBenchmark", "RmseJumped", "BelowChance")
            for number in range(200)
        ],
        [("Degraded", 200)],
    ),
    "two bad models": (
        [("Degraded", MODEL), ("WorseThanBenchmark", MODEL | {"model": "other"})],
        [("Degraded", 1), ("WorseThanBenchmark", 1)],
    ),
    "for information": ([("FiguresMissing", WORKER | {"severity": "info"})], []),
}
NEW_YORK = [("PricesStopped", WORKER | {"symbol": "IBM"})]


def new_york_is_open():
    now = datetime.now(ZoneInfo("America/New_York"))
    return now.weekday() < 5 and time(9, 45) <= now.time() < time(16) and (now.month, now.day) != (12, 25)


@pytest.fixture(scope="module")
def heard(tmp_path_factory):
    def send(job, alerts):
        labels = [{"alertname": f"Streameval{name}", "job": job} | labels for name, labels in alerts]
        fetch(f"{alertmanager.url}/api/v2/alerts", [{"labels": each} for each in labels])

    def heard(job):
        return sorted(
            (each["groupLabels"]["alertname"].removeprefix("Streameval"), len(each["alerts"]))
            for each in alertmanager.notifications
            if each["groupLabels"]["job"] == job
        )

    with Alertmanager(tmp_path_factory.mktemp("routing")) as alertmanager:
        heard.new_york_open = {new_york_is_open()}
        for job, (alerts, _) in [*CASES.items(), ("new york", (NEW_YORK, None))]:
            send(job, alerts)
        # All that will be sent has had its turn once two later alerts, one after the other, are through.
        for marker in ("first", "second"):
            send(marker, [("Marker", {})])
            alertmanager.until(lambda job=marker: heard(job), "the marker")
        heard.new_york_open.add(new_york_is_open())
    return heard


@pytest.mark.parametrize("case", CASES)
def test_one_fault_gives_one_notification(heard, case):
    assert heard(case) == CASES[case][1]


def test_a_listed_symbol_is_heard_only_while_its_market_is_open(heard):
    assert bool(heard("new york")) in heard.new_york_open
