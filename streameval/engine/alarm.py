"""The alarm: is a series significantly worse, against its benchmark, than its own past?

While the alarm is off, two CUSUMs add up how far scores exceed the series' normal, one for a slight fault and
one for a gross one, and the past goes on learning. While it is on, the past is frozen, so that a fault never
becomes the normal, and a third CUSUM adds up the evidence of recovery.

Every decision depends only on the pairs before it, so batching changes nothing.
"""

import numpy as np
import polars as pl

from streameval.engine.alarm_past import LONGEST_WAIT, PAST_FIELDS, learn, until_review
from streameval.engine.alarm_runs import UNIT, Floats, Ints, Runs, State
from streameval.engine.alarm_score import SCORE_FIELDS, Scores, score_pairs

# How far above normal, in spreads, a score must be to count against the model. One for each CUSUM.
_SLACKS = np.array([0.15, 0.45])
_MARGIN = 1.0
_RECOVERY_EVIDENCE = 9.0
_RECOVERY_SLACKS = (0.15, 0.4)
_ROWS_AT_ONCE = 1 << 17  # bounds the memory that a large update takes

_FIELDS = [
    *SCORE_FIELDS,
    *PAST_FIELDS,
    ("suspicion", np.int64, len(_SLACKS)),
    ("degraded", np.int64),
    ("since", np.int64),
    ("fault", np.int64, 2),  # the sums of weighted score and of weight since then
    ("recovery", np.int64),
]
_EPISODES = pl.Schema({"series": pl.Int64, "start": pl.Int64, "end": pl.Int64})


