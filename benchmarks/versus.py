"""streameval, with default settings, beside the stack that one would otherwise write. Both must agree."""

import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
from prometheus_client import CollectorRegistry, Gauge, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import harness, markets
from benchmarks.harness import fetch, median_seconds, timed
from benchmarks.publisher import encode, publisher
from streameval.engine.results import ROW_KEY
from tests.compare import assert_same_scores

BASELINES_PROTOCOL = "--protocol 3.1.1"


def figures(scrape):
    return {
        (sample.name, *(sample.labels[label] for label in ROW_KEY)): sample.value
        for family in text_string_to_metric_families(scrape.decode())
        for sample in family.samples
        if {"window", "symbol"} <= sample.labels.keys()
    }


def stream(name, market, messages, *other_flags):
    """A row with default settings, and one more for each of the other flags."""
    with harness.broker() as broker, harness.Baseline(broker) as baseline:
        theirs = harness.flood(broker, baseline, messages, market.records)
    expected = figures(theirs.scrape)
    for flags in ("", *other_flags):
        with harness.broker() as broker, harness.daemon(broker, *flags.split()) as daemon:
            ours = harness.flood(broker, daemon, messages, market.records)
        got = figures(ours.scrape)
        # River subtracts from running means, which costs it digits.
        wrong = [
            key for key in expected if not math.isclose(got[key], expected[key], rel_tol=1e-6, abs_tol=1e-9)
        ]
        assert expected and not wrong, f"{len(wrong)} figures differ, such as {wrong[:3]}"
        yield (
            f"the same with `{flags}`" if flags else f"{name} ({market.records:,} records)",
            *(
                f"{market.records / run.seconds:,.0f} records/s, {run.mebibytes:,.0f} MiB"
                for run in (theirs, ours)
            ),
            f"{theirs.seconds / ours.seconds:.1f}×, {ours.mebibytes / theirs.mebibytes:.2f} of the memory",
        )


def desk():
    market = markets.desk()
    return stream("desk", market, market.messages(), BASELINES_PROTOCOL)


def ticks():
    market = markets.ticks(count=50_001)
    return stream("ticks", market, market.messages(), BASELINES_PROTOCOL)


def batches():
    market = markets.ticks(count=300_001)
    return stream("batches", market, market.arrays(500))


def scrape():
    """Each of our scrapes is the first after a new bar of every symbol."""
    market, bars = markets.desk(symbols=96, minutes=65), 5
    messages = market.messages()
    each = len(messages) // market.ticks
    seconds = []
    with harness.broker() as broker, harness.daemon(broker) as daemon, publisher(broker.port) as send:
        send(encode(messages[: -bars * each]))
        for bar in range(market.ticks - bars, market.ticks):
            harness.wait_for(daemon, market.records * bar // market.ticks)
            send(encode(messages[bar * each : (bar + 1) * each]))
            harness.wait_until_idle(daemon)
            taken, text = timed(lambda: fetch(daemon.url + "/metrics"))
            assert harness.reflects(text, market.records * (bar + 1) // market.ticks)
            seconds.append(taken)
    registry, gauges = CollectorRegistry(), {}
    samples = figures(text)
    for (name, *labels), value in samples.items():
        if name not in gauges:
            gauges[name] = Gauge(name, name, ROW_KEY, registry=registry)
        gauges[name].labels(*labels).set(value)
    theirs, ours = median_seconds(lambda: generate_latest(registry)), sorted(seconds)[bars // 2]
    yield (
        f"a scrape ({len(samples):,} samples)",
        f"{theirs * 1e3:,.0f} ms",
        f"{ours * 1e3:.1f} ms",
        f"{theirs / ours:.0f}×",
    )


def score():
    market, time = markets.desk(symbols=200, minutes=1087), pl.Datetime("us", "UTC")
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder) / name) for name in ("prices.parquet", "forecasts.parquet")]
        for frame, path in zip(market.frames(), paths, strict=True):
            frame.cast({pl.Int64: time}).write_parquet(path)
        commands = (
            [sys.executable, "-m", "benchmarks.baseline_batch", *paths],
            [harness.STREAMEVAL, "score", "--format", "json", "--prices", paths[0], "--forecasts", paths[1]],
        )
        runs = [
            [
                timed(lambda command=command: subprocess.run(command, capture_output=True, check=True))
                for command in commands
            ]
            for _ in range(3)
        ]
    expected, got = (json.loads(done.stdout) for _, done in runs[0])
    assert_same_scores(got, expected)
    theirs, ours = (sorted(run[side][0] for run in runs)[1] for side in (0, 1))
    yield (
        f"`score` ({market.records:,} rows of Parquet)",
        f"{theirs:.1f} s",
        f"{ours:.1f} s",
        f"{theirs / ours:.1f}×",
    )


def main(names=()):
    works = [work for work in (desk, ticks, batches, scrape, score) if not names or work.__name__ in names]
    harness.print_table(
        ("work", "baseline", "streameval", "ratio"), (row for work in works for row in work())
    )


if __name__ == "__main__":
    main(sys.argv[1:])
