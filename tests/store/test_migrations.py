"""State folders that a released version wrote open whole."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

import streameval
from streameval.commands.cli import commands
from streameval.commands.reshard import reshard
from streameval.engine.core import Engine
from streameval.model.figures import SIGNIFICANCE
from streameval.model.mqtt_message import Message
from streameval.store.folder import FORMAT
from tests import feeding
from tests.compare import assert_same_scores
from tests.daemon.stepper import Stepper
from tests.servers import Daemon, Scrape
from tests.store import format_1

OLD = Path(__file__).with_name("format-1")


def old_daemon(name, tmp_path, mosquitto, benchmark="no-change"):
    shutil.unpack_archive(OLD / f"{name}.tar.gz", tmp_path / "state", filter="data")
    flags = ("--benchmark", benchmark, *format_1.FLAGS, *format_1.FOLDERS[name][2])
    return Daemon(tmp_path, "--broker", mosquitto.url, *flags)


def released_scores(name):
    """Without the test against luck, which has since become more careful."""
    rows = json.loads((OLD / f"{name}.json").read_text())["scores"]
    return [{key: row[key] for key in row if key not in SIGNIFICANCE} for row in rows]


def assert_as_released(daemon, name):
    expected, scrape = json.loads((OLD / f"{name}.json").read_text()), daemon.settled()
    assert_same_scores(daemon.scores(), released_scores(name))
    for sample in Scrape("\n".join(expected["metrics"])).samples:
        assert scrape.value(sample.name, **sample.labels) == pytest.approx(sample.value), sample
    assert scrape.value("damaged_files") == 0


@pytest.mark.parametrize("name", format_1.FOLDERS)
def test_a_folder_of_format_1_gives_its_figures(name, tmp_path, mosquitto):
    with old_daemon(name, tmp_path, mosquitto) as daemon:
        assert_as_released(daemon, name)
        assert json.loads((daemon.state / "streameval.json").read_text())["format"] == FORMAT


def test_its_figures_and_alarms_hold_under_the_automatic_benchmark(tmp_path, mosquitto):
    with old_daemon("single", tmp_path, mosquitto, "auto") as daemon:
        assert_as_released(daemon, "single")
        assert daemon.scrape().value("degraded")


@pytest.mark.slow
def test_it_does_so_with_any_mix_of_old_and_new_snapshots(tmp_path, mosquitto):
    with old_daemon("single", tmp_path, mosquitto) as daemon:
        for end in (daemon.kill, daemon.stop):
            end(), daemon.start()
            assert_as_released(daemon, "single")
        daemon.kill()
        shutil.rmtree(max((daemon.state / "snapshots").iterdir()))
        daemon.start()
        assert_as_released(daemon, "single")


def test_a_column_that_a_snapshot_lacks_gets_its_default():
    engine = feeding.engine()
    feeding.feed(engine, [("X", 0, 1.0), ("X", 10**6, 2.0)], [("X", "m", 0, 10**6, 3.0)])
    tables = dict(engine.export())
    tables["symbols"] = tables["symbols"].drop("matched")
    tables["alarm.alarm_state"] = tables["alarm.alarm_state"].drop("recovery")
    del tables["pairs.base"]
    results = Engine(engine.rules, tables).results()
    assert results.symbols["matched"].to_list() == [0]
    assert results.scores.select(pl.col("mae", "calls").unique()).rows() == [(1, 0)]


def test_it_goes_on_to_take_late_records(tmp_path, mosquitto):
    prices, forecasts = format_1.records("BBB")
    correction, too_late = ({"time": prices[minute]["time"], "price": 90.0} for minute in (700, 300))
    slow = [forecast | {"value": 101.0} for forecast in forecasts[1300:1400]]
    with old_daemon("single", tmp_path, mosquitto) as daemon:
        before = daemon.settled().value("messages_total")
        daemon.stop(), daemon.start()  # the snapshot leaves only the last ten minutes within reach of memory
        mosquitto.publish([("prices/BBB", [correction, too_late]), ("forecasts/BBB/slow", slow)])
        scrape = daemon.settled(messages=before + 2)
        got = [row for row in daemon.scores() if row["symbol"] == "BBB"]
    assert (scrape.value("refused_total", reason="too_late"), scrape.value("degraded", symbol="AAA")) == (
        1,
        3,
    )
    frames = (
        pl.DataFrame([*prices, correction]).with_columns(symbol=pl.lit("BBB")),
        pl.DataFrame(
            [each | {"model": model} for model, own in (("m", forecasts), ("slow", slow)) for each in own]
        ),
    )
    expected = streameval.score(*frames, windows="20,1h,12h", horizons="1m,5m", benchmark="no-change")
    assert_same_scores(got, expected.to_dicts())


def test_shards_of_format_1_can_be_moved(tmp_path):
    old = [tmp_path / name for name in ("shard-0", "shard-1")]
    settings = {"windows": "20,1h,12h", "horizons": "1m,5m", "benchmark": "10m"}
    for path in old:
        shutil.unpack_archive(OLD / f"{path.name}.tar.gz", path, filter="data")
        # As if the old workers had been stopped with SIGTERM, at their last snapshot.
        max(path.glob("journal/*")).unlink()
    untouched = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    with Stepper(tmp_path / "one") as worker:
        worker.folder.claim(None)
    reshard(old, [tmp_path / "one"])
    assert all(file.read_bytes() == content for file, content in untouched.items())
    with Stepper(tmp_path / "one", **settings) as worker:
        for topic, body in format_1.messages(["AAA", "BBB"], "", format_1.STOPS[-1], format_1.MINUTES):
            payload = body if isinstance(body, bytes) else json.dumps(body).encode()
            worker.writer.append(Message(topic, payload, worker.scorer.clock.latest(), False))
        expected = [row for path in old for row in released_scores(path.name)]
        assert_same_scores(worker.rows(), expected)


def test_importing_its_prices_makes_its_whole_past_correctable(tmp_path):
    shutil.unpack_archive(OLD / "single.tar.gz", state := tmp_path / "state", filter="data")
    prices, forecasts = (
        pl.DataFrame(each).with_columns(symbol=pl.lit("BBB")) for each in format_1.records("BBB")
    )
    prices.write_parquet(tmp_path / "prices.parquet")
    wrong = format_1.START + 60 * 300
    for order in (
        ["import", "--prices", tmp_path / "prices.parquet"],
        ["retract", "--symbol", "BBB", "--time", wrong],
    ):
        CliRunner().invoke(commands, [*map(str, order), "--state", str(state)], catch_exceptions=False)
    settings = {"windows": "20,1h,12h", "horizons": "1m,5m", "benchmark": "no-change"}
    with Stepper(state, **settings) as daemon:
        got = [row for row in daemon.rows() if row["symbol"] == "BBB"]
    kept = prices.filter(pl.col("time") != wrong), forecasts.with_columns(model=pl.lit("m"))
    assert_same_scores(got, streameval.score(*kept, **settings).to_dicts())
