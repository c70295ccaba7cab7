"""Real forecasts, replayed through a real Mosquitto into the daemon, as a real Prometheus sees them."""

import json
import subprocess
import sys

import pytest

from streameval.model.figures import FIGURES
from tests.compare import KEY, assert_same_scores
from tests.needs import program, shared_data
from tests.prometheus import Prometheus
from tests.servers import Daemon, Mosquitto

pytestmark = pytest.mark.slow

LONGER_THAN_THE_DATA = "30d"  # stands for `all`, which the daemon does not have


def replay(broker):
    """The number of records that were sent."""
    files = [shared_data("aemo-prices.csv"), shared_data("aemo-forecasts.csv")]
    flags = {
        "--broker": broker.url,
        "--speed": "max",
        "--prices": files[0],
        "--forecasts": files[1],
        "--timezone": "Australia/Brisbane",
        "--price-fields": "time=SETTLEMENTDATE,symbol=REGIONID,price=RRP",
        "--forecast-fields": "issued=LASTCHANGED,target=DATETIME,symbol=REGIONID,value=RRP",
    }
    subprocess.run(
        [sys.executable, "-m", "streameval", "replay", *(f"{flag}={value}" for flag, value in flags.items())],
        check=True,
    )
    return sum(len(path.read_bytes().splitlines()) - 1 for path in files)


def figures_in(prometheus):
    rows = {}
    for figure in FIGURES.values():
        for labels, value in prometheus.query(figure.metric):
            key = {name: labels[name] for name in KEY}
            if key["window"] == LONGER_THAN_THE_DATA:
                key["window"] = "all"
            rows.setdefault(tuple(key.values()), key | dict.fromkeys(FIGURES))[figure.key] = value
    return list(rows.values())


@pytest.mark.parametrize(("name", "benchmark"), [("aemo", "no-change"), ("aemo-auto", "auto")])
def test_prometheus_answers_with_the_expected_figures(tmp_path, name, benchmark):
    expected = json.loads(shared_data(f"expected/{name}.json").read_text())
    flags = ("--windows", f"20,1h,1d,{LONGER_THAN_THE_DATA}", "--benchmark", benchmark)
    with (
        Mosquitto(tmp_path) as broker,
        Daemon(tmp_path, "--broker", broker.url, *flags) as daemon,
        Prometheus(tmp_path, [daemon.url]) as prometheus,
    ):
        records = replay(broker)
        prometheus.answer(
            f"sum(streameval_records_total) == {records} and on () streameval_unprocessed_messages == 0"
        )
        figures = [{key: value for key, value in row.items() if key != "benchmark"} for row in expected]
        assert_same_scores(figures_in(prometheus), figures)
        live = [
            row | {"window": row["window"].replace(LONGER_THAN_THE_DATA, "all")} for row in daemon.scores()
        ]
        assert_same_scores(live, expected)
        subprocess.run([program("promtool"), "check", "metrics"], input=daemon.get("/metrics"), check=True)
