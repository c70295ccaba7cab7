"""State folders that a released version wrote open whole."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from streameval.engine.core import Engine
from streameval.store.folder import FORMAT
from tests import feeding
from tests.compare import assert_same_scores
from tests.servers import Daemon, Scrape
from tests.store import format_1

OLD = Path(__file__).with_name("format-1")


def old_daemon(name, tmp_path, mosquitto):
    shutil.unpack_archive(OLD / f"{name}.tar.gz", tmp_path / "state", filter="data")
    flags = ("--benchmark", "no-change", *format_1.FLAGS, *format_1.FOLDERS[name][2])
    return Daemon(tmp_path, "--broker", mosquitto.url, *flags)


def assert_as_released(daemon, name):
    expected, scrape = json.loads((OLD / f"{name}.json").read_text()), daemon.settled()
    assert_same_scores(daemon.scores(), expected["scores"])
    for sample in Scrape("\n".join(expected["metrics"])).samples:
        assert scrape.value(sample.name, **sample.labels) == pytest.approx(sample.value), sample
    assert scrape.value("damaged_files") == 0


@pytest.mark.parametrize("name", format_1.FOLDERS)
def test_a_folder_of_format_1_gives_its_figures(name, tmp_path, mosquitto):
    with old_daemon(name, tmp_path, mosquitto) as daemon:
        assert_as_released(daemon, name)
        assert json.loads((daemon.state / "streameval.json").read_text())["format"] == FORMAT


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
