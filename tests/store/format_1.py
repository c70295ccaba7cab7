"""The feed behind the checked-in state folders of format 1.

They were written by commit 98abb0a, with this file copied into its checkout: python -m tests.store.format_1 OUT
"""

import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

from tests.servers import Daemon, Mosquitto

START = 1_700_000_000
MINUTES = 900
STOPS = (700, 860)  # a snapshot is written at each; the minutes after the last are only in the journal
HELD_UNTIL = 4_102_444_800  # 2100, so that the prices stay held whenever the tests run
FLAGS = ("--windows", "20,1h,12h", "--horizons", "1m,5m", "--max-ahead", "36000d")
# For each folder: its symbols, the prefix of its topics, and its own flags.
FOLDERS = {
    "single": (("AAA", "BBB"), "", ()),
    "shard-0": (("AAA",), "shards/2/0/", ("--shard", "0", "--shards", "2", "--benchmark", "10m")),
    "shard-1": (("BBB",), "shards/2/1/", ("--shard", "1", "--shards", "2", "--benchmark", "10m")),
}


def records(symbol):
    """Minute bars, and a model that forecasts 1 and 5 minutes ahead. On AAA it goes bad at minute 600."""
    chance = random.Random(symbol)
    walk = [100.0]
    for _ in range(MINUTES + 5):
        walk.append(round(walk[-1] + chance.random() - 0.5, 2))
    prices, forecasts = [], []
    for minute in range(MINUTES):
        time, bias = START + 60 * minute, 5 * (symbol == "AAA" and minute >= 600)
        prices.append({"time": time, "price": walk[minute]})
        for lead in (1, 5):
            value = round(walk[minute + lead] + bias + (chance.random() - 0.5) / 2, 2)
            forecasts.append({"issued": time, "target": time + 60 * lead, "value": value})
    return prices, forecasts


def messages(symbols, prefix, first, end):
    for symbol in symbols:
        prices, forecasts = records(symbol)
        yield f"{prefix}forecasts/{symbol}/m", forecasts[2 * first : 2 * end]
        yield f"{prefix}prices/{symbol}", [*prices[first:end], {"time": HELD_UNTIL + end, "price": 1}]
        yield f"{prefix}prices/{symbol}", b"not JSON"


def write(name, out):
    symbols, prefix, flags = FOLDERS[name]
    with tempfile.TemporaryDirectory() as scratch, Mosquitto(scratch) as broker:
        daemon, sent = Daemon(scratch, "--broker", broker.url, *FLAGS, *flags), 0
        for first, end in zip((0, *STOPS), (*STOPS, MINUTES), strict=True):
            with daemon:
                batch = list(messages(symbols, prefix, first, end))
                broker.publish(batch)
                sent += len(batch)
                scrape = daemon.settled(messages=sent)
                figures = {"scores": daemon.scores(), "metrics": scrape.text}
                if end in STOPS:
                    daemon.stop()
        shutil.make_archive(out / name, "gztar", daemon.state)
    kept = ("degraded", "alarm_level", "pending_", "matched_", "unmatched_", "held_", "records_", "refused_")
    lines = figures["metrics"].splitlines()
    figures["metrics"] = [line for line in lines if line.removeprefix("streameval_").startswith(kept)]
    (out / f"{name}.json").write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    for folder in FOLDERS:
        write(folder, Path(sys.argv[1]))
