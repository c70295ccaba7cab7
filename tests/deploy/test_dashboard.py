"""Grafana itself is not run: its part, filling in variables and sending each query, is played here."""

import contextlib
import json
import re
import runpy
import sys
import time

import jsonschema
import polars as pl
import pytest

import streameval
from streameval.model.figures import FIGURES
from tests.judge.desks import as_messages, desk
from tests.needs import free_port, shared_data
from tests.prometheus import DEPLOY, RULE_FILES, Prometheus, read_yaml
from tests.servers import Daemon, Mosquitto, Process

TEXT = (DEPLOY / "grafana" / "streameval.json").read_text(encoding="utf-8")
BOARD = json.loads(TEXT)
PANELS = {panel["title"]: panel for panel in BOARD["panels"] if panel["type"] != "row"}
VARIABLES = {each["name"]: each for each in BOARD["templating"]["list"] if each["type"] == "query"}
AWKWARD = ['^DE-LU "Q1"\\', "EUR/USD (1+1)", "BRK.B"]


def fill(text, choices):
    """As Grafana's `regex` format does it. A choice of None is All."""

    def pattern(match):
        if (names := choices[match[1]]) is None:
            return VARIABLES[match[1]]["allValue"]
        escaped = [re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", name) for name in names]
        return escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"

    return re.sub(r"\$\{(\w+):regex\}", pattern, text).replace("$__rate_interval", "1m")


def options(prometheus, name, choices):
    if query := re.fullmatch(r"query_result\((.+)\)", VARIABLES[name]["query"]):
        found = prometheus.query(fill(query[1], choices))
        texts = [",".join(f'{label}="{value}"' for label, value in labels.items()) for labels, _ in found]
        return [re.search(VARIABLES[name]["regex"].strip("/"), text)[1] for text in texts]
    selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", VARIABLES[name]["query"]).groups()
    return prometheus.api(f"label/{label}/values", {"match[]": fill(selector, choices)})


def on_opening(prometheus):
    choices = {}
    for name, variable in VARIABLES.items():
        offered = options(prometheus, name, choices)
        default = variable.get("current", {}).get("value") or offered[0]
        assert default in offered
        choices[name] = None if variable.get("includeAll") else [default]
    return choices


def ask(prometheus, target, choices):
    """The labels of each series that has a number to draw."""
    end = time.time()
    start = end if target.get("instant") else end - 10
    query = {"query": fill(target["expr"], choices), "start": start, "end": end, "step": 1}
    series = prometheus.api("query_range", query)["result"]
    return [each["metric"] for each in series if any(value != "NaN" for _, value in each["values"])]


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # Grafana 11 and older cannot read that
def test_the_json_is_what_the_generator_writes():
    build = runpy.run_path(str(DEPLOY / "grafana" / "dashboard.py"))["build"]
    assert build() == TEXT, "run: python deploy/grafana/dashboard.py"


def test_it_fits_the_schema():
    schema = json.loads(shared_data("grafana-dashboard.schema.json").read_text())
    jsonschema.validate(BOARD, schema)


def test_panels_fit_the_grid_and_do_not_overlap():
    cells = [
        (place["x"] + x, place["y"] + y)
        for place in (panel["gridPos"] for panel in BOARD["panels"])
        for x in range(place["w"])
        for y in range(place["h"])
    ]
    assert len(set(cells)) == len(cells)
    assert max(cells)[0] == 23


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """It scrapes two workers: the demo, and a daemon with awkward names that has seen each kind of event."""
    folder = tmp_path_factory.mktemp("dashboard")
    demo, address = Process(folder / "demo.log"), f"127.0.0.1:{free_port()}"
    demo.launch([sys.executable, "-m", "streameval", "demo", "--listen", address, "--broker-port", "0"])
    try:
        with (
            Mosquitto(folder, "sys_interval 1") as broker,
            Daemon(folder, "--broker", broker.url) as daemon,
            Prometheus(folder, [address, daemon.url]) as prometheus,
        ):
            seconds = range(int(time.time()) - 30, int(time.time()))
            for symbol in [*AWKWARD, "BRKxB"]:
                prices = [{"symbol": symbol, "time": second, "price": 100 + second % 7} for second in seconds]
                forecasts = [
                    {"symbol": symbol, "issued": second, "horizon": "1s", "value": 103} for second in seconds
                ]
                broker.publish([("forecasts/x/m", forecasts), ("prices/x", prices)])
            broker.publish([("prices/x", b"not JSON")])
            demo.logged("Look at")
            prometheus.answer("streameval_degraded and on () streameval_refused_total")
            yield prometheus
    finally:
        demo.stop()


@pytest.mark.parametrize("title", PANELS)
@pytest.mark.slow
def test_every_query_has_data_on_the_demo(prometheus, title):
    choices = on_opening(prometheus) | {"symbol": ["SIM-STOCK"]}
    for target in PANELS[title]["targets"]:
        prometheus.until(lambda target=target: ask(prometheus, target, choices), target["expr"])


@pytest.mark.slow
def test_it_opens_on_the_rollups_of_the_leading_horizon_and_they_add_up_over_shards(tmp_path):
    prices, forecasts = desk(7, sharp=0.5, blunt=2)
    # Shards differ in size, and symbols in length and in error.
    forecasts = forecasts.filter(pl.col("target") % 420 >= 60 * pl.col("symbol").str.tail(1).cast(int))
    (tmp_path / "desk.toml").write_text('[markets.products]\nsymbols = ["S1", "S4", "S6"]\nexpiring = true\n')
    markets = {"products": {"symbols": ["S1", "S4", "S6"], "expiring": True}}
    whole = (
        streameval.evaluate(prices, forecasts, windows="1d", markets=markets).by("model").filter("leading")
    )
    with contextlib.ExitStack() as stack:
        shards = []
        for number, own in enumerate([pl.col("symbol") < "S2", pl.col("symbol") >= "S2"]):
            (folder := tmp_path / str(number)).mkdir()
            broker = stack.enter_context(Mosquitto(folder))
            shards.append(
                stack.enter_context(
                    Daemon(folder, "--broker", broker.url, "--config", tmp_path / "desk.toml")
                )
            )
            broker.publish(as_messages(prices.filter(own), forecasts.filter(own)))
        prometheus = stack.enter_context(Prometheus(tmp_path, [shard.url for shard in shards]))
        records = prices.height + forecasts.height
        prometheus.answer(
            f"sum(streameval_records_total) == {records} and sum(streameval_unprocessed_messages) == 0"
        )
        choices = on_opening(prometheus) | {"window": ["1d"]}
        assert choices["horizon"] == ["1m"]
        for target in next(iter(PANELS.values()))["targets"]:
            key = target["refId"]
            scale = 100 if key in FIGURES and FIGURES[key].unit == "share" else 1
            found = {
                (labels["market"], labels["model"]): value / scale
                for labels, value in prometheus.query(fill(target["expr"], choices))
            }
            exact = {
                (market, model): value
                for market, model, value in whole.select("market", "model", key).drop_nulls().rows()
            }
            assert len(found) == 4
            assert {row: found[row] for row in exact} == pytest.approx(exact), key


@pytest.mark.slow
def test_awkward_names_on_several_workers_select_just_themselves(prometheus):
    choices = on_opening(prometheus)
    assert {*AWKWARD, "SIM-FX"} <= set(options(prometheus, "symbol", choices))
    [target] = PANELS["RMSE"]["targets"]
    for symbols in [AWKWARD[:1], [*AWKWARD, "SIM-FX"]]:
        drawn = ask(prometheus, target, choices | {"symbol": symbols})
        assert {labels["symbol"] for labels in drawn} == set(symbols)


@pytest.mark.slow
def test_the_rules_read_only_metrics_that_exist(prometheus):
    expressions = [
        rule["expr"] for path in RULE_FILES for group in read_yaml(path)["groups"] for rule in group["rules"]
    ]
    read = set(re.findall(r"(?<![:\w])streameval_\w+", " ".join(expressions)))
    absent_from_one_healthy_daemon = {"streameval_shard_info", "streameval_problem"}
    assert read - set(prometheus.api("label/__name__/values")) == absent_from_one_healthy_daemon
