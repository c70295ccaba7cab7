"""`score`, from the command line and from Python."""

import csv
import json
import os
import pty
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streameval
from streameval.batch import scoring as batch
from streameval.commands.cli import commands
from streameval.settings import from_keywords
from tests.compare import assert_same_scores
from tests.needs import shared_data

AEMO = (
    "--prices aemo-prices.csv --forecasts aemo-forecasts.csv --timezone Australia/Brisbane "
    "--price-fields time=SETTLEMENTDATE,symbol=REGIONID,price=RRP "
    "--forecast-fields issued=LASTCHANGED,target=DATETIME,symbol=REGIONID,value=RRP"
)
FILES = "--prices prices.csv --forecasts forecasts.csv"
START = 1_799_073_000


def score(arguments, folder, **streams):
    command = [sys.executable, "-m", "streameval", "score", *arguments.split()]
    return subprocess.run(command, cwd=folder, text=True, **streams or {"capture_output": True})


@pytest.fixture
def market(tmp_path):
    """`good` forecasts each minute. `breaks` does from minute 100 on, and is biased from minute 1000 on."""
    chance = np.random.default_rng(0)
    time, price = START + 60 * np.arange(1300), 100 + chance.normal(size=1300).cumsum()
    good = pl.DataFrame({"issued": time - 60, "target": time, "value": price + chance.normal(0, 0.6, 1300)})
    breaks = good.with_columns(pl.col("value") + 3 * (np.arange(1300) >= 1000))[100:]
    prices = pl.DataFrame({"time": time, "price": price})
    forecasts = pl.concat(
        [good.with_columns(model=pl.lit("good")), breaks.with_columns(model=pl.lit("breaks"))]
    )
    prices.write_csv(tmp_path / "prices.csv")
    forecasts.write_csv(tmp_path / "forecasts.csv")
    return prices, forecasts


@pytest.mark.parametrize(
    ("expected", "arguments"),
    [
        ("aemo", f"{AEMO} --windows all,20,1h,1d --benchmark no-change"),
        ("aemo-auto", f"{AEMO} --windows all,20,1h,1d"),
        ("aemo-average", f"{AEMO} --average 30m --benchmark 1d"),
        (
            "ibm",
            "--prices ibm-prices.csv --forecasts ibm-forecasts.csv --windows all,20,1h,1d --benchmark no-change",
        ),
    ],
    ids=["aemo", "aemo-auto", "aemo-average", "ibm"],
)
@pytest.mark.slow
def test_real_markets(expected, arguments):
    done = score(f"{arguments} --format json", shared_data())
    assert done.returncode == 0, done.stderr
    assert_same_scores(
        json.loads(done.stdout), json.loads(shared_data(f"expected/{expected}.json").read_text())
    )


def test_every_interface_gives_the_same_rows(market, tmp_path):
    prices, forecasts = market
    expected = json.loads(score(f"{FILES} --format json", tmp_path).stdout)
    assert len(expected) == 4
    assert_same_scores(
        pl.read_csv(score(f"{FILES} --format csv", tmp_path).stdout.encode()).to_dicts(), expected
    )
    for inputs in (
        (prices, forecasts),
        (pd.DataFrame(prices.to_dicts()), pd.DataFrame(forecasts.to_dicts())),
        (tmp_path / "prices.csv", str(tmp_path / "forecasts.csv")),
    ):
        assert_same_scores(streameval.score(*inputs).to_dicts(), expected)


def test_the_table_is_whole_and_the_account_goes_to_standard_error(market, tmp_path):
    done = score(FILES, tmp_path)
    row = streameval.score(*market).row(-1, named=True)
    assert done.stdout.splitlines()[-2].split()[:4] == [
        "good",
        "better",
        f"{row['relative_mae']:.3f}",
        f"{row['ds']:.1%}",
    ]
    assert row["verdict_note"] in " ".join(done.stdout.split())
    assert "1,300 prices and 2,500 forecasts accepted" in done.stderr


