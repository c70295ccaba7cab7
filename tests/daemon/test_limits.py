"""Bad input, limits, held prices and retirement, from the broker to the scrape."""

import json
import random
import time

import psutil
import pytest

from tests.daemon.feeds import START, assert_scored, forecast, market, price
from tests.servers import Daemon

FEED = market(60)


@pytest.fixture
def start(tmp_path, mosquitto):
    return lambda *flags, **options: Daemon(tmp_path, "--broker", mosquitto.url, *flags, **options)


def mutations(count):
    chance = random.Random(3)
    spices = [b"[", b"{", b'"', b"\\", b"\xff\xfe", b"\0", b"1e999", b"null", b"-", b"9" * 400, b"\\ud800"]
    for _ in range(count):
        topic, body = chance.choice(
            [price("FUZZ", chance.randrange(99)), forecast("FUZZ", chance.randrange(99))]
        )
        payload = bytearray(json.dumps(chance.choice([body, [body, body]])).encode())
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(payload) + 1)
            payload[at : at + chance.randrange(4)] = chance.choice([*spices, chance.randbytes(2)])
        yield topic, bytes(payload)


@pytest.mark.slow
def test_no_message_stops_the_daemon_or_touches_another_symbol(start, mosquitto):
    noise = list(mutations(3000))
    with start() as daemon:
        mosquitto.publish(FEED)
        daemon.settled(len(FEED))
        before = daemon.scores()
        mosquitto.publish(noise)
        scrape = daemon.settled(messages=len(FEED) + len(noise))
        assert scrape.value("refused_total") > 2000
        assert scrape.value("damaged_files") == 0
        assert [row for row in daemon.scores() if row["symbol"] != "FUZZ"] == before
        assert len(daemon.log().splitlines()) < 200
        assert (daemon.stop(), "Traceback" in daemon.log()) == (0, False)
        daemon.start()
        assert daemon.scrape().value("refused_total") == scrape.value("refused_total")


def test_values_that_are_not_prices_are_refused_with_a_reason(start, mosquitto):
    values = [b'"n/a"', b"true", b"null", b'"NaN"', b"1e999", b"1e15"]
    bad = [b'{"time": %d, "price": %s}' % (START + 30, value) for value in values] + [b"\xff\xfe", b""]
    with start() as daemon:
        mosquitto.publish([*FEED[:100], *(("prices/AAA", payload) for payload in bad), *FEED[100:]])
        assert_scored(daemon, FEED)
        assert daemon.scrape().value("refused_total", kind="price") >= len(bad) - 1
        assert "prices/AAA" in daemon.log()


@pytest.mark.slow
def test_oversized_and_deeply_nested_messages_are_refused_in_little_memory(start, mosquitto):
    hostile = [b"[" * 4_000_000, b'{"a":' * 800_000, b"[" * 2_000_000 + b"]" * 2_000_000, bytes(20 * 2**20)]
    with start() as daemon:
        mosquitto.publish(FEED[:100])
        daemon.settled(100)
        processes = [parent := psutil.Process(daemon.process.pid), *parent.children()]
        for process in processes:
            cap = process.memory_info().data + 256 * 2**20
            process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        # The last is too large to be let into memory at all: the broker is asked not to send it.
        mosquitto.publish(
            [("prices/AAA", payload) for payload in [*hostile, bytes(100 * 2**20)]] + FEED[100:]
        )
        assert_scored(daemon, FEED)
        scrape = daemon.scrape()
        assert (scrape.value("refused_total"), scrape.value("broker_reconnects_total")) == (len(hostile), 0)
        assert scrape.value("journal_bytes") < 13_000_000
        assert "--max-message-size" in daemon.log()


def test_an_awkward_symbol_is_an_escaped_label(start, mosquitto):
    symbol = 'DE-LU "Q1"\\'
    feed = market(10, symbols=[symbol])
    with start() as daemon:
        mosquitto.publish(feed)
        assert daemon.settled(len(feed)).value("pairs", symbol=symbol, horizon="5s", window="20") == 5


