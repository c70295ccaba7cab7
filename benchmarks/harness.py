"""What the benchmarks share: servers, probes and tables."""

import contextlib
import itertools
import re
import sys
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.publisher import encode, publisher
from tests.needs import free_port
from tests.servers import Daemon, Mosquitto, Process

STREAMEVAL = str(Path(sys.executable).with_name("streameval"))
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def print_table(heading, rows):
    """As Markdown, each row as soon as it is measured."""
    for row in itertools.chain([heading, ["---"] * len(heading)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def timed(work):
    """Seconds, and the result."""
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def median_seconds(work, times=5):
    return sorted(timed(work)[0] for _ in range(times))[times // 2]


def fetch(url, **headers):
    with _OPENER.open(urllib.request.Request(url, headers=headers), timeout=600) as response:
        return response.read()


@contextlib.contextmanager
def broker():
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(folder, Mosquitto.ROOMY + "\nset_tcp_nodelay true") as server,
    ):
        yield server


@contextlib.contextmanager
def daemon(mosquitto, *flags):
    with tempfile.TemporaryDirectory() as folder, Daemon(folder, "--broker", mosquitto.url, *flags) as server:
        yield server


class Baseline(Process):
    def __init__(self, mosquitto):
        super().__init__(mosquitto.folder / "baseline.log")
        self.ports = [str(mosquitto.port), str(free_port())]
        self.url = f"http://127.0.0.1:{self.ports[1]}"

    def start(self):
        self.launch([sys.executable, "-m", "benchmarks.baseline", *self.ports])
        self.logged("subscribed")
        return self


def processes(server):
    parent = psutil.Process(server.process.pid)
    return [parent, *parent.children(recursive=True)]


def cpu_seconds(server):
    return sum(sum(process.cpu_times()[:2]) for process in processes(server))


def peak_mebibytes(pids):
    """The sum of each process's highest resident size."""
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(re.search(r"VmHWM:\s+(\d+)", status)[1]) for status in statuses) / 1024


def sample_total(text, name):
    """The sum of a metric near the end of a scrape, without parsing the rest."""
    family = text[text.rfind(b"# TYPE " + name) :]
    return sum(float(value) for value in re.findall(rb"^" + name + rb"\S* (\S+)$", family, re.M))


def reflects(text, records):
    return sample_total(text, b"streameval_records_total") == records and not sample_total(
        text, b"streameval_unprocessed_messages"
    )


def wait_until_idle(server):
    watched, used = processes(server), -1
    while True:
        before, used = used, sum(sum(process.cpu_times()[:2]) for process in watched)
        if used - before < 0.005:
            return
        time.sleep(0.04)


def wait_for(server, records, limit=900):
    """The first scrape that reflects all the records.

    Scrapes wait until the server is idle, since they would slow the baseline far more than streameval.
    """
    deadline = time.monotonic() + limit
    while time.monotonic() < deadline:
        wait_until_idle(server)
        if reflects(text := fetch(server.url + "/metrics"), records):
            return text
    raise TimeoutError(f"not all {records:,} records arrived:\n{server.log()[-2000:]}")


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    mebibytes: float
    scrape: bytes


def flood(mosquitto, server, messages, records, qos=0):
    """From the first message until one scrape reflects the last."""
    packets, used = encode(messages, qos), cpu_seconds(server)
    with publisher(mosquitto.port) as send:
        seconds, scrape = timed(lambda: send(packets) or wait_for(server, records))
    return Run(seconds, cpu_seconds(server) - used, peak_mebibytes(p.pid for p in processes(server)), scrape)