def test_a_terminal_gets_a_progress_bar(market, tmp_path):
    screen, terminal = pty.openpty()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TERM", "xterm")
        score(FILES, tmp_path, stdout=subprocess.DEVNULL, stderr=terminal)
    assert b"Scoring" in os.read(screen, 65536)


def test_alarms_on_history(market, tmp_path):
    assert score(f"{FILES} --alarms alarms.csv --false-alarms 0.01", tmp_path).returncode == 0
    episodes = list(csv.DictReader((tmp_path / "alarms.csv").read_text().splitlines()))
    assert [list(episode.values())[:3] for episode in episodes] == [
        ["default", "breaks", h] for h in ("latest", "1m")
    ]
    assert list(episodes[0]) == ["symbol", "model", "horizon", "start", "end"]
    assert 1000 <= (pd.Timestamp(episodes[0]["start"]).timestamp() - START) / 60 < 1060
    assert episodes[0]["end"] == ""


def test_common_targets(market):
    prices, forecasts = market
    shared = forecasts.filter(pl.col("target") >= START + 6000)
    common = streameval.score(prices, forecasts, common_targets=True)
    assert set(common["pairs"]) == {1200}
    assert_same_scores(common.to_dicts(), streameval.score(prices, shared).to_dicts())


def test_common_targets_leave_each_horizon_its_own(market):
    prices, forecasts = market
    hourly = forecasts.filter(pl.col("target") % 3600 == 0).with_columns(pl.col("issued") - 3540)
    both = pl.concat([forecasts, hourly])
    common = streameval.score(prices, both, common_targets=True)
    assert dict(common.select("horizon", "pairs").unique().rows()) == {"latest": 1200, "1m": 1200, "1h": 20}


@pytest.mark.parametrize(
    ("arguments", "failing"),
    [
        ("--require better", ["model breaks, horizon latest", "model breaks, horizon 1m"]),
        ("--require better --benchmark model:breaks", []),
        ("--require pairs>=1200,ds>60% --require rank<=2", []),
        (
            "--require relative_mae<0.9 --horizons none",
            ["breaks, horizon latest, window all: relative_mae is 1."],
        ),
        ("--require turning_lag<9 --horizons none --windows 3", ["turning_lag is undefined"] * 2),
        (
            "--require better --by model --horizons none",
            ["breaks, horizon latest, window all: better on 0 of 1"],
        ),
        (
            "--require mae<1 --by day --horizons none",
            ["model breaks, horizon latest, window all, day 2027-01-05"],
        ),
    ],
)
def test_require_names_the_rows_that_fail(market, tmp_path, monkeypatch, capsys, arguments, failing):
    monkeypatch.chdir(tmp_path)
    status = commands(["score", *f"{FILES} --format json {arguments}".split()], standalone_mode=False)
    printed = capsys.readouterr()
    named = [line for line in printed.err.splitlines() if line.startswith("--require")]
    assert (status, len(named)) == (3 if failing else 0, len(failing))
    assert all(words in line for words, line in zip(failing, named, strict=True))
    assert json.loads(printed.out)


