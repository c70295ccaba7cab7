"""What the history costs and how soon it answers, on the desk of 200 symbols."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import polars as pl

from benchmarks import harness, markets
from benchmarks.harness import STREAMEVAL, fetch, median_seconds, timed
from benchmarks.publisher import encode, publisher
from streameval.model.durations import DAY, MINUTE
from streameval.store.folder import StateFolder
from streameval.store.history.records import as_records, stamp
from streameval.store.history.upkeep import Policy
from streameval.store.history.writer import FILE_ROWS, History
from streameval.store.journal import Position
from tests.needs import ROOT

DESK = markets.desk()


def day(number, market=DESK):
    return replace(market, seed=number, start=markets.START + number * DAY)


def command(*arguments):
    subprocess.run([STREAMEVAL, *map(str, arguments)], check=True, capture_output=True)


def import_day(state, market):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("prices.parquet", "forecasts.parquet")]
        for frame, path in zip(market.frames(), paths, strict=True):
            frame.write_parquet(path)
        return timed(
            lambda: command("import", "--state", state, "--prices", paths[0], "--forecasts", paths[1])
        )[0]


def rate(records, seconds):
    return f"{records / seconds:,.0f} records/s"


def throughput():
    messages = DESK.messages()
    for name, flags in (("with `--keep 0`", ("--keep", "0")), ("with the history", ())):
        with harness.broker() as broker, harness.daemon(broker, *flags) as daemon:
            run = harness.flood(broker, daemon, messages, DESK.records)
            yield f"the desk {name}", f"{rate(DESK.records, run.seconds)}, {run.cpu_seconds:.1f} s of CPU"
            if not flags:
                daemon.stop()
                size = sum(path.stat().st_size for path in daemon.state.glob("history/*"))
                yield "a record in that history", f"{size / DESK.records:.1f} bytes"


def late():
    """Yesterday is imported. Today's prices then come with forecasts that are on time, or all a day late."""
    prices = [message for message in day(1).messages() if message[0].startswith("prices")]
    for name, forecasts_of in (("on time", 1), ("always a day late", 0)):
        forecasts = iter(
            [message for message in day(forecasts_of).messages() if message[0].startswith("forecasts")]
        )
        messages = [
            each for price in prices for each in (price, *(next(forecasts) for _ in range(DESK.models)))
        ]
        messages = [(topic.replace("/m", "/live"), payload) for topic, payload in messages]
        with harness.broker() as broker, harness.daemon(broker) as daemon:
            seconds = import_day(daemon.state, day(0, replace(DESK, models=1)))
            run = harness.flood(broker, daemon, messages, DESK.records)
            yield f"the desk with its forecasts {name}", rate(DESK.records, run.seconds)
            if forecasts_of:
                yield (
                    "importing a day with one model beside it",
                    rate(replace(DESK, models=1).records, seconds),
                )
                daemon.stop(), daemon.start()  # so that nothing of yesterday is within reach of memory
                yield "a correction from yesterday, until a scrape shows it", corrections(broker, daemon)


def corrections(broker, daemon):
    def correct(symbol):
        sample = f'streameval_rmse{{symbol="{symbol}",model="m0",horizon="1m",window="1d"}} '.encode()
        # Yesterday's last minutes are still in the window of a day.
        price = {"time": (markets.START + (DESK.ticks - 1) * MINUTE) // 1000 + 60_000, "price": 1e6}
        send(encode([(f"prices/{symbol}", json.dumps(price).encode())]))
        while float(fetch(daemon.url + "/metrics").partition(sample)[2].partition(b"\n")[0] or 0) < 100:
            time.sleep(0.05)

    with publisher(broker.port) as send:
        seconds = sorted(
            timed(lambda number=number: correct(f"S{number}"))[0] for number in range(0, 200, 20)
        )
    return f"{seconds[len(seconds) // 2]:.2f} s, at most {seconds[-1]:.2f}"


def aemo():
    data = ROOT.parent / "shared" / "data"
    files = (
        "--prices",
        data / "aemo-month-prices.parquet",
        "--forecasts",
        data / "aemo-month-forecasts.parquet",
    )

    def import_anew():
        with tempfile.TemporaryDirectory() as state:
            command("import", "--state", state, *files)

    yield "importing a month of AEMO (274,536 records)", f"{median_seconds(import_anew, 3):.1f} s"


def one_day():
    """The other days go straight into the history, in files as the daemon would write them."""
    with tempfile.TemporaryDirectory() as state:
        import_day(state, day(0, markets.desk(minutes=1)))
        stored = 0
        for days in (3, 30):
            with (
                StateFolder.hold(Path(state)) as folder,
                contextlib.closing(History(folder, Policy(), (), Position())) as history,
            ):
                for number in range(stored, days):
                    records = pl.concat(map(as_records, day(number).frames())).sort(
                        stamp, maintain_order=True
                    )
                    for part in records.with_columns(arrival=stamp).iter_slices(FILE_ROWS):
                        history.append(part)
                        history.flush()
            stored = days
            period = "--from", (markets.START + DAY) // 1000, "--to", (markets.START + 2 * DAY) // 1000
            seconds = median_seconds(
                lambda period=period: command("score", "--state", state, "--format", "json", *period), 3
            )
            yield f"`score --state` of one day, with {days} stored", f"{seconds:.1f} s"


def several_markets():
    """Each market has rules of its own, so that none could share an engine."""
    messages = DESK.messages()
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "markets.toml"
        for count in (1, 20):
            tables = (
                f'[markets.m{n}]\nmax_price_age = "{60 + n}s"\nsymbols = {[f"S{s}" for s in range(n, 200, count)]}\n'
                for n in range(count)
            )
            config.write_text("".join(tables))
            name = f"{count} market{'s' * (count > 1)}"
            with harness.broker() as broker, harness.daemon(broker, "--config", config) as daemon:
                run = harness.flood(broker, daemon, messages, DESK.records)
            yield f"the desk as {name}", f"{rate(DESK.records, run.seconds)}, {run.cpu_seconds:.1f} s of CPU"
            with harness.broker() as broker, harness.daemon(broker, "--config", config) as daemon:
                yield f"1,100 ticks and forecasts a second, as {name}", trickle(broker, daemon)


def trickle(broker, daemon, seconds=20):
    market = markets.ticks(symbols=100, count=10 * seconds)
    messages, each = market.messages(), 22
    with publisher(broker.port) as send:
        began, used = time.monotonic(), harness.cpu_seconds(daemon)
        for first in range(0, len(messages), each):
            time.sleep(max(began + seconds * first / len(messages) - time.monotonic(), 0))
            send(encode(messages[first : first + each]))
        share = (harness.cpu_seconds(daemon) - used) / seconds
    scrape = daemon.settled(market.records)
    delay = scrape.value("latency_seconds_sum") / scrape.value("latency_seconds_count")
    return f"{share:.0%} of a core; a tick shows after {delay:.2f} s on average"


def main(names=()):
    works = [
        work
        for work in (throughput, late, aemo, one_day, several_markets)
        if not names or work.__name__ in names
    ]
    harness.print_table(("work", "result"), (row for work in works for row in work()))


if __name__ == "__main__":
    main(sys.argv[1:])
