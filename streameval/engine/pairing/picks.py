"""Which forecasts each series holds. Prices play no part in it.

A pick is a forecast that a series keeps. One that lost to a newer issue (in `latest`), or to a nearer point of
its own issue (in a horizon), can never return, and is dropped. One that is kept but not `chosen` can.
"""

import numpy as np

from streameval.engine.pairing.horizons import LATEST
from streameval.engine.state import State
from streameval.model.arrays import Ints, Mask, Rows, one_key, run_starts, runs


def add(state: State, forecasts: Rows, changed_from: Ints) -> None:
    """Take forecasts sorted by feed, issue and target. Lowers `changed_from`, by series, to the first change."""
    in_force = forecasts.at(_in_force(forecasts["feed"], forecasts["target"]))
    _add_latest(state, _as_picks(state, in_force, LATEST), changed_from)
    horizon = forecasts["horizon"]
    if horizon.any():
        # An issue's points of one horizon lie side by side, so most are dropped before anything is sorted.
        rivals = runs(forecasts["feed"], forecasts["issued"], horizon)
        taken = forecasts.at(_nearest(forecasts, state.horizons.lead[horizon], *rivals) & (horizon != LATEST))
        _add_to_horizons(state, _as_picks(state, taken, taken["horizon"]), changed_from)


def holds(state: State, forecasts: Rows) -> Mask:
    """Whether a series already has a value for each forecast's issue and target."""
    held = np.zeros(forecasts.size, dtype=np.bool_)
    seen = np.flatnonzero(forecasts["issued"] <= state.feeds["last_issued"][forecasts["feed"]])
    if len(seen):
        rows = forecasts.at(seen)
        for horizon in (LATEST, rows["horizon"]):
            series = state.series_numbers[state.slot(rows["feed"], horizon)]
            first, end = (state.picks.find(series, rows["target"] + after) for after in (0, 1))
            rivals = state.picks.read(seen, first, end)
            held[rivals["owner"][rivals["issued"] == forecasts["issued"][rivals["owner"]]]] = True
    return held


def _as_picks(state: State, forecasts: Rows, horizon: Ints | int) -> Rows:
    return Rows(
        owner=state.series_numbers[state.slot(forecasts["feed"], horizon)],
        chosen=np.zeros(forecasts.size, dtype=np.bool_),
        **{name: forecasts[name] for name in ("target", "issued", "value")},
    )


def _add_latest(state: State, new: Rows, changed_from: Ints) -> None:
    picks = state.picks
    new = new.sorted_by("owner")
    starts, _ = runs(new["owner"])
    series = new["owner"][starts]
    # The pick before the new ones may turn out a near-duplicate, and the one before that gives its step.
    cut = picks.find(series, new["target"][starts]) - 2
    has_context = cut >= picks.start[series]
    cut = np.maximum(cut, picks.start[series])
    rows = picks.read(series, cut, picks.end(series)).then(new).sorted_by("owner", "issued", "target")
    rows = _drop(rows, _in_force(rows["owner"], rows["target"]), changed_from)
    chosen = ~_near_duplicate(rows)
    context = runs(rows["owner"])[0][has_context]
    chosen[context] = rows["chosen"][context]
    picks.write(series, cut, _choose(rows, chosen, changed_from))


def _in_force(owners: Ints, targets: Ints) -> Mask:
    """With each owner's rows in order of issue and target: those whose target is before that of all later rows."""
    # Each owner is lifted above those before it, so that one running minimum serves them all.
    lifted = one_key(owners, targets)
    earliest_later = np.minimum.accumulate(lifted[::-1])[::-1]
    return np.append(lifted[:-1] < earliest_later[1:], True)


def _near_duplicate(rows: Rows) -> Mask:
    """The last of an issue's several picks, if the next issue starts less than half its step later."""
    step = np.diff(rows["target"])
    same_series = ~run_starts(rows["owner"])[1:]
    same_issue = ~run_starts(rows["owner"], rows["issued"])[1:]
    near = np.zeros(rows.size, dtype=np.bool_)
    near[1:-1] = same_issue[:-1] & same_series[1:] & ~same_issue[1:] & (2 * step[1:] < step[:-1])
    return near


def _add_to_horizons(state: State, new: Rows, changed_from: Ints) -> None:
    picks = state.picks
    new = new.sorted_by("owner")
    starts, _ = runs(new["owner"])
    series = new["owner"][starts]
    # An issue seen before may have a pick already, anywhere in the horizon's band.
    seen = new["issued"] <= state.feeds["last_issued"][state.series["feed"][new["owner"]]]
    earliest = np.where(seen, new["issued"] + _lead(state, new) * 2 // 3, new["target"])
    cut = picks.find(series, np.minimum.reduceat(earliest, starts))
    rows = picks.read(series, cut, picks.end(series)).then(new).sorted_by("owner", "issued")
    of_issue = _nearest(rows, _lead(state, rows), *runs(rows["owner"], rows["issued"]))
    rows = _drop(rows, of_issue, changed_from).sorted_by("owner", "target")
    of_target = _nearest(rows, _lead(state, rows), *runs(rows["owner"], rows["target"]))
    picks.write(series, cut, _choose(rows, of_target, changed_from))


def _lead(state: State, rows: Rows) -> Ints:
    lead: Ints = state.horizons.lead[state.series["horizon"][rows["owner"]]]
    return lead


def _nearest(rows: Rows, horizon_lead: Ints, starts: Ints, lengths: Ints) -> Mask:
    """Of each run of rows, the one nearest its horizon: the shorter lead, and then the last."""
    if len(starts) == rows.size:
        return np.ones(rows.size, dtype=np.bool_)
    off = rows["target"] - rows["issued"] - horizon_lead
    miss = 2 * np.abs(off) + (off > 0)
    best = np.flatnonzero(miss == np.repeat(np.minimum.reduceat(miss, starts), lengths))
    if len(best) > len(starts):
        best = best[np.searchsorted(best, starts + lengths) - 1]
    nearest = np.zeros(rows.size, dtype=np.bool_)
    nearest[best] = True
    return nearest


def _drop(rows: Rows, kept: Mask, changed_from: Ints) -> Rows:
    _note(rows, rows["chosen"] & ~kept, changed_from)
    return rows.at(kept)


def _choose(rows: Rows, chosen: Mask, changed_from: Ints) -> Rows:
    _note(rows, rows["chosen"] != chosen, changed_from)
    return Rows(rows, chosen=chosen)


def _note(rows: Rows, changed: Mask, changed_from: Ints) -> None:
    np.minimum.at(changed_from, rows["owner"][changed], rows["target"][changed])
