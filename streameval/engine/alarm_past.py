"""What is normal for a series: its mean score, and how far sums of its scores stray by chance.

Overlapping horizons and daily patterns make neighbouring scores alike, so that a sum of many strays further
than their variance suggests. The variance is therefore measured on batches of several lengths, and the
greatest counts. The normal changes only at reviews, which fall at fixed counts of pairs.
"""

import numpy as np

from streameval.engine.alarm_runs import UNIT, Ints, Runs, State

_LENGTHS = np.array([1, 4, 16, 64, 256])
_FEWEST_BATCHES = 10
_FIRST_REVIEW = 160
_FEWEST_INDEPENDENT = 40
_MEMORY = 100_000  # pairs
# A forecast that hugs its benchmark has next to no variance, and any trifle would be significant.
_LEAST_SPREAD = 0.05
_DOUBT = 1.0  # standard errors of the mean score, given to the model
LONGEST_WAIT = 8192

PAST_FIELDS = [
    ("learned", np.int64),
    ("reviewed", np.int64),  # `learned` at the last review
    ("totals", np.int64, 2),  # of weighted score and of weight, over all learned pairs
    ("batch_starts", np.int64, 2 * len(_LENGTHS)),  # `totals` where each length's open batch began
    ("moments", np.float64, 6 * len(_LENGTHS)),  # by length, sums over closed batches: see `learn`
    ("normal", np.float64),  # the mean score
    ("spread", np.float64),  # the long-run deviation of a score; 0 until there is enough past
    ("mean_weight", np.float64),
]


def until_review(state: State, ids: Ints) -> Ints:
    reviewed = state["reviewed"][ids]
    due = np.maximum(reviewed + np.minimum(reviewed // 2, LONGEST_WAIT), _FIRST_REVIEW)
    remaining: Ints = due - state["learned"][ids]
    return remaining


def learn(state: State, ids: Ints, runs: Runs, weighted: Ints, weight: Ints, taken: Ints) -> None:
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
    state["moments"].reshape(-1, len(_LENGTHS), 6)[owner, kind] += np.array(moments).T

    state["learned"][ids] = learned + taken
    if len(due := ids[until_review(state, ids) == 0]):
        _review(state, due)


def _review(state: State, ids: Ints) -> None:
    count, s, w, ss, sw, ww = state["moments"][ids].reshape(len(ids), -1, 6).T
    pairs, mean, mean_weight = count[0], s[0] / w[0], w[0] / count[0]
    variances = (ss - 2 * mean * sw + mean * mean * ww) / np.maximum(count - 1, 1) / _LENGTHS[:, None]
    variances = np.maximum(variances * (count >= _FEWEST_BATCHES), _LEAST_SPREAD**2)
    long_run = variances.max(axis=0)
    spread = np.sqrt(long_run) / mean_weight
    enough = (state["spread"][ids] > 0) | (pairs * variances[0] / long_run >= _FEWEST_INDEPENDENT)

    state["normal"][ids] = mean + _DOUBT * spread / np.sqrt(pairs)
    state["spread"][ids] = spread * enough
    state["mean_weight"][ids] = mean_weight
    state["reviewed"][ids] = state["learned"][ids]
    state["moments"][ids] *= np.minimum(_MEMORY / pairs, 1)[:, None]
