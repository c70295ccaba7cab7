"""Memory and disk over 30 simulated days, and the time to restart with 3 million pairs stored.

A real daemon reads a real Mosquitto. The market is open round the clock, with one-minute bars and three
models that each issue a 15-step path every minute.
"""

import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from tests.servers import Daemon, Mosquitto

START = 1_700_000_040
DAY = 1440  # minutes
MODELS, STEPS = ("first", "second", "third"), 15
SOAK_SYMBOLS, SOAK_DAYS, REPORT_DAYS = 10, 30, 5
RESTART_SYMBOLS = 140  # with 5 horizons and a window of a day, that makes 3 million pairs
MIB = 2**20


class Market:
    def __init__(self, symbols: int) -> None:
        self._names = [f"S{number}" for number in range(symbols)]
        self._chance = np.random.default_rng(1)
        self._prices = np.full(symbols, 1000.0)
        self._minute = 0
        self.records = 0

    def messages(self, minutes: int) -> Iterator[tuple[str, bytes]]:
        for _ in range(minutes):
            now, self._minute = START + 60 * self._minute, self._minute + 1
            self._prices = (self._prices + self._chance.normal(0, 0.1, len(self._names))).round(2)
            bars = zip(self._names, self._prices.tolist(), strict=True)
            yield "prices/all", msgspec.json.encode([{"symbol": s, "time": now, "price": p} for s, p in bars])
            for model in MODELS:
                paths = self._prices[:, None] + self._chance.normal(0, 0.1, (len(self._names), STEPS))
                issues = [
                    {"symbol": symbol, "issued": now, "step": "1m", "values": path}
                    for symbol, path in zip(self._names, paths.round(2).tolist(), strict=True)
                ]
                yield f"forecasts/all/{model}", msgspec.json.encode(issues)
            self.records += len(self._names) * (1 + len(MODELS) * STEPS)

    def play(self, minutes: int, broker: Mosquitto, daemon: Daemon) -> None:
        broker.publish(self.messages(minutes))
        daemon.until(lambda: metric(daemon, "streameval_records_total") == self.records, "the records")


def metric(daemon: Daemon, name: str) -> float:
    """The sum of its samples. Parsing a whole scrape would take longer than the work that is measured."""
    return sum(map(float, re.findall(rf"\n{name}(?:{{.*}})? (\S+)", daemon.get("/metrics").decode())))


def folder_size(folder: Path) -> int:
    try:
        return sum(path.stat().st_size for path in folder.rglob("*"))
    except FileNotFoundError:  # a snapshot replaced another meanwhile
        return folder_size(folder)


def soak(folder: Path, broker: Mosquitto) -> None:
    print("| simulated days | records so far | most rows stored | most memory, MiB | most disk, MiB |")
    print("| --- | --- | --- | --- | --- |")
    market = Market(SOAK_SYMBOLS)
    # A day passes in about a second here, so this is still far less often than the default in real time.
    # Likewise the history is kept for a few simulated days, as it would never be level in 90 real ones.
    with Daemon(folder, "--broker", broker.url, "--snapshot-every", "1s", "--keep", "10s") as daemon:
        for first in range(1, SOAK_DAYS, REPORT_DAYS):
            samples = []
            for _ in range(REPORT_DAYS):
                market.play(DAY, broker, daemon)
                memory = metric(daemon, "process_resident_memory_bytes") / MIB
                samples.append(
                    (metric(daemon, "streameval_stored_rows"), memory, folder_size(daemon.state) / MIB)
                )
            most = " | ".join(f"{value:,.0f}" for value in np.max(samples, axis=0))
            print(f"| {first}–{first + REPORT_DAYS - 1} | {market.records:,} | {most} |", flush=True)


def restart(folder: Path, broker: Mosquitto) -> None:
    print("| restart | pairs in the day's windows | to the first scrape, s | memory then, MiB |")
    print("| --- | --- | --- | --- |")
    market = Market(RESTART_SYMBOLS)
    with Daemon(folder, "--broker", broker.url) as daemon:
        for _ in range(25):
            market.play(60, broker, daemon)
        for name, end in (
            ("after SIGTERM", daemon.stop),
            ("after kill -9, with 5 minutes of journal", daemon.kill),
        ):
            market.play(5, broker, daemon)
            end()
            began = time.monotonic()
            daemon.start()
            records = metric(daemon, "streameval_records_total")
            seconds = time.monotonic() - began
            assert records == market.records, f"{market.records - records} records were lost"
            memory = metric(daemon, "process_resident_memory_bytes") / MIB
            pairs = sum(row["pairs"] for row in daemon.scores() if row["window"] == "1d")
            print(f"| {name} | {pairs:,} | {seconds:.2f} | {memory:.0f} |", flush=True)


def main() -> None:
    for part in (soak, restart):
        with tempfile.TemporaryDirectory() as folder, Mosquitto(folder, Mosquitto.ROOMY) as broker:
            part(Path(folder), broker)
        print()


if __name__ == "__main__":
    main()
