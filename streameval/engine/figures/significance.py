"""Better than the benchmark, or luck? An interval for relative MAE, and a Diebold-Mariano test.

Both rest on the Newey-West (Bartlett) variance of a mean, with a bandwidth of √n pairs, or more where pairs
depend on each other. So wide a bandwidth makes the variance itself uncertain, which Student's t allows for:
with the normal distribution, 20 pairs would be called significant far too often.
"""

import math

import numpy as np

from streameval.engine.figures.dependence import bandwidth
from streameval.model.arrays import Floats, Ints, Rows, offsets, spans
from streameval.model.figures import SIGNIFICANCE

_NORMAL_975 = 1.959963984540054
_ROUNDING = 1e-12


def significance(
    starts: Ints, target: Ints, issued: Ints, value: Floats, actual: Floats, benchmark: Floats
) -> dict[str, Floats]:
    """`SIGNIFICANCE` for windows laid end to end from `starts`; NaN where they hold too few observations.

    Pairs whose benchmark is NaN are left out. The p-value is two-sided, for equal mean absolute errors.
    """
    figures = {key: np.full(len(starts), np.nan) for key in SIGNIFICANCE}
    bounds = np.append(starts, len(target))
    pairs = Rows(target=target, issued=issued, error=value - actual, benchmark_error=benchmark - actual)
    if (missing := np.isnan(benchmark)).any():
        kept = np.flatnonzero(~missing)
        bounds, pairs = np.searchsorted(kept, bounds), pairs.at(kept)
    filled = np.flatnonzero(np.diff(bounds))
    if not len(filled):
        return figures
    starts, sizes = bounds[filled], np.diff(bounds)[filled]
    error, yardstick = np.abs(pairs["error"]), np.abs(pairs["benchmark_error"])

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        mae, benchmark_mae = (np.add.reduceat(errors, starts) / sizes for errors in (error, yardstick))
        ratio = mae / benchmark_mae
        width, enough = bandwidth(pairs, starts, sizes, ratio)
        freedom = 1.5 * sizes / width
        # The delta method, on the logarithm so that the interval stays above zero.
        residual = error - np.repeat(np.where(np.isfinite(ratio), ratio, 0), sizes) * yardstick
        spread = _standard_error(residual, starts, sizes, width) / np.where(mae > 0, mae, 1)
        factor = np.exp(_student_975(freedom) * spread)

        difference = error - yardstick - np.repeat(mae - benchmark_mae, sizes)
        noise = _standard_error(difference, starts, sizes, width)
        p_value = _student_p((mae - benchmark_mae) / noise, freedom)
        p_value[noise <= _ROUNDING * (mae + benchmark_mae)] = np.nan

        for key, column in zip(SIGNIFICANCE, (ratio / factor, ratio * factor, p_value), strict=True):
            figures[key][filled] = np.where(enough & np.isfinite(column), column, np.nan)
    return figures


def _standard_error(centred: Floats, starts: Ints, sizes: Ints, width: Ints) -> Floats:
    """Of each window's mean. Bartlett's weighted autocovariances add up to the squares of moving sums."""
    # At one scale, and each summing to zero, windows can share a cumulative sum and not disturb each other.
    scale = np.add.reduceat(np.abs(centred), starts) / sizes
    totals = np.zeros(len(centred) + 1)
    scaled = centred / np.repeat(scale, sizes)
    if not (sound := np.isfinite(scale) & (scale > 0)).all():
        scaled[np.repeat(~sound, sizes)] = 0
    np.cumsum(scaled, out=totals[1:])
    behind = np.arange(1, len(totals)) - np.repeat(width, sizes)
    moving = totals[1:] - totals[np.maximum(behind, np.repeat(starts, sizes), out=behind)]
    squares = np.add.reduceat(moving * moving, starts)

    # The moving sums that hang over the window's end.
    ends = starts + sizes
    hanging = np.repeat(totals[ends], width) - totals[spans(ends - width + 1, width)]
    squares += np.add.reduceat(hanging * hanging, offsets(width))

    share = width / sizes
    lost_to_centring = share - share**2 / 3
    standard_error: Floats = scale * np.sqrt(squares / width / (1 - lost_to_centring)) / sizes
    return standard_error


# Student's t by Bailey's transformation to a normal deviate, which spares a dependency on SciPy. From 3
# degrees of freedom up, a p-value is off by less than 0.001.
def _student_p(t: Floats, freedom: Floats) -> Floats:
    z = np.sqrt(np.log1p(t * t / (freedom + 1 / 12))) * _bailey(freedom)
    return np.fromiter(map(math.erfc, (z / math.sqrt(2)).tolist()), np.float64, len(z))


def _student_975(freedom: Floats) -> Floats:
    return np.sqrt((freedom + 1 / 12) * np.expm1((_NORMAL_975 / _bailey(freedom)) ** 2))


def _bailey(freedom: Floats) -> Floats:
    return (8 * freedom + 1) / (8 * freedom + 9) * np.sqrt(freedom + 19 / 12)
