"""Better than the benchmark, or luck? An interval for relative MAE, and a Diebold-Mariano test.

Both rest on the Newey-West (Bartlett) variance of a mean, with a bandwidth of √n pairs or three times the
overlap of the horizons, whichever is more. So wide a bandwidth makes the variance itself uncertain, which
Student's t allows for: with the normal distribution, 20 pairs would be called significant far too often.
"""

import math

import numpy as np

from streameval.model.arrays import Floats, Ints, offsets, spans
from streameval.model.figures import SIGNIFICANCE

_NORMAL_975 = 1.959963984540054
_ROUNDING = 1e-12


def significance(
    starts: Ints, target: Ints, issued: Ints, value: Floats, actual: Floats, benchmark: Floats
) -> dict[str, Floats]:
    """`SIGNIFICANCE` for windows laid end to end from `starts`; NaN where a window spans under two bandwidths.

    Pairs whose benchmark is NaN are left out. The p-value is two-sided, for equal mean absolute errors.
    """
    figures = {key: np.full(len(starts), np.nan) for key in SIGNIFICANCE}
    bounds = np.append(starts, len(target))
    error, yardstick, lead = np.abs(value - actual), np.abs(benchmark - actual), target - issued
    if (missing := np.isnan(benchmark)).any():
        kept = np.flatnonzero(~missing)
        bounds = np.searchsorted(kept, bounds)
        error, yardstick, lead, target = error[kept], yardstick[kept], lead[kept], target[kept]
    filled = np.flatnonzero(np.diff(bounds))
    if not len(filled):
        return figures
    starts, sizes = bounds[filled], np.diff(bounds)[filled]
    width = _bandwidth(starts, sizes, target, lead)
    freedom = 1.5 * sizes / width

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        mae, benchmark_mae = (np.add.reduceat(errors, starts) / sizes for errors in (error, yardstick))
        ratio = mae / benchmark_mae
        # The delta method, on the logarithm so that the interval stays above zero.
        residual = error - np.repeat(np.where(benchmark_mae > 0, ratio, 0), sizes) * yardstick
        spread = _standard_error(residual, starts, sizes, width) / np.where(mae > 0, mae, 1)
        factor = np.exp(_student_975(freedom) * spread)

        difference = error - yardstick - np.repeat(mae - benchmark_mae, sizes)
        noise = _standard_error(difference, starts, sizes, width)
        p_value = _student_p((mae - benchmark_mae) / noise, freedom)
        p_value[noise <= _ROUNDING * (mae + benchmark_mae)] = np.nan

        for key, column in zip(SIGNIFICANCE, (ratio / factor, ratio * factor, p_value), strict=True):
            figures[key][filled] = np.where((sizes >= 2 * width) & np.isfinite(column), column, np.nan)
    return figures


def news(gap: Ints, lead: Ints) -> Floats:
    """The share of each pair's lead that the pair `gap` before it did not cover. Overlap is 1 over its mean."""
    return np.minimum(gap / np.maximum(lead, 1), 1)


def _bandwidth(starts: Ints, sizes: Ints, target: Ints, lead: Ints) -> Ints:
    fresh = news(np.diff(target, prepend=0), lead)
    fresh[starts] = 0
    overlap = np.maximum(sizes - 1, 1) / np.maximum(np.add.reduceat(fresh, starts), _ROUNDING)
    width: Floats = np.maximum(np.ceil(np.sqrt(sizes)), np.rint(3 * overlap))
    return np.minimum(width, sizes).astype(np.int64)


def _standard_error(centred: Floats, starts: Ints, sizes: Ints, width: Ints) -> Floats:
    """Of each window's mean. Bartlett's weighted autocovariances add up to the squares of moving sums."""
    # At one scale, and each summing to zero, windows can share a cumulative sum and not disturb each other.
    scale = np.add.reduceat(np.abs(centred), starts) / sizes
    totals = np.zeros(len(centred) + 1)
    np.cumsum(centred / np.repeat(np.where(scale > 0, scale, 1), sizes), out=totals[1:])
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
