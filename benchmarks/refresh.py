"""The engine alone: what one more tick of each symbol costs, and how that grows. Each row has its own process."""

import multiprocessing
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from unittest import mock

import numpy as np
import polars as pl

from benchmarks import harness, markets
from streameval.engine.figures import measure as measuring
from streameval.engine.figures.windows import read_windows
from streameval.model.durations import MINUTE, SECOND
from streameval.model.figures import FIGURES
from tests import feeding

ROUNDS = 5
DESK = markets.desk(symbols=50, minutes=410)
TICKS = markets.ticks(symbols=50, count=6_050)
EVERY_MINUTE = ",".join(f"{minutes}m" for minutes in range(1, 41))


def stretches(market, length):
    """The market as live batches that each cover `length`, made as they are needed so that memory is the engine's."""
    ticks = length // market.tick
    for number, first in enumerate(range(0, market.ticks, ticks)):
        stretch = replace(market, ticks=min(ticks, market.ticks - first), seed=number)
        yield [
            frame.with_columns(
                pl.col(pl.Int64) + first * market.tick, arrival=pl.lit(2 * markets.START), retained=False
            )
            for frame in stretch.frames()
        ]


def measure(parts, share=1.0, every=MINUTE, **settings):
    """Fill the windows; then, each round, a `share` of the symbols moves on by `every`."""
    engine, rounds = feeding.engine(**settings), [[] for _ in range(ROUNDS)]
    for market in parts:
        history = replace(market, ticks=market.ticks - ROUNDS * every // market.tick)
        for number, batch in enumerate(
            stretches(history, max(100_000 * market.ticks // market.records // 10, 1) * 10 * market.tick)
        ):
            engine.ingest(*batch)
            if number % 5 == 0:
                engine.prune()
        moving = replace(market, symbols=round(market.symbols * share), ticks=market.ticks - history.ticks)
        for batches, batch in zip(rounds, stretches(moving, every), strict=True):
            batches.append(
                [frame.with_columns(pl.col(pl.Int64) + history.ticks * market.tick) for frame in batch]
            )
    engine.results()
    seconds = []
    for batches in rounds:
        frames = [pl.concat(kind) for kind in zip(*batches, strict=True)]
        taken, results = harness.timed(lambda frames=frames: engine.ingest(*frames) and engine.results())
        seconds.append(taken)
    series = results.scores.group_by("symbol", "model", "horizon").agg(pl.col("pairs").max())
    return (
        f"{series.height:,}",
        f"{series['pairs'].sum():,}",
        f"{statistics.median(seconds) * 1e3:,.0f} ms",
        f"{harness.peak_mebibytes([os.getpid()]):,.0f} MiB",
    )


def row(name, *parts, **options):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as process:
        return name, *process.submit(measure, parts, **options).result()


def unmergeable_share():
    """Of a refresh's time, what is left if only the figures that blocks cannot merge are computed."""
    engine = feeding.engine()
    engine.ingest(*markets.desk(symbols=5, minutes=4100).frames())
    state = engine._state
    windows = np.arange(len(state.names.series)), state.pairs.stored.start, state.pairs.stored.length

    def seconds():
        return harness.median_seconds(
            lambda: measuring.measure(read_windows(state, *windows), state.rules), 15
        )

    whole, median = seconds(), {"median_ae": FIGURES["median_ae"].expression}
    with mock.patch.multiple(measuring, _AGGREGATES=median, MEASURED=tuple(median)):
        return seconds() / whole


def main():
    large, busy = (
        replace(DESK, symbols=500),
        replace(TICKS, symbols=1, name="busy", tick=1000, ticks=605_000, issue_every=10),
    )
    harness.print_table(
        ("work", "series", "pairs", "a refresh", "peak memory"),
        [
            row("a desk of 50 symbols", DESK),
            row("ten times the symbols", large),
            row("the same, when 1% of them change", large, share=0.01),
            row("ten times the window", replace(DESK, ticks=4100), windows="20,10h,10d"),
            row("ten times the horizons", replace(DESK, steps=40), horizons=EVERY_MINUTE),
            row("50 symbols at 10 ticks a second", TICKS, every=SECOND),
            row(
                "ten times the tick rate",
                replace(TICKS, tick=SECOND // 100, ticks=60_500, issue_every=100),
                every=SECOND,
            ),
            row("one more symbol, with 1,000 ticks and 100 forecasts a second", TICKS, busy, every=SECOND),
        ],
    )
    share = unmergeable_share()
    print(f"With only the median, the turning points and the verdicts, a refresh takes {share:.0%} as long.")


if __name__ == "__main__":
    main()
