import os
import re
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from streameval.commands.demo.launch import HISTORY_SECONDS
from streameval.commands.demo.market import INSTRUMENTS, LEADS, MODELS
from tests.commands.demo.running import Demo

pytestmark = pytest.mark.slow

HISTORY = HISTORY_SECONDS * len(INSTRUMENTS) * (1 + len(MODELS) * len(LEADS))


@pytest.fixture(scope="module")
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        yield holder.getsockname()[1]


@pytest.fixture(scope="module")
def demo(tmp_path_factory, taken_port):
    with Demo(tmp_path_factory.mktemp("demo"), "--broker-port", taken_port) as running:
        yield running


def test_the_history_is_all_accepted_and_arms_every_alarm(demo):
    scrape = demo.settled(HISTORY)
    assert not scrape.value("refused_total")
    assert scrape.value("backdated_forecasts_total") == 0
    assert scrape.value("unmatched_forecasts") == 0
    armed = [sample for sample in scrape.samples if sample.name == "streameval_degraded"]
    assert len(armed) == len(INSTRUMENTS) * len(MODELS) * (1 + len(LEADS))


def test_it_listens_on_loopback_only_and_leaves_a_taken_port(demo, taken_port):
    sockets = psutil.Process(demo.process.pid).net_connections()
    listening = {tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN}
    assert listening == {("127.0.0.1", demo.port), ("127.0.0.1", demo.broker_port)}
    assert demo.broker_port != taken_port


def test_the_printed_line_gets_a_forecast_scored(demo):
    subprocess.run(re.search(r".* -c .*", demo.log())[0], shell=True, check=True, timeout=90)
    demo.until(lambda: any(row["model"] == "mine" for row in demo.scores()), "the forecast's figures")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly_and_removes_its_state(tmp_path, how):
    with Demo(tmp_path) as demo:
        assert list(demo.temporary.iterdir())
        os.killpg(demo.process.pid, how)  # as a terminal does
        assert demo.process.wait(90) == 0
        assert not list(demo.temporary.iterdir())
        assert not re.search("Traceback|warning|error", demo.log(), re.IGNORECASE)


def test_without_its_extra_it_names_the_command_that_installs_it():
    code = "import sys; sys.modules['amqtt'] = None; from streameval.commands.cli import main; main()"
    command = [sys.executable, "-c", code, "demo", "--listen", "127.0.0.1:0", "--broker-port", "0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert "pip install '.[demo]'" in line
