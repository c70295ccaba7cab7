"""`/api/scores`, `/api/models` and the rollups in `/metrics`, on a desk with a lasting and an expiring market."""

import json

import polars as pl
import pytest

import streameval
from streameval.model.figures import FIGURES
from tests.compare import assert_same_scores
from tests.judge.desks import as_messages, desk
from tests.servers import Daemon, Mosquitto

MARKETS = {"products": {"symbols": ["S3", "S4"], "expiring": True}}
FRAMES = desk(5, 200, sharp=0.5, blunt=2)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    (folder / "desk.toml").write_text('[markets.products]\nsymbols = ["S3", "S4"]\nexpiring = true\n')
    with (
        Mosquitto(folder) as broker,
        Daemon(folder, "--broker", broker.url, "--config", folder / "desk.toml") as running,
    ):
        broker.publish(as_messages(*FRAMES))
        running.settled(sum(frame.height for frame in FRAMES))
        yield running


@pytest.fixture(scope="module")
def batch():
    return streameval.evaluate(*FRAMES, windows="20,1h,1d", markets=MARKETS)


def get(daemon, path):
    return json.loads(daemon.get(path))


def test_rows_are_those_of_score_with_the_alarm_and_the_clock(daemon, batch):
    rows = daemon.scores()
    assert_same_scores(rows, batch.scores.to_dicts())
    assert {(row["degraded"], row["clock"]) for row in rows} == {(False, "2024-01-01T03:19:00Z")}
    assert all(0 <= row["alarm_level"] < 1 for row in rows)


@pytest.mark.parametrize(
    ("query", "kept"),
    [
        ("symbol=S1", pl.col("symbol") == "S1"),
        ("symbol=S1&symbol=S3&window=1h", pl.col("symbol").is_in(["S1", "S3"]) & (pl.col("window") == "1h")),
        ("market=products&horizon=1m", (pl.col("market") == "products") & (pl.col("horizon") == "1m")),
        ("model=blunt", pl.col("model") == "blunt"),
        ("symbol=unknown", pl.lit(False)),
    ],
)
def test_filters_choose_rows_and_change_none(daemon, batch, query, kept):
    assert_same_scores(get(daemon, f"/api/scores?{query}"), batch.scores.filter(kept).to_dicts())


@pytest.mark.parametrize("path", ["/api/scores", "/api/models"])
def test_an_unknown_filter_is_refused(daemon, path):
    with daemon.open(f"{path}?sym=S1") as response:
        assert response.status == 400
        assert "market, symbol, model, horizon, window" in response.read().decode()


def test_rollups_are_the_same_in_the_api_the_metrics_and_score(daemon, batch):
    rollups, scrape = get(daemon, "/api/models"), daemon.scrape()
    assert rollups == [pytest.approx(row) for row in batch.by("model").to_dicts()]
    for row in rollups:
        labels = {name: row[name] for name in ("market", "model", "horizon", "window")}
        for key in (
            "symbols",
            "pairs",
            "ds",
            "hit_rate",
            "relative_mae",
            "better",
            "worse",
            "degraded",
            "rmse",
        ):
            name = FIGURES[key].metric.replace("streameval", "model") if key in FIGURES else f"model_{key}"
            assert scrape.value(name, **labels) == pytest.approx(row[key])


def test_a_filter_on_symbols_chooses_what_is_rolled_up(daemon):
    [row] = get(daemon, "/api/models?symbol=S0&symbol=S2&model=sharp&horizon=1m&window=1d")
    assert (row["symbols"], row["pairs"], row["better"]) == (2, 398, 2)


def test_products_are_in_the_metrics_only_as_their_rollup(daemon):
    assert {sample.labels.get("symbol") for sample in daemon.scrape().samples} == {None, "S0", "S1", "S2"}
