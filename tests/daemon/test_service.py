"""Starting, serving and stopping."""

import gzip
import json
import signal
import subprocess
import sys

import psutil
import pytest

from tests.daemon.feeds import assert_scored, market, price
from tests.needs import eventually, program
from tests.servers import Daemon, Mosquitto, Scrape

FEED = market(60)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    flags = ("--log-format", "json", "--allowed-hosts", "Desk.example.com", "--figures", "pairs,rmse")
    with (
        Mosquitto(folder, "sys_interval 1") as broker,
        Daemon(folder, "--broker", broker.url, *flags) as daemon,
    ):
        broker.publish([*FEED, ("prices/AAA", b"oops")])
        daemon.settled(messages=len(FEED) + 1)
        daemon.broker = broker
        yield daemon


def test_the_api_gives_the_figures_of_score(daemon):
    assert_scored(daemon, FEED)


def test_metrics_carry_the_chosen_figures_and_the_daemons_health(daemon):
    daemon.until(lambda: daemon.scrape().value("broker_dropped_messages_total") == 0, "the broker's count")
    scrape = daemon.scrape()
    assert scrape.value("pairs", symbol="AAA", horizon="5s", window="1h") == 55
    assert scrape.value("mae") is None
    assert scrape.value("refused_total", kind="price") == 1
    assert scrape.value("messages_total") == scrape.value("latency_seconds_count") == len(FEED) + 1
    assert scrape.value("broker_connected") == 1
    assert scrape.value("refresh_seconds_count") > 1
    assert scrape.value("journal_bytes") == sum(
        path.stat().st_size for path in daemon.state.glob("journal/*")
    )
    subprocess.run([program("promtool"), "check", "metrics"], input=scrape.text, text=True, check=True)


def test_process_metrics_cover_the_receiver_too(daemon):
    parent = psutil.Process(daemon.process.pid)
    [receiver] = parent.children()
    alone, beside = parent.memory_info().rss, receiver.memory_info().rss
    assert daemon.scrape().value("process_resident_memory_bytes") > alone + beside / 2


@pytest.mark.parametrize(
    ("accepted", "packed"),
    [("gzip", True), ("br, gzip;q=0.5", True), ("gzip;q=0", False), ("identity", False)],
)
def test_metrics_are_gzipped_only_when_asked(daemon, accepted, packed):
    with daemon.open("/metrics", {"Accept-Encoding": accepted}) as response:
        body = response.read()
    assert (response.headers["Content-Encoding"] == "gzip") == packed
    assert Scrape((gzip.decompress(body) if packed else body).decode()).value("records_total") == len(FEED)


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("[::1]:1", 200), ("desk.example.com", 200), ("example.com", 403)],
)
def test_a_strangers_domain_name_cannot_reach_a_loopback_daemon(daemon, host, status):
    with daemon.open("/api/scores", {"Host": host}) as response:
        assert response.status == status


def test_json_logs_name_the_topic_of_a_refusal(daemon):
    events = [json.loads(line) for line in daemon.log().splitlines()]
    assert [event["where"] for event in events if event["level"] == "warning"] == ["prices/AAA"]


def test_the_state_is_private(daemon):
    assert not [path for path in (daemon.state, *daemon.state.rglob("*")) if path.stat().st_mode & 0o077]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (lambda daemon: ["--listen", f"127.0.0.1:{daemon.port}"], "Address already in use"),
        (lambda daemon: ["--state", daemon.state], "in use by another streameval"),
        (lambda _: ["--broker", "mqtt://me:hunter2@127.0.0.1:port"], "--broker: not a URL"),
    ],
)
def test_a_start_that_cannot_work_is_one_line(daemon, tmp_path, flags, cause):
    command = Daemon(tmp_path, "--broker", daemon.broker.url, *flags(daemon)).command()
    ended = subprocess.run(command, capture_output=True, text=True, timeout=90)
    [line] = ended.stderr.splitlines()
    assert (ended.returncode, ended.stdout) == (2, "")
    assert cause in line
    assert "hunter2" not in line


def test_it_waits_for_an_absent_broker_and_is_ready_only_while_subscribed(tmp_path):
    broker = Mosquitto(tmp_path)
    with Daemon(tmp_path, "--broker", broker.url, ready=False) as daemon:
        daemon.logged(f"cannot reach {broker.url}")
        assert (daemon.status("/healthz"), daemon.status("/readyz")) == (200, 503)
        assert daemon.scrape().value("broker_connected") == 0
        assert daemon.scores() == []
        with broker:
            daemon.wait_until_ready()
        daemon.until(lambda: daemon.status("/readyz") == 503, "the loss to show")
        assert daemon.stop() == 0


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.slow
def test_a_signal_to_both_processes_stops_it_cleanly_with_a_snapshot(tmp_path, mosquitto, how):
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        mosquitto.publish(FEED)
        daemon.settled(len(FEED))
        [receiver] = psutil.Process(daemon.process.pid).children()
        receiver.send_signal(how)
        assert daemon.stop(how) == 0
        assert not receiver.is_running()
        assert all(" info " in line for line in daemon.log().splitlines())
    [manifest] = daemon.state.glob("snapshots/*/manifest.json")
    assert json.loads(manifest.read_text())["totals"]["messages"] == len(FEED)


@pytest.mark.slow
def test_neither_process_outlives_the_other(tmp_path, mosquitto):
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        [receiver] = psutil.Process(daemon.process.pid).children()
        daemon.kill()
        eventually(lambda: ended(receiver), "the receiver to end")
        daemon.start()
        psutil.Process(daemon.process.pid).children()[0].kill()
        assert daemon.process.wait(timeout=90) == 1
        assert "the process that receives messages ended" in daemon.log()


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_every_scrape_accounts_for_each_message_as_reflected_or_unprocessed(tmp_path, mosquitto):
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        backlogs = []
        for round_ in range(1, 21):
            mosquitto.publish(price("A", 100 * round_ + n) for n in range(100))
            scrape = daemon.scrape()
            backlogs.append(scrape.value("unprocessed_messages"))
            assert (scrape.value("records_total") or 0) + backlogs[-1] == scrape.value("messages_total")
        assert daemon.settled(2000).value("messages_total") == 2000


def test_the_receiver_loads_neither_polars_nor_numpy():
    code = "import sys, streameval.daemon.receiver; print(*{'polars', 'numpy', 'aiohttp'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
