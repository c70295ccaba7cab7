"""Which forecasts each series holds. Prices play no part in it.

A pick is a forecast that a series keeps. One that lost to a newer issue (in `latest`), or to a nearer point of
its own issue (in a horizon), can never return, and is dropped. One that is kept but not `chosen` can.
"""

import numpy as np

from streameval.engine.names import Names
from streameval.engine.pairing.horizons import LATEST_NUMBER
from streameval.model.arrays import FOREVER, NEVER, Ints, Mask, Rows, one_key, run_starts, runs, totals
from streameval.model.frames import PAYLOAD

FORECAST_COLUMNS = {"target": np.int64, "issued": np.int64, **dict.fromkeys(PAYLOAD, np.float64)}


class Picks:
    first_issued: Ints  # of each stream, over all that it has sent
    last_issued: Ints
    last_target: Ints

    def __init__(self, names: Names) -> None:
        self._names = names
        names.streams.declare(self, first_issued=FOREVER, last_issued=NEVER, last_target=NEVER)
        self.stored = names.series.declare_timelines("picks", {**FORECAST_COLUMNS, "chosen": np.bool_})

    def add(self, forecasts: Rows, changed_from: Ints) -> None:
        """Take forecasts sorted by stream, issue and target.

        `changed_from` holds, for each series, the earliest target whose pair has to be made again. It is moved
        back to wherever a series now has other picks.
        """
        stream, horizon = forecasts["stream"], forecasts["horizon"]
        in_force = forecasts.at(_in_force(stream, forecasts["target"]))
        self._add_latest(self._as_picks(in_force, LATEST_NUMBER), changed_from)
        if horizon.any():
            # An issue's points of one horizon lie side by side, so most are dropped before anything is sorted.
            rivals = runs(stream, forecasts["issued"], horizon)
            nearest = _nearest(forecasts, self._names.horizons.lead[horizon], *rivals)
            taken = forecasts.at(nearest & (horizon != LATEST_NUMBER))
            self._add_to_horizons(self._as_picks(taken, taken["horizon"]), changed_from)
        self.note_extent(forecasts)

    def note_extent(self, forecasts: Rows) -> None:
        """For forecasts sorted by stream."""
        starts, _ = runs(forecasts["stream"])
        streams = forecasts["stream"][starts]
        np.minimum.at(self.first_issued, streams, np.minimum.reduceat(forecasts["issued"], starts))
        np.maximum.at(self.last_issued, streams, np.maximum.reduceat(forecasts["issued"], starts))
        np.maximum.at(self.last_target, streams, np.maximum.reduceat(forecasts["target"], starts))

    def count_after(self, times: Ints) -> Ints:
        """How many forecasts each symbol has stored with a target after its time."""
        names, series = self._names, np.arange(len(self._names.series))
        counts = self.stored.end(series) - self.stored.find(series, times[names.symbol_of_series] + 1)
        # A forecast in force is mostly in a horizon too, and should count once.
        latest, in_horizons = (
            totals(names.stream_of_series, len(names.streams), counts * which)
            for which in (names.horizon_of_series == LATEST_NUMBER, names.horizon_of_series != LATEST_NUMBER)
        )
        return totals(names.symbol_of_stream, len(names.symbols), np.maximum(latest, in_horizons))

    def holds(self, forecasts: Rows) -> Mask:
        """Whether a series already has a value for each forecast's issue and target."""
        held = np.zeros(forecasts.size, dtype=np.bool_)
        seen = np.flatnonzero(forecasts["issued"] <= self.last_issued[forecasts["stream"]])
        if len(seen):
            rows = forecasts.at(seen)
            for horizon in (LATEST_NUMBER, rows["horizon"]):
                series = self._names.find_series(rows["stream"], horizon)
                first, end = (self.stored.find(series, rows["target"] + after) for after in (0, 1))
                rivals = self.stored.read(seen, first, end)
                held[rivals["owner"][rivals["issued"] == forecasts["issued"][rivals["owner"]]]] = True
        return held

    def _as_picks(self, forecasts: Rows, horizon: Ints | int) -> Rows:
        return Rows(
            owner=self._names.find_series(forecasts["stream"], horizon),
            chosen=np.zeros(forecasts.size, dtype=np.bool_),
            **{name: forecasts[name] for name in FORECAST_COLUMNS},
        )

    def _add_latest(self, new: Rows, changed_from: Ints) -> None:
        picks = self.stored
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

    def _add_to_horizons(self, new: Rows, changed_from: Ints) -> None:
        picks = self.stored
        new = new.sorted_by("owner")
        starts, _ = runs(new["owner"])
        series = new["owner"][starts]
        # An issue seen before may have a pick already, anywhere in the horizon's band.
        seen = new["issued"] <= self.last_issued[self._names.stream_of_series[new["owner"]]]
        earliest = np.where(seen, new["issued"] + self._lead(new) * 2 // 3, new["target"])
        cut = picks.find(series, np.minimum.reduceat(earliest, starts))
        rows = picks.read(series, cut, picks.end(series)).then(new).sorted_by("owner", "issued")
        of_issue = _nearest(rows, self._lead(rows), *runs(rows["owner"], rows["issued"]))
        rows = _drop(rows, of_issue, changed_from).sorted_by("owner", "target")
        of_target = _nearest(rows, self._lead(rows), *runs(rows["owner"], rows["target"]))
        picks.write(series, cut, _choose(rows, of_target, changed_from))

    def _lead(self, picks: Rows) -> Ints:
        lead: Ints = self._names.horizons.lead[self._names.horizon_of_series[picks["owner"]]]
        return lead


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