def test_of_ten_thousand_symbols_the_first_hundred_are_kept(start, mosquitto):
    ticks = [{"symbol": f"S{n}", "time": START, "price": 1} for n in range(10_000)]
    with start("--max-symbols", "100") as daemon:
        mosquitto.publish(("prices/all", ticks[at : at + 500]) for at in range(0, len(ticks), 500))
        samples = daemon.settled(messages=20).samples
        assert "--max-symbols" in daemon.log()
    kept = {sample.labels["symbol"] for sample in samples if "symbol" in sample.labels}
    assert kept == {f"S{n}" for n in range(100)}
    refused = [
        (sample.labels, sample.value) for sample in samples if sample.name == "streameval_refused_total"
    ]
    assert refused == [({"kind": "price", "reason": "too_many_symbols"}, 9900)]


@pytest.mark.parametrize(
    ("flag", "limit", "excess"),
    [
        ("--max-name-length", "10", [price("X" * 11, 0)]),
        ("--max-lead", "1h", [forecast("AAA", 59, lead=3601)]),
        ("--max-series", "4", [forecast("AAA", 59, model="another")]),
        ("--max-pending", "500", [forecast("DEAD", second) for second in range(600)]),
        ("--max-rows", "2000", [price("BUSY", second) for second in range(3000)]),
    ],
)
@pytest.mark.slow
def test_past_a_limit_the_refusal_names_it_and_the_figures_stand(start, mosquitto, flag, limit, excess):
    with start(flag, limit) as daemon:
        mosquitto.publish(FEED)
        daemon.settled(len(FEED))
        mosquitto.publish(excess)
        assert 0 < daemon.settled(messages=len(FEED) + len(excess)).value("refused_total") <= len(excess)
        assert flag in daemon.log()
        assert_scored(daemon, FEED)


def test_a_flood_of_forecasts_for_a_dead_symbol_does_not_starve_the_others(start, mosquitto):
    flood = [forecast("DEAD", second) for second in range(3000)]
    with start("--max-pending-per-symbol", "200", "--max-pending", "1000") as daemon:
        mosquitto.publish([*flood, *FEED])
        scrape = daemon.settled(messages=len(flood) + len(FEED))
        assert scrape.value("pending_forecasts", symbol="DEAD") == 200
        assert (
            scrape.value("refused_total", reason="too_many_pending") == scrape.value("refused_total") == 2800
        )
        assert_scored(daemon, FEED)


@pytest.mark.slow
def test_prices_from_the_future_are_held_over_a_crash_and_empty_no_window(start, mosquitto):
    ahead = int(time.time()) - START
    with start() as daemon:
        mosquitto.publish([*FEED, price("AAA", ahead + 3600), price("AAA", ahead + 15 * 86400)])
        for restart in (daemon.kill, daemon.stop, None):
            scrape = daemon.settled(messages=len(FEED) + 2)
            assert scrape.value("held_prices", symbol="AAA") == 1
            assert scrape.value("refused_total", reason="too_far_ahead") == 1
            assert_scored(daemon, FEED)
            if restart:
                restart(), daemon.start()


@pytest.mark.slow
def test_a_silent_symbol_retires_while_a_live_one_stays(start, mosquitto):
    with start("--retire-after", "10s") as daemon:
        mosquitto.publish(FEED)
        daemon.settled(len(FEED))

        def only_the_live_one_is_left():
            mosquitto.publish([price("AAA", 59), forecast("AAA", 59)])
            return {row["symbol"] for row in daemon.scores()} == {"AAA"}

        daemon.until(only_the_live_one_is_left, "BBB to retire")
        assert daemon.scrape().value("pairs", symbol="AAA", horizon="5s", window="1h") == 55
        daemon.until(lambda: daemon.scrape().value("stored_rows") == 0, "an idle daemon to retire AAA")
        assert "AAA" not in daemon.scrape().text
