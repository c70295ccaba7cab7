"""`import`, `retract`, `retire` and `score --state`, with and without a running daemon."""

import json
import os
import re
import subprocess
import sys

import duckdb
import polars as pl
import pytest
from click.testing import CliRunner

from streameval.commands.cli import commands
from streameval.model.errors import UserError
from tests.compare import assert_same_scores
from tests.daemon.feeds import START, expected_scores, market, price
from tests.daemon.stepper import Stepper
from tests.needs import ROOT, shared_data
from tests.servers import Daemon

FEED = market(300)


def run(*arguments):
    return CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False).stdout


def history_scores(*arguments):
    return json.loads(run("score", "--format", "json", "--state", *arguments))


def as_files(folder, messages):
    for kind in ("prices", "forecasts"):
        rows = [
            dict(zip(("symbol", "model"), topic.split("/")[1:], strict=False)) | body
            for topic, body in messages
            if topic.startswith(kind)
        ]
        pl.DataFrame(rows).write_csv(folder / f"{kind}.csv")
    return "--prices", folder / "prices.csv", "--forecasts", folder / "forecasts.csv"


def live_scores(state):
    with Stepper(state) as daemon:
        return daemon.rows()


def contents(state):
    return {path: path.read_bytes() for path in state.rglob("*") if path.is_file()}


@pytest.fixture
def state(tmp_path):
    assert (
        run("import", "--state", tmp_path / "state", *as_files(tmp_path, FEED))
        == "Imported 1,200 records of 2 symbols.\n"
    )
    return tmp_path / "state"


def test_an_import_warms_the_windows_and_the_alarms_and_may_be_repeated(state, tmp_path):
    for _ in range(2):
        before = contents(state)
        assert_same_scores(history_scores(state), expected_scores(FEED, "all"))
        assert contents(state) == before
        with Stepper(state) as daemon:
            assert_same_scores(daemon.rows(), expected_scores(FEED))
            assert daemon.scorer.desk.results().alarms.height == 4
        run("import", "--state", state, *as_files(tmp_path, FEED))


def test_a_retraction_is_as_if_it_had_never_come_and_a_later_record_stands(state, tmp_path):
    assert (
        run("retract", "--state", state, "--symbol", "AAA", "--time", START + 100)
        == "Took back 1 price of 'AAA'.\n"
    )
    stretch = "--from", "2023-11-14 23:15:00", "--to", "2023-11-14T22:16:00Z", "--timezone", "Europe/Berlin"
    assert "60 forecasts" in run("retract", "--state", state, "--symbol", "BBB", "--model", "m", *stretch)
    kept = [
        (topic, body)
        for topic, body in FEED
        if (topic, body.get("time")) != ("prices/AAA", START + 100)
        and not (topic == "forecasts/BBB/m" and 100 <= body["target"] - START < 160)
    ]
    assert_same_scores(live_scores(state), expected_scores(kept))
    again = [price("AAA", 100, 55.0), FEED[1]]
    run("import", "--state", state, *as_files(tmp_path, again))
    assert_same_scores(history_scores(state), expected_scores(kept + again, "all"))


def test_what_is_retired_leaves_the_live_view_and_stays_in_the_history(state):
    assert "the model 'm', on 1 symbol" in run("retire", "--state", state, "--symbol", "AAA", "--model", "m")
    assert {row["symbol"] for row in live_scores(state)} == {"BBB"}
    run("retract", "--state", state, "--symbol", "AAA", "--time", START)  # a rebuild does not bring it back
    assert "the symbol 'BBB', with 1 model" in run("retire", "--state", state, "--symbol", "BBB")
    assert live_scores(state) == []
    assert {row["symbol"] for row in history_scores(state)} == {"AAA", "BBB"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("retract --symbol CCC --from 2020-01-01", "no such price of 'CCC'"),
        ("retract --symbol AAA --model n --to -1d", "no such forecast"),
        ("retract --symbol AAA", "give --time"),
        ("retract --symbol AAA --time yesterday", "--time: .*is not a time"),
        ("retract --symbol AAA --time 01/02/2024", "day or its month"),
        ("retract --symbol AAA --from 2024-02-01 --to 2024-01-01", "is not before"),
        ("retire --model n", "nothing in the live view has the model 'n'"),
        ("retire", "give --model"),
        ("import missing.csv", "missing.csv"),
        ("score --from 2021", "--from: .*not a time"),
        ("score other.csv", "not both"),
    ],
)
def test_a_command_that_cannot_work_says_why_and_changes_nothing(state, arguments, cause):
    before = contents(state)
    with pytest.raises(UserError, match=cause):
        run(*arguments.split(), "--state", state)
    assert contents(state) == before


@pytest.mark.parametrize("command", ["score", "retire --model m", "retract --symbol A --time 2024-01-01"])
def test_a_folder_that_is_no_state_folder_is_left_alone(tmp_path, command):
    with pytest.raises(UserError, match="is not a state folder"):
        run(*command.split(), "--state", tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"max_symbols": 1}, "2 new symbols.*--max-symbols"),
        ({"max_series": 3}, "4 new series.*--max-series"),
        ({"max_history": "1kB"}, "--max-history"),
        ({"keep": "0"}, "--keep 0"),
    ],
)
def test_an_import_past_one_of_the_daemons_limits_adds_nothing(tmp_path, setting, cause):
    Stepper(tmp_path / "state", **setting).close()
    with pytest.raises(UserError, match=cause):
        run("import", "--state", tmp_path / "state", *as_files(tmp_path, FEED))
    assert [*tmp_path.glob("state/history/*"), *tmp_path.glob("state/commands/*")] == []


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_history_is_scored_under_the_daemons_settings_or_those_given(tmp_path):
    Stepper(state := tmp_path / "state", average="3s").close()
    run("import", "--state", state, *as_files(tmp_path, FEED))
    assert_same_scores(history_scores(state), expected_scores(FEED, "all", average="3s"))
    given = history_scores(state, "--average", "none", "--windows", "7")
    assert_same_scores(given, expected_scores(FEED, "7"))


