import json
import re
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streameval.commands import replay
from streameval.inputs.messages import Decoder
from streameval.inputs.records import Batch
from streameval.model.errors import UserError
from streameval.model.frames import FORECASTS, MAX_TIME, MIN_TIME, PRICES
from streameval.model.mqtt_message import Message
from streameval.settings import from_keywords
from tests.needs import free_port
from tests.recordings import assert_scored_together, playing, publish, recording
from tests.servers import Daemon, Mosquitto


def stretches(batch, **keywords):
    played = replay.Recording(from_keywords("replay", **keywords), batch)
    step = played.longest_stretch
    return [played.messages(at, min(at + step, len(played))) for at in range(0, len(played), step)]


def command(*arguments):
    streameval = Path(sys.executable).with_name("streameval")
    return subprocess.run([streameval, "replay", *arguments], capture_output=True, text=True)


names = st.sampled_from(["AAPL", "EUR/USD", "BRK.B", 'DE-LU "Q1"\\', "#", "é€", "1"])
times = st.sampled_from([MIN_TIME, -1, 0, 1, 86_400_000_000, 1_700_000_000_000_001, MAX_TIME - 10**6])
values = st.floats(-9e14, 9e14)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(names, times, values)), st.lists(st.tuples(names, names, times, values)))
def test_the_daemon_reads_back_every_bit_and_equal_keys_in_file_order(prices, forecasts):
    forecasts = [(symbol, model, issued, issued + 1, value) for symbol, model, issued, value in forecasts]
    batch = Batch(
        pl.DataFrame(prices, PRICES, orient="row"), pl.DataFrame(forecasts, FORECASTS, orient="row")
    )
    sent = [message for stretch in stretches(batch, max_message_size=400) for message in stretch]

    read = Decoder(from_keywords("run", max_message_size=400)).decode(
        [Message(topic, payload.encode(), 0, False) for topic, payload, _ in sent]
    )

    assert read.refusals == []
    assert sorted(read.prices[PRICES.names()].rows(), key=lambda row: row[:-1]) == sorted(
        prices, key=lambda row: row[:-1]
    )
    assert sorted(read.forecasts[FORECASTS.names()].rows(), key=lambda row: row[:-1]) == sorted(
        forecasts, key=lambda row: row[:-1]
    )


def test_each_message_holds_one_symbol_and_nothing_is_older_than_its_symbol_s_last_price():
    batch = recording(["A", "B", "C"], 5000)
    shuffled = Batch(
        *(frame.sample(fraction=1, shuffle=True, seed=1) for frame in (batch.prices, batch.forecasts))
    )
    clocks, count = {}, 0
    for stretch in stretches(shuffled, price_topic="md/+/{symbol}/px"):
        for topic, payload, _ in stretch:
            records = json.loads(payload)
            (symbol,) = {record["symbol"] for record in records}
            assert topic in (f"md/any/{symbol}/px", f"forecasts/{symbol}/{records[0].get('model')}")
            moments = [record.get("time") or record["issued"] for record in records]
            assert moments == sorted(moments) and moments[0] >= clocks.get(symbol, "")
            if "time" in records[0]:
                clocks[symbol] = moments[-1]
            count += len(records)
    assert count == 45_000


@pytest.mark.slow
def test_flat_out_through_a_default_mosquitto_gives_the_figures_of_score(tmp_path):
    batch = recording(["AAPL", "EUR/USD", "BRK.B"], 20_000)
    # Each snapshot moves the reach, so a record that came out of turn would be refused.
    flags = "--protocol", "3.1.1", "--snapshot-every", "50ms", "--lateness", "0s"
    with Mosquitto(tmp_path) as broker, Daemon(tmp_path, "--broker", broker.url, *flags) as daemon:
        publish(batch, broker=broker.url)
        assert not daemon.settled(180_000).value("refused_total")
        assert_scored_together([daemon], batch)


def test_a_speed_sends_no_record_before_it_is_due(mosquitto, monkeypatch):
    sent, publish_for_real = [], replay.broker.Client.publish

    async def noted(client, topic, payload, **options):
        sent.append((time.monotonic(), topic, len(json.loads(payload))))
        await publish_for_real(client, topic, payload, **options)

    monkeypatch.setattr(replay.broker.Client, "publish", noted)
    began = time.monotonic()
    publish(recording(["A"], 100), speed=100, broker=mosquitto.url)

    prices = 0
    for moment, topic, records in sent:
        prices += records * topic.startswith("prices")
        assert prices - 1 <= (moment - began) * 100
    assert prices == 100


@pytest.mark.slow
def test_it_carries_on_after_a_restart_of_the_broker(tmp_path):
    batch = recording(["A"], 300)
    with (
        Mosquitto(tmp_path, "persistence true") as broker,
        Daemon(tmp_path, "--broker", broker.url) as daemon,
    ):
        with playing(batch, speed=100, broker=broker.url):
            daemon.until(lambda: daemon.scrape().value("records_total"), "the first records")
            broker.stop(), broker.start()
        assert_scored_together([daemon], batch)


def test_a_broker_that_hangs_up_on_every_attempt_ends_it_with_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "_RECONNECT_SECONDS", 1)
    with (
        Mosquitto(tmp_path, "max_packet_size 500") as broker,
        pytest.raises(UserError, match="limit on their size"),
    ):
        publish(recording(["A"], 100), broker=broker.url, protocol="3.1.1")


def test_a_record_that_fits_no_message_is_an_error():
    with pytest.raises(UserError, match="--max-message-size"):
        stretches(recording(["A"], 1), max_message_size=50)


@pytest.mark.slow
def test_the_command_names_lead_and_an_absent_broker_in_one_line_each(tmp_path, mosquitto):
    wide = tmp_path / "wide.csv"
    wide.write_text("time,price,arima\n2024-01-01T00:00Z,1,2\n2024-01-01T01:00Z,2,3\n")

    def outcome(*flags):
        done = command(wide, "--speed", "max", *flags)
        assert "Traceback" not in done.stderr
        return done.returncode, done.stderr.splitlines()[-1]

    status, line = outcome("--broker", mosquitto.url)
    assert status == 2 and "--lead" in line
    status, line = outcome("--lead", "1h", "--broker", f"mqtt://127.0.0.1:{free_port()}")
    assert status == 2 and re.search(r"cannot reach mqtt://127\.0\.0\.1", line)
    assert outcome("--lead", "1h", "--broker", mosquitto.url) == (
        0,
        f"Published 2 prices and 2 forecasts to {mosquitto.url}.",
    )
