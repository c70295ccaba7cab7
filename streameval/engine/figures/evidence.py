"""What a verdict rests on: the test against luck, and the signs that a good relative MAE is an illusion."""

import numpy as np
import polars as pl

from streameval.engine.figures.significance import significance
from streameval.model.arrays import Floats, Ints, Mask, Rows, offsets, spans
from streameval.model.durations import SECOND

# What only the verdict reads, and no output shows.
WORKINGS = ("trimmed_relative_mae", "oddness", "odd_price", "odd_time", "stale_seconds", "off_scale")
_TRIMMED_SHARE, _LEAST_TRIMMED = 0.01, 2
_ROUNDING = 1e-6  # a base's age is stored in single precision
_OFF_SCALE_TIMES, _OFF_SCALE_PAIRS = 20, 20


def evidence(pairs: Rows, lengths: Ints, benchmarks: Rows) -> dict[str, Floats]:
    """For windows laid end to end, none of them empty. NaN is undefined.

    `pairs` has target, issued, lead, forecast, actual, benchmark and base_age. `benchmarks` is as in `Windows`.
    """
    starts = offsets(lengths)
    target, issued, actual = pairs["target"], pairs["issued"], pairs["actual"]
    error, yardstick = np.abs(pairs["forecast"] - actual), np.abs(pairs["benchmark"] - actual)
    compared = ~np.isnan(yardstick)
    count = np.add.reduceat(compared, starts, dtype=np.int64)
    complete = compared.all()

    def mean(values: Floats) -> Floats:
        own = values if complete else np.where(compared, values, 0)
        return np.add.reduceat(own, starts, dtype=np.float64) / count

    with np.errstate(all="ignore"):
        mae, benchmark_mae, base_age = mean(error), mean(yardstick), mean(pairs["base_age"])
        stale = benchmarks["is_base"] & (base_age > (1 + _ROUNDING) * mean(pairs["lead"]) / SECOND)
        ahead = mae < benchmark_mae
        trimmed, oddness, odd_price, odd_time = np.full((4, len(lengths)), np.nan)
        if ahead.any():
            kept = np.flatnonzero(compared & np.repeat(ahead, lengths))
            trimmed[ahead], oddness[ahead], worst = _trimmed(
                error[kept], yardstick[kept], count[ahead], benchmark_mae[ahead]
            )
            odd_price[ahead], odd_time[ahead] = _odd_one(
                pairs.at(kept[worst]), benchmarks.at(ahead), mean(actual)[ahead]
            )
        off_scale = _off_scale(error, actual, lengths, np.where(benchmarks["is_own"], np.nan, benchmark_mae))
    return significance(starts, target, issued, pairs["forecast"], actual, pairs["benchmark"]) | {
        "compared_pairs": count.astype(np.float64),
        "compared_mae": mae,
        "benchmark_mae": benchmark_mae,
        "trimmed_relative_mae": trimmed,
        "oddness": oddness,
        "odd_price": odd_price,
        "odd_time": odd_time,
        "stale_seconds": np.where(stale, base_age, np.nan),
        "off_scale": off_scale.astype(np.float64),
    }


def _trimmed(
    error: Floats, yardstick: Floats, sizes: Ints, benchmark_mae: Floats
) -> tuple[Floats, Floats, Ints]:
    """Relative MAE without the pairs in which the benchmark errs most.

    Also how many times its very worst error is the mean of the rest, and where that one is.
    """
    starts = offsets(sizes)
    dropped = np.minimum(np.maximum(np.ceil(_TRIMMED_SHARE * sizes), _LEAST_TRIMMED), sizes).astype(np.int64)
    # Sorting is dear, so only the large errors are sorted, wherever there are enough of them.
    large = yardstick >= np.repeat(2 * benchmark_mae, sizes)
    large |= np.repeat(np.add.reduceat(large, starts, dtype=np.int64) < dropped, sizes)
    candidates, counts = np.flatnonzero(large), np.add.reduceat(large, starts, dtype=np.int64)
    keys = pl.DataFrame({"window": np.repeat(starts, counts), "size": -yardstick[candidates]})
    order = keys.select(pl.arg_sort_by("window", "size", maintain_order=True)).to_series().to_numpy()
    rest = np.ones(len(error))
    rest[candidates[order[spans(offsets(counts), dropped)]]] = 0
    own, theirs = (np.add.reduceat(errors * rest, starts) for errors in (error, yardstick))
    worst = candidates[order[offsets(counts)]]
    return own / theirs, yardstick[worst] * (sizes - dropped) / theirs, worst


def _odd_one(worst: Rows, benchmarks: Rows, usual_price: Floats) -> tuple[Floats, Floats]:
    """A bad tick is once an actual and once a benchmark. Of the two in a pair, the stranger, and its time."""
    is_actual = np.abs(worst["actual"] - usual_price) >= np.abs(worst["benchmark"] - usual_price)
    stamped = worst["issued"] - np.rint(worst["base_age"].astype(np.float64) * SECOND)
    return (
        np.where(is_actual, worst["actual"], worst["benchmark"]),
        np.where(
            is_actual,
            worst["target"],
            np.where(benchmarks["is_base"], stamped, worst["target"] - benchmarks["lag"]),
        ),
    )


def _off_scale(error: Floats, actual: Floats, lengths: Ints, benchmark_mae: Floats) -> Mask:
    """Whether the errors are as large as the prices and dwarf their moves, as those of returns would be."""
    starts = offsets(lengths)
    steps = np.abs(np.diff(actual, prepend=0))
    steps[starts] = 0
    mean_step = np.add.reduceat(steps, starts) / (lengths - 1)
    bar = _OFF_SCALE_TIMES * np.where(np.isnan(benchmark_mae), mean_step, benchmark_mae)
    # A median is at most twice the mean, which spares nearly every window the search for one.
    found: Mask = 2 * np.add.reduceat(error, starts) / lengths > bar
    if found.any():
        at = spans(starts[found], lengths[found])
        columns = {
            "window": np.repeat(starts[found], lengths[found]),
            "error": error[at],
            "price": actual[at],
        }
        size, half = pl.col("error"), pl.col("price").abs() / 2
        enough = (pl.len() >= _OFF_SCALE_PAIRS) | (size > half).all()
        medians = (
            pl.DataFrame(columns)
            .group_by("window", maintain_order=True)
            .agg(size.median(), gross=enough & (size.median() > half.median()))
        )
        found[found] = medians["gross"].to_numpy() & (medians["error"].to_numpy() > bar[found])
    return found