def test_a_period_of_a_history_equals_that_of_its_files(tmp_path):
    files = (
        "--prices",
        shared_data("aemo-month-prices.parquet"),
        "--forecasts",
        shared_data("aemo-month-forecasts.parquet"),
    )
    run("import", "--state", tmp_path, *files)
    chosen = "--from", "2021-01-10", "--to", "2021-01-12", "--benchmark", "7d", "--windows", "all,1h"
    of_files = json.loads(run("score", "--format", "json", *files, *chosen))
    assert_same_scores(history_scores(tmp_path, *chosen), of_files)
    latest = [row for row in of_files if row["horizon"] == "latest"]
    assert {(row["window"], row["pairs"]) for row in latest} == {("all", 96), ("1h", 2)}
    assert all(row["relative_mae"] for row in latest)  # the benchmark lies before the period


def test_forecasts_with_no_issue_time_can_be_imported(tmp_path):
    run("import", "--state", tmp_path, shared_data("epf-germany.csv"), "--benchmark", "7d")
    assert_same_scores(
        history_scores(tmp_path), json.loads(shared_data("expected/epf-germany.json").read_text())
    )


def test_the_documented_queries_hide_replaced_and_retracted_rows(state, tmp_path, monkeypatch):
    run("import", "--state", state, *as_files(tmp_path, [price("AAA", 7, 55.0), FEED[1]]))
    run("retract", "--state", state, "--symbol", "AAA", "--time", START + 8)
    state.rename(tmp_path / "streameval-data")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "history.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names := {})
    for records in (names["records"], duckdb.sql(re.search(r"```sql\n(.*?)```", page, re.S)[1]).pl()):
        prices = dict(
            records.filter(pl.col("model").is_null(), symbol="AAA")
            .select(pl.col("time").dt.epoch("s"), "value")
            .rows()
        )
        assert (records.height, prices[START + 7], START + 8 in prices) == (len(FEED) - 1, 55, False)


def test_beside_a_running_daemon_each_shows_by_the_time_that_it_returns(tmp_path, mosquitto):
    old, live = FEED[:600], FEED[600:]
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        mosquitto.publish(live)
        daemon.settled(len(live))
        assert_same_scores(
            history_scores(daemon.state), expected_scores(live, "all")
        )  # from the journal alone
        run("import", "--state", daemon.state, *as_files(tmp_path, old))
        assert_same_scores(daemon.scores(), expected_scores(FEED))
        run("retract", "--state", daemon.state, "--symbol", "AAA", "--time", START)
        run("retire", "--state", daemon.state, "--symbol", "BBB")
        expected = [row for row in expected_scores(FEED[1:]) if row["symbol"] == "AAA"]
        assert_same_scores(daemon.scores(), expected)
        daemon.kill(), daemon.start()
        daemon.settled()
        assert_same_scores(daemon.scores(), expected)
        mosquitto.publish(FEED[-2:])
        daemon.settled(len(live) + 2)
        assert_same_scores(daemon.scores(), expected_scores(FEED[1:]))


@pytest.mark.slow
def test_root_leaves_nothing_that_the_daemons_user_cannot_read(state, tmp_path):
    if os.geteuid():
        pytest.skip("only root can act on another user's folder")
    for path in (state, *state.rglob("*")):
        os.chown(path, 4321, 4321)
    # The working folder spares that user the way through pytest's own, which are private.
    command = [
        sys.executable,
        "-m",
        "streameval",
        "retract",
        "--state",
        ".",
        "--symbol",
        "AAA",
        "--time",
        str(START),
    ]
    subprocess.run(command, cwd=state, check=True)
    assert {path.stat().st_uid for path in state.rglob("*")} == {4321}


@pytest.mark.parametrize("other", ["--config", "--alarms"])
def test_a_report_overwrites_no_file_of_another_flag(state, tmp_path, other):
    (path := tmp_path / "mine").write_text("# mine")
    with pytest.raises(UserError, match="would overwrite"):
        run("score", "--state", state, "--html", path, other, path)
    assert path.read_text() == "# mine"


def test_an_import_reads_times_as_the_daemon_does(tmp_path):
    (files := tmp_path / "in.csv").write_text(
        "symbol,time,actual,m\nDE,2024-01-02 13:00,1,2\nUS,2024-01-02 13:00,1,2\n"
    )
    markets = {"de": {"symbols": "DE", "timezone": "Europe/Berlin"}}
    Stepper(tmp_path / "zones", markets=markets, timezone="America/New_York").close()
    run("import", "--state", tmp_path / "zones", files)
    hours = pl.read_parquet(tmp_path / "zones/history/*.parquet").select("symbol", pl.col("time").dt.hour())
    assert set(hours.rows()) == {("DE", 12), ("US", 18)}

    Stepper(tmp_path / "shifted", price_shift="1m").close()
    with pytest.raises(UserError, match=r"has --price-shift 1m; give the same .* or else --price-shift 0"):
        run("import", "--state", tmp_path / "shifted", files)
    assert "Imported" in run("import", "--state", tmp_path / "shifted", files, "--price-shift", "0")
