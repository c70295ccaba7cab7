"""What the automatic benchmark, ranks and the terminal view cost, in CPU time: python -m benchmarks.judging"""

import io
import time

import numpy as np
from rich.console import Console

import streameval
from benchmarks import harness, markets
from benchmarks.refresh import stretches
from streameval.judge import rows
from streameval.model.durations import HOUR, MINUTE
from streameval.outputs.terminal import Terminal
from tests import feeding


def least_cpu(work, times=3):
    def once():
        began = time.process_time()
        work()
        return time.process_time() - began

    return min(once() for _ in range(times))


def live(market, benchmark):
    """Seconds to take the market an hour at a time, with a refresh and a pruning after each; and the bytes kept."""
    batches, kept = list(stretches(market, HOUR)), []

    def work():
        engine = feeding.engine(benchmark=benchmark)
        for batch in batches:
            engine.ingest(*batch)
            engine.results()
            engine.prune()
        kept.append(sum(table.estimated_size() for _, table in engine.export()))

    return least_cpu(work), kept[0]


def ranking(models, share):
    """Each model has that share of a year's hours."""
    prices, forecasts = markets.Market(1, 8760, tick=HOUR, models=models, steps=1, step=HOUR).frames()
    desk = feeding.desk(windows="365d", horizons="none")
    list(desk.route(prices, forecasts.filter(np.random.default_rng(0).random(forecasts.height) < share)))
    desk.results()
    return least_cpu(lambda: rows.scores(desk))


def terminal(symbols, models):
    prices, forecasts = markets.Market(symbols, 30, models=models, steps=5).frames()
    scores = streameval.score(prices, forecasts, windows="20,all", horizons="1m,3m,5m")
    rules, _ = feeding.markets()
    seconds = least_cpu(lambda: Terminal(Console(file=io.StringIO(), width=120), rules).show(scores))
    return f"the terminal view of {scores.height:,} rows, with {symbols:,} symbols", f"{seconds:.2f} s", ""


def main():
    table = []
    for name, market in (
        ("leads up to 15m", markets.desk(symbols=10, minutes=2 * 1440)),
        ("leads up to 75m", markets.desk(symbols=10, minutes=2 * 1440, issue_every=5, step=5 * MINUTE)),
    ):
        for benchmark in ("no-change", "auto"):
            seconds, size = live(market, benchmark)
            table.append(
                (f"two days of 10 symbols, {name}, {benchmark}", f"{seconds:.2f} s", f"{size:,} bytes")
            )
    for models, share in ((50, 1), (50, 0.9), (500, 1)):
        name = f"verdicts and ranks of {models} models, each with {share:.0%} of a year's hours"
        table.append((name, f"{ranking(models, share):.2f} s", ""))
    table += [terminal(2000, 5), terminal(10, 1000)]
    harness.print_table(("work", "CPU time", "state"), table)


if __name__ == "__main__":
    main()
