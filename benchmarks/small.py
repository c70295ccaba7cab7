"""Small work, where starting up is most of the time."""

import subprocess
import tempfile
from pathlib import Path

import streameval
from benchmarks import harness, markets
from benchmarks.harness import median_seconds, timed


def command(*arguments):
    return median_seconds(
        lambda: subprocess.run([harness.STREAMEVAL, *arguments], capture_output=True, check=True)
    )


def main():
    market = markets.ticks(symbols=1, count=100, issue_every=1)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("prices.csv", "forecasts.csv")]
        frames = market.frames()
        for frame, path in zip(frames, paths, strict=True):
            frame.write_csv(path)
        seconds = {
            "`--help`": command("score", "--help"),
            "`score` on 100 prices and 100 forecasts": command(
                "score", "--prices", paths[0], "--forecasts", paths[1]
            ),
            "the same from Python, once imported": median_seconds(lambda: streameval.score(*frames)),
        }
    market = markets.desk(symbols=10)
    with harness.broker() as broker, harness.daemon(broker) as daemon:

        def start():
            daemon.stop()
            return timed(daemon.start)[0]

        seconds["start to ready, with nothing stored"] = sorted(start() for _ in range(3))[1]
        harness.flood(broker, daemon, market.messages(), market.records)
        seconds["restart to ready, with a session of 10 symbols"] = sorted(start() for _ in range(3))[1]
        seconds["its `/api/scores`, the first time"] = timed(daemon.scores)[0]
    harness.print_table(
        ("work", "time"), ((name, f"{taken * 1e3:,.0f} ms") for name, taken in seconds.items())
    )


if __name__ == "__main__":
    main()
