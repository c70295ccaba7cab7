"""Curves cut down to what a screen can show. Times are sorted microseconds."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streameval.model.durations import MINUTE

Times = NDArray[np.int64]
Positions = NDArray[np.intp]

_MOST_GAPS = 1000


def usual_step(times: Times) -> int:
    # Above the median, so that a feed that comes in bursts does not look full of holes.
    return int(np.quantile(np.diff(times), 0.75, method="lower")) if len(times) > 1 else 0


def gaps(times: Times) -> Positions:
    """The positions after which nothing came for unusually long: a closed market, or a hole in the feed."""
    steps = np.diff(times)
    long = np.flatnonzero(steps > max(5 * usual_step(times), MINUTE))
    return np.sort(long[np.argsort(steps[long])[-_MOST_GAPS:]])


def extremes(values: NDArray[np.float64], points: int) -> Positions:
    """The positions of both ends, and of the lowest and highest value in each of `points / 2` stretches."""
    if len(values) <= points:
        return np.arange(len(values))
    length = -(-len(values) // (points // 2))
    stretches = np.pad(values, (0, -len(values) % length), mode="edge").reshape(-1, length)
    starts = np.arange(0, len(values), length)
    lowest, highest = starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1)
    return np.unique(np.concatenate([[0, len(values) - 1], lowest, highest]))


def curve(
    times: Times, values: NDArray[np.float64], zoom: tuple[int, int] | None, points: int
) -> tuple[pl.DataFrame, bool]:
    """The `time` and `value` to draw, with a null to break the line at each gap; and if it is thinned."""
    breaks = gaps(times)
    start, end = 0, len(times)
    if zoom:  # with a point beyond each edge, so that the line reaches it
        start = max(int(np.searchsorted(times, zoom[0])) - 1, 0)
        end = min(int(np.searchsorted(times, zoom[1], side="right")) + 1, end)
        breaks = breaks[(breaks >= start) & (breaks + 1 < end)]
    kept = np.union1d(start + extremes(values[start:end], points), np.append(breaks, breaks + 1))
    after = np.searchsorted(kept, breaks + 1)
    drawn = {
        "time": np.insert(times[kept], after, times[breaks]),
        "value": np.insert(values[kept], after, np.nan),
    }
    return pl.DataFrame(drawn, nan_to_null=True), len(kept) < end - start