class Alarm:
    """The alarms of all series. A series is a small whole number; times are targets, in microseconds."""

    def __init__(self, false_alarms: float) -> None:
        self.false_alarms = false_alarms  # allowed in 10,000 healthy pairs
        self._state: State = {name: np.zeros((0, *shape), kind) for name, kind, *shape in _FIELDS}
        self._ended: list[Ints] = [np.empty((0, len(_EPISODES)), np.int64)]

    def update(
        self, series: Ints, target: Ints, issued: Ints, value: Floats, actual: Floats, benchmark: Floats
    ) -> None:
        """Takes new pairs, sorted by series and then target. `issued` equals `target` where it is unknown."""
        series = series.astype(np.int64, copy=False)
        self._make_room(series[-1:])
        for start in range(0, len(series), _ROWS_AT_ONCE):
            columns = (series, target, issued, value, actual, benchmark)
            scores = score_pairs(self._state, *(column[start : start + _ROWS_AT_ONCE] for column in columns))
            if len(scores.series):
                self._follow(scores)

    def status(self) -> pl.DataFrame:
        """`series`, `degraded` and `level` (from 0 to 1, which fires), for the series with enough past."""
        ids = np.flatnonzero(self._state["spread"])
        degraded = self._state["degraded"][ids] > 0
        level = (self._state["suspicion"][ids] / self._thresholds(ids)).max(axis=1)
        # A level can pass 1 with no alarm when `false_alarms` has just been raised.
        level = np.where(degraded, 1.0, np.minimum(level, 0.999))
        return pl.DataFrame({"series": ids, "degraded": degraded, "level": level})

    def episodes(self) -> pl.DataFrame:
        """`series`, `start` and `end` (null while it lasts) of each time that the alarm was on."""
        ids = np.flatnonzero(self._state["degraded"])
        lasting = pl.DataFrame({"series": ids, "start": self._state["since"][ids]})
        return pl.concat([self._ended_frame(), lasting], how="diagonal").sort("series", "start")

    def prune(self, before: Ints) -> None:
        """Drops the episodes that ended before `before[series]`."""
        ended = np.concatenate(self._ended)
        self._ended = [ended[ended[:, 2] >= before[ended[:, 0]]]]

    def forget(self, series: Ints) -> None:
        for column in self._state.values():
            column[series[series < len(column)]] = 0
        ended = np.concatenate(self._ended)
        self._ended = [ended[~np.isin(ended[:, 0], series)]]

    def export(self) -> dict[str, pl.DataFrame]:
        ids = np.flatnonzero(self._state["learned"] | self._state["last_target"])
        state = pl.DataFrame({"series": ids} | {name: column[ids] for name, column in self._state.items()})
        return {"alarm_state": state, "alarm_episodes": self._ended_frame()}

    def load(self, tables: dict[str, pl.DataFrame]) -> None:
        """Restores `export`'s tables into a fresh alarm."""
        ids = tables["alarm_state"]["series"].cast(pl.Int64).to_numpy()
        self._make_room(ids)
        for name, column in self._state.items():
            column[ids] = tables["alarm_state"][name].to_numpy().reshape(len(ids), *column.shape[1:])
        self._ended = [tables["alarm_episodes"].select(_EPISODES.names()).cast(pl.Int64).to_numpy()]

    def _make_room(self, series: Ints) -> None:
        room = len(self._state["learned"])
        if (needed := series.max(initial=-1) + 1) > room:
            for name, column in self._state.items():
                self._state[name] = np.zeros((max(needed, room * 3 // 2), *column.shape[1:]), column.dtype)
                self._state[name][:room] = column

    def _ended_frame(self) -> pl.DataFrame:
        return pl.DataFrame(np.concatenate(self._ended), _EPISODES, orient="row")

    def _follow(self, scores: Scores) -> None:
        """Takes all series forward together, each as far as its next review or change of state, and repeats."""
        runs = Runs.of(scores.series)
        ids, rows, ends = scores.series[runs.firsts], runs.firsts, runs.lasts + 1
        while len(ids):
            degraded = self._state["degraded"][ids] > 0
            for chosen, advance in ((~degraded, self._watch), (degraded, self._await_recovery)):
                if chosen.any():
                    rows[chosen] += advance(ids[chosen], scores, rows[chosen], (ends - rows)[chosen])
            unfinished = rows < ends
            ids, rows, ends = ids[unfinished], rows[unfinished], ends[unfinished]

    def _watch(self, ids: Ints, scores: Scores, firsts: Ints, available: Ints) -> Ints:
        """Looks for a fault, and returns how many pairs of each series that took."""
        state = self._state
        runs = Runs(np.minimum(available, until_review(state, ids)))
        rows = runs.count_from(firsts)
        weighted, weight = scores.weighted[rows], scores.weight[rows]
        spread, thresholds = state["spread"][ids], self._thresholds(ids)

        over, cusums = np.zeros(len(rows), bool), []
        for i, slack in enumerate(_SLACKS):
            # No score is above 1, so nothing counts against a series without enough past.
            line = np.where(spread > 0, state["normal"][ids] + slack * spread, 2).repeat(runs.sizes)
            cusums.append(runs.cusum(weighted - (line * weight).astype(np.int64), state["suspicion"][ids, i]))
            over |= cusums[i] > thresholds[:, i].repeat(runs.sizes)
        stops, fired = runs.first(over)
        for i, cusum in enumerate(cusums):
            state["suspicion"][ids, i] = cusum[stops] * ~fired
        state["degraded"][ids] = fired
        state["since"][ids] = scores.target[rows[stops]]

        taken = stops - runs.firsts + 1
        learn(state, ids, runs, weighted, weight, taken)
        return taken

    def _await_recovery(self, ids: Ints, scores: Scores, firsts: Ints, available: Ints) -> Ints:
        """Looks for a return to normal, and returns how many pairs of each series that took."""
        state = self._state
        runs = Runs(np.minimum(available, LONGEST_WAIT))
        rows = runs.count_from(firsts)
        weighted, weight = scores.weighted[rows], scores.weight[rows]
        normal, spread, mean_weight = (
            state[name][ids].repeat(runs.sizes) for name in ("normal", "spread", "mean_weight")
        )
        fault = [runs.totals(steps, state["fault"][ids, i]) for i, steps in enumerate((weighted, weight))]

        # A score speaks for recovery when it is nearer to normal than to the mean score of the fault.
        slack = np.clip((fault[0] / np.maximum(fault[1], 1) - normal) / spread / 2, *_RECOVERY_SLACKS)
        evidence = 2 * slack * (slack * weight - (weighted - normal * weight) / spread) / mean_weight
        recovery = runs.cusum(evidence.astype(np.int64), state["recovery"][ids])
        stops, cleared = runs.first(recovery > _RECOVERY_EVIDENCE * UNIT)

        state["degraded"][ids] = ~cleared
        state["recovery"][ids] = recovery[stops] * ~cleared
        for i, totals in enumerate(fault):
            state["fault"][ids, i] = totals[stops] * ~cleared
        if cleared.any():
            episodes = np.column_stack([ids, state["since"][ids], scores.target[rows[stops]]])
            self._ended.append(episodes[cleared])
        return stops - runs.firsts + 1

    def _thresholds(self, ids: Ints) -> Floats:
        """By series and slack. A CUSUM with slack k passes h about once in exp(2kh) / 2k² steps."""
        pairs_between = _MARGIN * 10_000 / self.false_alarms
        spreads = np.log1p(2 * _SLACKS**2 * pairs_between) / (2 * _SLACKS)
        thresholds: Floats = (UNIT * self._state["spread"][ids] * self._state["mean_weight"][ids])[:, None]
        return thresholds * spreads
