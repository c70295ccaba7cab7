"""What is normal for a series: its mean score, and how far sums of its scores stray by chance.

Overlapping horizons and daily patterns make neighbouring scores alike, so that a sum of many strays further
than their variance suggests. The variance is therefore measured on batches of several lengths, and the
greatest counts. The normal changes only at reviews, which fall at fixed counts of pairs.
"""

import numpy as np

from streameval.engine.alarm.sums import UNIT, Columns, Runs
from streameval.model.arrays import Ints, Mask

_LENGTHS = np.array([1, 4, 16, 64, 256])
_MOMENTS = (-1, len(_LENGTHS), 6)
_FEWEST_BATCHES = 10
_FIRST_REVIEW = 160
_MEMORY = 100_000  # pairs
# A forecast that hugs its benchmark has next to no variance, and any trifle would be significant.
_LEAST_VARIANCE = 0.05**2
_ROUNDING = 1e-8
_ALIKE_IF_CONSTANT = 5  # a cautious guess, since scores that never vary show no correlation
_DOUBT = 15  # a past worth this many independent pairs has its variance doubled
LONGEST_WAIT = 8192

PAST_FIELDS = [
    ("learned", np.int64),
    ("reviewed", np.int64),  # `learned` at the last review
    ("totals", np.int64, 2),  # of weighted score and of weight, over all learned pairs
    ("batch_starts", np.int64, 2 * len(_LENGTHS)),  # `totals` where each length's open batch began
    ("moments", np.float64, 6 * len(_LENGTHS)),  # by length, sums over closed batches: see `learn`
    ("normal", np.float64),  # the mean score, plus its standard error
    ("spread", np.float64),  # the long-run deviation of a score; 0 until there is enough past
    ("variance", np.float64),  # of one weighted score
    ("mean_weight", np.float64),
]


def until_review(state: Columns, ids: Ints) -> Ints:
    reviewed = state["reviewed"][ids]
    due = np.maximum(reviewed + np.minimum(reviewed // 2, LONGEST_WAIT), _FIRST_REVIEW)
    remaining: Ints = due - state["learned"][ids]
    return remaining


def learn(state: Columns, ids: Ints, runs: Runs, weighted: Ints, weight: Ints, taken: Ints) -> None:
    """Adds the first `taken` pairs of each run, which go no further than its next review."""
    learned = state["learned"][ids]
    totals = [runs.totals(steps, state["totals"][ids, i]) for i, steps in enumerate((weighted, weight))]
    filled = learned[:, None] % _LENGTHS
    closing = (filled + taken[:, None]) // _LENGTHS
    run, kind = closing.nonzero()
    batches, owner, length = Runs(closing[run, kind]), ids[run], _LENGTHS[kind]
    ends = batches.count_from(runs.firsts[run] + length - filled[run, kind] - 1, length)

    sums = []
    for i, running in enumerate(totals):
        state["totals"][ids, i] = running[runs.firsts + taken - 1]
        at_end = running[ends]
        at_start = np.append(0, at_end[:-1])
        at_start[batches.firsts] = state["batch_starts"][owner, 2 * kind + i]
        state["batch_starts"][owner, 2 * kind + i] = at_end[batches.lasts]
        sums.append((at_end - at_start) / UNIT)
    s, w = sums
    moments = [batches.sizes, *(np.add.reduceat(x, batches.firsts) for x in (s, w, s * s, s * w, w * w))]
    state["moments"].reshape(_MOMENTS)[owner, kind] += np.array(moments).T

    state["learned"][ids] = learned + taken


def review(state: Columns, ids: Ints, calm: Mask) -> None:
    """Works out the normal afresh for the series that are calm. The others wait for their next review."""
    state["reviewed"][ids] = state["learned"][ids]
    ids = ids[calm]
    count, s, w, ss, sw, ww = state["moments"].reshape(_MOMENTS)[ids].T
    pairs, mean, mean_weight = count[0], s[0] / w[0], w[0] / count[0]
    lengths, usable = _LENGTHS[:, None], count >= _FEWEST_BATCHES
    variances = (ss - 2 * mean * sw + mean * mean * ww) / np.maximum(count - 1, 1) / lengths
    variances = np.maximum(variances * usable, _ROUNDING)
    variance = np.maximum(variances[0], _LEAST_VARIANCE)

    # This many neighbouring pairs say as much as one. Only batches several times as long can measure it.
    alike = np.where(variances[0] > _ROUNDING, variances.max(axis=0) / variances[0], _ALIKE_IF_CONSTANT)
    enough = (3 * alike <= (lengths * usable).max(axis=0)) | usable[-1] | (state["spread"][ids] > 0)
    # A short past is uncertain in both its variance and its mean. The model gets the benefit of the doubt.
    spread = np.sqrt(variance * alike * (1 + _DOUBT * alike / pairs)) / mean_weight
    state["normal"][ids] = mean + spread / np.sqrt(pairs)
    state["spread"][ids] = spread * enough
    state["variance"][ids] = variance
    state["mean_weight"][ids] = mean_weight
    state["moments"][ids] *= np.minimum(_MEMORY / pairs, 1)[:, None]
