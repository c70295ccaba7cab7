"""When an alarm clears: a CUSUM of the log odds that scores come from the normal, not from the fault."""

import numpy as np

from streameval.engine.alarm.sums import UNIT, Columns, Runs, whole
from streameval.model.arrays import Floats, Ints, Mask

_WIDEST_GAP = 0.1  # between normal and the worst score that speaks for recovery
_SLACKS = (0.12, 0.4)  # the bounds of that gap, in spreads
_LEAST_TRUST = 0.4
_LOG_ODDS = 2.0

RECOVERY_FIELDS = [
    # Sums over this alarm's pairs: of 1, the excess score, its square, and the log of the errors' size.
    ("fault", np.int64, 4),
    ("pairs_degraded", np.int64),  # in all alarms so far
    ("recovery", np.int64),
]


def find_recovery(
    state: Columns, ids: Ints, runs: Runs, weighted: Ints, weight: Ints, recent: Floats
) -> tuple[Ints, Mask]:
    """Each run's row that clears its alarm, or else its last row; and whether it cleared."""
    normal, spread, variance, mean_weight = (
        state[name][ids].repeat(runs.sizes) for name in ("normal", "spread", "variance", "mean_weight")
    )
    excess, size = (weighted - normal * weight) / UNIT, np.log(recent)
    fault = [
        runs.totals(whole(steps), state["fault"][ids, i])
        for i, steps in enumerate((np.ones_like(size), excess, excess * excess, size))
    ]
    mean_excess, mean_square, usual_size = (totals / fault[0] for totals in fault[1:])

    # A score speaks for recovery when it is nearer to normal than to the fault's mean. A fault whose scores
    # scatter more than the healthy ones did needs to be judged by its own scatter.
    wildness = np.sqrt(np.maximum((mean_square - mean_excess**2) / variance, 1))
    slack = np.clip(np.minimum(mean_excess / mean_weight / 2 / wildness, _WIDEST_GAP) / spread, *_SLACKS)
    # A lively market hides a fault of a fixed size, so more is asked while errors are unusually large.
    slack *= np.clip(np.exp(2 * (usual_size - size)), _LEAST_TRUST, 1)
    evidence = 2 * slack * (slack * weight / UNIT - excess / (spread * wildness)) / mean_weight
    recovery = runs.cusum(whole(evidence), state["recovery"][ids])
    # Every further pair is another chance to clear by luck, so a long fault needs more evidence.
    pairs_degraded = runs.count_from(state["pairs_degraded"][ids] + 1)
    stops, cleared = runs.first(recovery > whole(_LOG_ODDS + np.log(pairs_degraded)))

    state["pairs_degraded"][ids] = pairs_degraded[stops]
    state["recovery"][ids] = recovery[stops] * ~cleared
    for i, totals in enumerate(fault):
        state["fault"][ids, i] = totals[stops] * ~cleared
    return stops, cleared
