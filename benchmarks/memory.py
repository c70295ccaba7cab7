"""What symbols of several shapes take in memory, and a daemon with ten times too much under a real limit."""

import json
import subprocess
import sys
import tempfile
import time

from benchmarks import harness, markets
from benchmarks.publisher import encode, publisher
from tests.daemon.confined import Confined, control_group

MIB = 2**20


def size(name, market):
    with harness.broker() as broker, harness.daemon(broker, "--snapshot-every", "5s") as daemon:
        harness.flood(broker, daemon, market.arrays(100), market.records)
        rows = daemon.scores()
        time.sleep(6)  # for a snapshot
        peak = harness.peak_mebibytes(process.pid for process in harness.processes(daemon))
    longest = [row["pairs"] for row in rows if row["window"] == "1d"]
    return name, f"{len(longest):,}", f"{sum(longest):,}", f"{peak:,.0f}"


def sizes():
    shapes = {
        "a small desk": markets.desk(symbols=10, minutes=100),
        "a desk open round the clock": markets.desk(symbols=140, minutes=1500),
        "many symbols": markets.desk(symbols=1000, minutes=25),
        "the most series by default": markets.desk(symbols=6600, minutes=25),
    }
    harness.print_table(("feed", "series", "pairs", "peak, MiB"), (size(*shape) for shape in shapes.items()))


def overload():
    """One-step forecasts at ten a second, so that the windows of a day grow without end."""
    shape = {"issue_every": 1, "models": 4}
    with (
        control_group(1024 * MIB) as group,
        harness.broker() as broker,
        tempfile.TemporaryDirectory() as folder,
        Confined(group, folder, "--broker", broker.url) as daemon,
        publisher(broker.port) as send,
    ):
        began, messages, records = time.monotonic(), 0, 0
        for part in range(30):
            market = markets.ticks(200, 1000, start=markets.START + part * 100 * 10**6, seed=part, **shape)
            arrays = market.arrays(500)
            send(encode(arrays))
            messages, records = messages + len(arrays), records + market.records
        daemon.until(
            lambda: daemon.gauges("messages_total", "unprocessed_messages") == [messages, 0], "the feed"
        )
        seconds, [unscored] = time.monotonic() - began, daemon.gauges("unscored_symbols")
        peak = harness.peak_mebibytes(process.pid for process in harness.processes(daemon))
        score = [harness.STREAMEVAL, "score", "--state", daemon.state, "--format", "json"]
        scored = json.loads(subprocess.run(score, check=True, capture_output=True).stdout)
    pairs = sum(row["pairs"] for row in scored)
    assert pairs == 200 * 4 * 2 * (30 * 1000 - 50), pairs
    harness.print_table(
        ("records", "pairs in `score --state`", "symbols scored live", "peak, MiB", "time"),
        [(f"{records:,}", f"{pairs:,}", f"{200 - unscored:.0f} of 200", f"{peak:,.0f}", f"{seconds:.0f} s")],
    )


if __name__ == "__main__":
    for work in (sizes, overload):
        if work.__name__ in (sys.argv[1:] or [work.__name__]):
            work()
