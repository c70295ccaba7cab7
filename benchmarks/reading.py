"""CPU time to turn messages and files into the engine's frames."""

import json
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from streameval.inputs.files.reader import read_inputs
from streameval.inputs.messages import Decoder
from streameval.model.mqtt_message import Message
from streameval.settings import from_keywords

START = 1_799_073_000


def epoch(second):
    return (START + second) * 1000


def iso(second):
    return datetime.fromtimestamp(START + second, UTC).isoformat(timespec="milliseconds")


def message(topic, content):
    return Message(topic, json.dumps(content).encode(), START * 10**6, False)


def tick(stamp, number):
    return {"time": stamp(number), "price": round(100 + number % 977 / 100, 2)}


def ticks(stamp):
    return [message(f"prices/S{number % 200}", tick(stamp, number)) for number in range(20_000)]


def arrays(stamp):
    records = [{"symbol": f"S{number % 200}", **tick(stamp, number)} for number in range(100_000)]
    return [message("prices/all", records[start : start + 500]) for start in range(0, len(records), 500)]


def paths(stamp):
    values = [round(100 + step / 7, 4) for step in range(15)]
    return [
        message(
            f"forecasts/S{at % 200}/m{at // 200 % 4}", {"issued": stamp(at), "step": "1m", "values": values}
        )
        for at in range(8000)
    ]


def few(stamp):
    return ticks(stamp)[:3] + paths(stamp)[:2]


def spoilt(stamp):
    bad = [{"time": "noon", "price": 1}, {"time": stamp(0), "price": float("nan")}, None]
    return [*arrays(stamp), message("prices/S0", bad)]


def measure(name, work, repeats):
    """The least of several runs, since others may share the machine."""
    seconds = []
    for _ in range(repeats):
        before = time.process_time()
        batch = work()
        seconds.append(time.process_time() - before)
    records = len(batch.prices) + len(batch.forecasts)
    print(
        f"| {name} | {records:,} | {min(seconds) * 1e3:,.1f} | {min(seconds) / records * 1e6:,.2f} |",
        flush=True,
    )


def forecasts(rows):
    number = np.arange(rows)
    issued = (START + number // 9000 * 60) * 10**6
    return pl.DataFrame(
        {
            "symbol": pl.Series([f"S{at}" for at in range(200)]).gather(number // 45 % 200),
            "model": pl.Series(["arima", "lstm", "naive"]).gather(number // 15 % 3),
            "issued": pl.Series(issued).cast(pl.Datetime("us", "UTC")),
            "target": pl.Series(issued + (number % 15 + 1) * 60 * 10**6).cast(pl.Datetime("us", "UTC")),
            "value": np.random.default_rng(1).normal(100, 1, rows).round(4),
        }
    )


def main():
    print("| input | records | CPU ms | µs a record |\n| --- | ---: | ---: | ---: |")
    decoder = Decoder(from_keywords("run"))
    feeds = {
        "one tick a message": ticks,
        "arrays of 500 ticks": arrays,
        "the same with three bad records": spoilt,
        "15-step paths on 800 topics": paths,
        "five messages": few,
    }
    for name, feed in feeds.items():
        for label, stamp in {"epochs": epoch, "ISO times": iso}.items():
            messages = feed(stamp)
            measure(f"{name}, {label}", lambda messages=messages: decoder.decode(messages), repeats=7)
    settings = from_keywords("score")
    with tempfile.TemporaryDirectory() as folder:
        for form, rows in [("csv", 100), ("csv", 1_000_000), ("ndjson", 1_000_000), ("parquet", 10_000_000)]:
            path = Path(folder, f"forecasts.{form}")
            getattr(forecasts(rows), f"write_{form}")(path)
            measure(path.name, lambda path=path: read_inputs(settings, forecasts=path), repeats=2)


if __name__ == "__main__":
    main()
