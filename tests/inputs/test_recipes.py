"""The commands and code in the docs, run as they are written."""

import csv
import json
import shlex
import time

import polars as pl
import pytest

from tests.inputs.reading import MINUTE, SECOND, at, blocks, decode, forecasts, prices, run
from tests.needs import shared_data
from tests.servers import Daemon


def commands(page, heading):
    lines = "".join(blocks(page, heading)).replace("\\\n", " ").splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("streameval ")]


@pytest.fixture
def follow(mosquitto, tmp_path):
    """What a recipe makes of messages, once a real daemon with its flags has accepted as many records."""

    def follow(heading, messages):
        [(command, *flags)] = commands("recipes.md", heading)
        keywords = {
            flag[2:].replace("-", "_"): value for flag, value in zip(flags[::2], flags[1::2], strict=True)
        }
        batch = decode(*messages, **keywords)
        assert (command, batch.refusals) == ("run", [])
        with Daemon(tmp_path, "--broker", mosquitto.url, *flags) as daemon:
            mosquitto.publish(messages)
            scrape = daemon.settled(messages=len(messages))
        assert scrape.value("records_total") == len(batch.prices) + len(batch.forecasts)
        assert not scrape.value("refused_total")
        return batch

    return follow


def binance():
    lines = shared_data("as-saved/binance_ws_aggtrade_kline.jsonl").read_bytes().splitlines()
    events = [json.loads(line) for line in lines]
    messages = [(f"binance/{event['stream']}", line) for event, line in zip(events, lines, strict=True)]
    return messages, [event["data"] for event in events]


def test_binance_trades(follow):
    messages, events = binance()
    trades = [(each["s"], each["T"] * 1000, float(each["p"])) for each in events if each["e"] == "aggTrade"]
    assert len(trades) == 91
    assert prices(follow("Binance trades", messages)) == trades


def test_binance_klines(follow):
    messages, events = binance()
    finished = [each["k"] for each in events if each["e"] == "kline" and each["k"]["x"]]
    assert len(finished) == 4
    closes = [(kline["s"], (kline["T"] + 1) * 1000, float(kline["c"])) for kline in finished]
    assert prices(follow("Binance klines", messages)) == closes


def test_kraken_trades(follow):
    trade = [7, [["5.1", "1", "1710324000.5"]], "trade", "X/EUR"]
    batch = follow("Kraken trades", [("kraken", trade), ("kraken", {"event": "heartbeat"})])
    assert prices(batch) == [("X/EUR", 1_710_324_000_500_000, 5.1)]


@pytest.mark.parametrize("together", [True, False])
def test_amber(follow, together):
    states = json.loads(shared_data("as-saved/amber_homeassistant_states.json").read_text())
    batch = follow("Amber", [("amber", body) for body in ([states] if together else states)])
    assert prices(batch) == [("default", at("2025-10-05T11:00"), 0.15)]
    assert forecasts(batch) == [
        ("default", "default", at("2025-10-05T10:57:22.797756"), at(each["end_time"]), each["per_kwh"])
        for each in states[0]["attributes"]["forecasts"]
    ]


def test_nord_pool(follow):
    body = shared_data("as-saved/nordpool_dataportal_FI_15min.json").read_bytes()
    entries = json.loads(body)["multiIndexEntries"]
    assert len(entries) == 96
    expected = [("FI", at(each["deliveryStart"]), each["entryPerArea"]["FI"]) for each in entries]
    assert prices(follow("Nord Pool", [("nordpool", body)])) == expected


