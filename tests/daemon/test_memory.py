"""Staying under --max-memory."""

import json
import subprocess
import sys

import psutil
import pytest

from streameval.daemon import budget, memory
from streameval.engine.core import Engine
from tests.daemon.confined import Confined, control_group
from tests.daemon.feeds import START
from tests.daemon.stepper import Stepper
from tests.daemon.test_history import assert_exact, bars, played

MIB = 2**20


@pytest.mark.parametrize(
    ("groups", "limits", "expected"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "1000"}, 800),
        ("0::/on/the/host", {"memory.max": "2000"}, 1600),
        ("4:memory:/a\n2:cpu:/a\n0::/", {"memory/a/memory.limit_in_bytes": "500"}, 400),
        ("0::/", {"memory.max": "max"}, int(0.8 * psutil.virtual_memory().total)),
    ],
)
def test_the_default_follows_the_container(tmp_path, groups, limits, expected):
    for name, text in {
        "proc/self/cgroup": groups,
        **{f"sys/fs/cgroup/{k}": v for k, v in limits.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory.default_limit(tmp_path) == expected


@pytest.fixture
def no_reserve(monkeypatch):
    """So that a few small symbols fill the memory."""
    monkeypatch.setattr(budget, "_RESERVE", 0)


def of(symbols, records):
    return [record for record in records if record[0] in symbols]


def test_the_newest_symbols_go_to_the_history_only_and_return_when_there_is_room(tmp_path, no_reserve):
    with Stepper(tmp_path, max_memory="1MiB") as daemon:
        sent = []
        for first in range(0, 600, 200):
            sent += played(
                daemon, [record for symbol in "ABCDEFGH" for record in bars(first, first + 200, symbol)]
            )
        scored = "".join(daemon.scorer.desk.symbols())
        assert scored in ("AB", "ABC", "ABCD") and not daemon.refused
        assert_exact(daemon, of(scored, sent))

        daemon.restart(max_memory="400KiB")
        assert daemon.scorer.desk.symbols() == ["A"]
        daemon.restart(max_memory="100MiB")
        assert_exact(daemon, sent)


def test_a_flood_on_an_old_symbol_costs_only_that_symbol(tmp_path, no_reserve):
    with Stepper(tmp_path, max_memory="2MiB") as daemon:
        sent = played(daemon, [record for symbol in "ABCD" for record in bars(0, 100, symbol)])
        played(daemon, bars(100, 700, "A", models="mnopqrstuv"))
        assert_exact(daemon, of("BCD", sent))


def test_with_no_history_what_does_not_fit_is_refused(tmp_path, no_reserve):
    with Stepper(tmp_path, max_memory="400KiB", keep="0") as daemon:
        played(daemon, [*bars(0, 600, "A"), *bars(0, 600, "B")])
        played(daemon, bars(600, 601, "B"))
        assert daemon.refused == {"out_of_memory": 3}


def test_lack_of_memory_blames_no_message(tmp_path, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    with Stepper(tmp_path) as daemon:
        daemon.send(sent := bars(0, 2))
        with monkeypatch.context() as patch:
            patch.setattr(Engine, "ingest", exhausted)
            for _ in range(8):
                daemon.restart()
                with pytest.raises(MemoryError):
                    daemon.read()
        daemon.restart()
        assert_exact(daemon, sent)
        assert daemon.folder.damaged_count() == 0


@pytest.mark.slow
def test_under_a_real_limit_ten_times_too_much_leaves_it_up_and_loses_nothing(tmp_path, mosquitto):
    symbols, models = 20_000, [f"m{number}" for number in range(5)]

    def messages(minute):
        time = START + 60 * minute
        for first in range(0, symbols, 1000):
            names = [f"S{number:05}" for number in range(first, first + 1000)]
            yield "prices/all", [{"symbol": name, "time": time, "price": minute + 1} for name in names]
            for model in models:
                issue = {"issued": time, "horizon": "1m", "value": minute}
                yield f"forecasts/all/{model}", [{"symbol": name, **issue} for name in names]

    with control_group(1024 * MIB) as group:
        if not group:
            pytest.skip("making a control group needs root; the tests above set the limit by a flag")
        with Confined(group, tmp_path, "--broker", mosquitto.url, "--max-series", "1000000") as daemon:
            sent = [message for minute in range(4) for message in messages(minute)]
            mosquitto.publish(sent)
            daemon.until(
                lambda: daemon.gauges("messages_total", "unprocessed_messages") == [len(sent), 0], "the feed"
            )
            unscored, limit, resident = daemon.gauges(
                "unscored_symbols", "memory_limit_bytes", "resident_memory_bytes"
            )
            assert 0.9 * symbols < unscored < symbols and resident < limit == int(0.8 * 1024 * MIB)
            assert "for lack of room" in daemon.log()
            live = [row for row in daemon.scores() if row["window"] == "20"]
            assert len(live) == (symbols - unscored) * len(models) * 2
            assert {(row["pairs"], row["mae"]) for row in live} == {(3, 2)}

            command = [
                sys.executable,
                "-m",
                "streameval",
                "score",
                "--state",
                daemon.state,
                "--format",
                "json",
            ]
            rows = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
            assert len(rows) == symbols * len(models) * 2
            assert {(row["pairs"], row["mae"]) for row in rows} == {(3, 2)}
            daemon.kill(), daemon.start()
            assert daemon.gauges("damaged_files") == [0]