def test_evaluate_gives_what_the_command_gives(market, tmp_path):
    result = streameval.evaluate(*market, false_alarms=0.01)
    assert result.scores.equals(streameval.score(*market))
    assert result.alarms["model"].to_list() == ["breaks"] * 2
    assert result.pairs.height == result.scores["pairs"].sum()
    for by in ("model", "hour"):
        printed = score(f"{FILES} --false-alarms 0.01 --by {by} --format json", tmp_path).stdout
        assert json.loads(printed) == [pytest.approx(row) for row in result.by(by).to_dicts()]
    assert result.by("model")["degraded"].to_list() == [1, 1, 0, 0]
    result.html(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8").startswith("<!doctype html>")


def test_python_scores_a_period_of_a_history(market, tmp_path):
    imported = [sys.executable, "-m", "streameval", "import", *FILES.split(), "--state", "state"]
    prices, forecasts = (frame.with_columns(pl.col(pl.Int64) - 10**8) for frame in market)
    prices.write_csv(tmp_path / "prices.csv")
    forecasts.write_csv(tmp_path / "forecasts.csv")
    subprocess.run(imported, cwd=tmp_path, check=True, capture_output=True)
    start = datetime.fromtimestamp(START - 10**8 + 60_000, UTC)
    stored = streameval.evaluate(state=tmp_path / "state", start=start).scores
    assert set(stored["pairs"]) == {300}
    assert_same_scores(stored.to_dicts(), streameval.score(prices, forecasts, start=start).to_dicts())
    with pytest.raises(ValueError, match="either"):
        streameval.score(prices, state=tmp_path / "state")


def test_a_period_of_a_history_reads_the_week_before_for_its_benchmark(tmp_path):
    time = 1_704_067_200 + 3600 * np.arange(24 * 12)
    weekly = np.resize(np.random.default_rng(0).normal(size=168), len(time))
    pl.DataFrame({"time": time, "actual": weekly, "guess": 0.0}).write_csv(tmp_path / "in.csv")
    imported = [sys.executable, "-m", "streameval", "import", "in.csv", "--lead", "1h", "--state", "state"]
    subprocess.run(imported, cwd=tmp_path, check=True, capture_output=True)
    stored = streameval.score(state=tmp_path / "state", start="2024-01-10", end="2024-01-12")
    assert stored.select("benchmark", "compared_pairs").unique().rows() == [("7d", 48)]


def test_no_pair_exits_1_with_the_likely_cause(market, tmp_path):
    done = score(f"{FILES} --target-shift 30d", tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "2,500 forecasts pending" in done.stderr


def test_python_warns_of_what_would_mislead(market):
    prices, _ = market
    copies = prices.select(issued="time", target=pl.col("time") + 30, value="price")
    with pytest.warns(UserWarning, match="--price-shift") as caught:
        streameval.score(prices, copies)
    assert len(caught) == 2
    with pytest.raises(ValueError, match="did you mean windows"):
        streameval.score(*market, window=20)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("--prices absent.csv --forecasts forecasts.csv", "absent.csv"),
        (f"{FILES} --windows soon", "--windows"),
        (f"{FILES} --colour", "--colour"),
        (f"{FILES} --alarms prices.csv", "overwrite"),
        (f"{FILES} --benchmark model:best", "there are breaks, good"),
        (f"{FILES} --benchmark yesterday", "model:NAME"),
        (f"{FILES} --by minute", "hour, weekday"),
        (f"{FILES} --require good", "relative_mae"),
        (f"{FILES} --require skill>1", "relative_skill"),
        (f"{FILES} --figures colour", "rmse"),
        ("", "--prices"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(market, tmp_path, arguments, named):
    done = score(arguments, tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert named in done.stderr


def test_a_large_input_is_split_by_symbol_to_no_effect(market, monkeypatch):
    inputs = {
        kind: pl.concat(frame[skip:].with_columns(symbol=pl.lit(name)) for skip, name in enumerate("CAEB"))
        for kind, frame in zip(("prices", "forecasts"), market, strict=True)
    }
    whole = batch.evaluate(from_keywords("score"), inputs, alarms=True)
    monkeypatch.setattr(batch, "_PART_ROWS", (5000, 5000))
    steps = []
    split = batch.evaluate(
        from_keywords("score"), inputs, alarms=True, progress=lambda *step: steps.append(step)
    )
    assert steps[-1] == (3, 3)
    assert_same_scores(split.scores.to_dicts(), whole.scores.to_dicts())
    assert split.scores["symbol"].equals(whole.scores["symbol"])
    assert (split.notes, split.episodes.rows()) == (whole.notes, whole.episodes.rows())
    for limit in ("symbols", "series"):
        with pytest.raises(ValueError, match=f"--max-{limit}"):
            streameval.score(**inputs, **{f"max_{limit}": 3})