@pytest.mark.parametrize(
    ("heading", "number", "sample", "stamped_as_bars"),
    [
        ("Bars stamped at their open", 0, "yfinance_download_AAPL_1m.csv", False),
        ("Bars stamped at their open", 1, "yfinance_download_AAPL_1m.csv", True),
        ("Binance archives", 0, "binance_futures_kline_header_2025-01-02.csv", False),
        ("Binance archives", 0, "binance_spot_kline_us_2025-01-02.csv", False),
    ],
)
def test_bars(tmp_path, heading, number, sample, stamped_as_bars):
    command = commands("recipes.md", heading)[number]
    source = shared_data(f"as-saved/{sample}")
    (tmp_path / command[2]).symlink_to(source)
    lines = [row for row in csv.reader(source.read_text().splitlines()) if row[0][0].isdigit()]
    closes = dict(
        (int(row[0].ljust(16, "0")), row[4]) if "binance" in sample else (at(row[0]), row[1]) for row in lines
    )
    opens = [stamp for stamp in closes if stamp + MINUTE in closes]
    late = 0 if stamped_as_bars else MINUTE
    made = [
        (model, stamp + late, stamp + late + MINUTE, closes[stamp + ahead])
        for model, ahead in (("copy", 0), ("perfect", MINUTE))
        for stamp in opens
    ]
    pl.DataFrame(made, ["model", "issued", "target", "value"], orient="row").write_csv(
        tmp_path / "forecasts.csv"
    )
    rows = json.loads(run([*command, "--format", "json"], tmp_path).stdout)
    copy, perfect = sorted((row for row in rows if row["horizon"] == "1m"), key=lambda row: row["model"])
    assert (copy["pairs"], copy["relative_mae"], copy["calls"]) == (len(opens), 1, 0)
    assert [perfect[key] for key in ("pairs", "mae", "ds", "hit_rate")] == [len(opens), 0, 1, 1]


def test_the_publisher(mosquitto, tmp_path):
    model = {}
    exec(blocks("messages.md", "Publishing from a model")[0], model)
    model["BROKER"].update(hostname="127.0.0.1", port=mosquitto.port)
    start = int(time.time()) - 180
    with Daemon(tmp_path, "--broker", mosquitto.url, "--windows", "20") as daemon:
        model["publish_forecast"]("AAPL", "arima", pl.Series([11, 12]).to_numpy(), issued=start)
        model["publish_forecast"]("AAPL", "arima", [101.3, 101.3, 101.4])
        ticks = [{"time": (start + 60 * minute) * SECOND, "price": 10} for minute in range(3)]
        mosquitto.publish([("prices/AAPL", ticks)])
        assert daemon.settled(records=8).value("records_total", kind="forecast") == 5
        scores = {(row["model"], row["horizon"]): (row["pairs"], row["mae"]) for row in daemon.scores()}
    assert scores == {("arima", "latest"): (2, 1.5), ("arima", "1m"): (1, 1)}


@pytest.fixture
def backtest(tmp_path):
    """The file that the docs show, and its column `arima` as two long files."""
    text = blocks("files.md", "One file")[0]
    (tmp_path / "backtest.csv").write_text(text)
    wide = pl.read_csv(text.encode())
    wide.select("time", price="actual").write_csv(tmp_path / "prices.csv")
    wide.select(target="time", value="arima").write_csv(tmp_path / "forecasts.csv")
    return tmp_path


def test_scoring_files(backtest):
    plain, picked = commands("files.md", "One file")
    assert run(plain, backtest).stderr == blocks("files.md", "One file")[-1]
    rows = json.loads(run([*picked, "--format", "json"], backtest).stdout)
    rows += json.loads(run(*commands("files.md", "Two files"), backtest).stdout)
    assert [(row["model"], row["horizon"], round(row["mae"], 9)) for row in rows] == [
        ("arima", "latest", 0.3),
        ("arima", "1h", 0.3),
        ("default", "latest", 0.3),
    ]


def test_scoring_from_python(backtest, monkeypatch):
    monkeypatch.chdir(backtest)
    made = {}
    exec(blocks("files.md", "From Python")[0], made)
    assert [*made["wide"]["mae"], *made["long"]["mae"]] == pytest.approx([0.3] * 4)


def test_replaying_a_file(backtest, mosquitto):
    [command] = commands("files.md", "Replay")
    command[command.index("--broker") + 1] = mosquitto.url
    with Daemon(backtest, "--broker", mosquitto.url, "--windows", "20") as daemon:
        run(command, backtest)
        daemon.settled(records=8)
        errors = {row["model"]: row["mae"] for row in daemon.scores()}
    assert errors == pytest.approx({"arima": 0.3, "lstm": 0.45})
