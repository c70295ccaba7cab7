"""The alarm: is a series significantly worse, against its benchmark, than its own past?

While the alarm is off, two CUSUMs add up how far scores exceed the series' normal, one for a slight fault and
one for a gross one, and the past goes on learning. While it is on, the past is frozen, so that a fault never
becomes the normal, and a third CUSUM adds up the evidence of recovery.

Every decision depends only on the pairs before it, so batching changes nothing.
"""

import numpy as np
import polars as pl

from streameval.engine.alarm.past import LONGEST_WAIT, PAST_FIELDS, learn, review, until_review
from streameval.engine.alarm.recovery import RECOVERY_FIELDS, find_recovery
from streameval.engine.alarm.score import SCORE_FIELDS, Scores, score_pairs
from streameval.engine.alarm.sums import UNIT, Runs, blank_state
from streameval.model.arrays import Floats, Ints, Mask

# How far above normal, in spreads, a score must be to count against the model. One for each CUSUM.
_SLACKS = np.array([0.12, 0.4])
# Spreads added to each threshold. The gross fault is judged on too few pairs for their sum to be Gaussian.
_SKEW_ALLOWANCES = np.array([0, 4])
# Above this level a review is skipped: the latest pairs may be the start of a fault.
_CALM = 0.3
_ROWS_AT_ONCE = 1 << 17  # bounds the memory that a large update takes

_FIELDS = [
    *SCORE_FIELDS,
    *PAST_FIELDS,
    *RECOVERY_FIELDS,
    ("suspicion", np.int64, len(_SLACKS)),  # the CUSUMs that fire
    ("degraded", np.int64),
    ("since", np.int64),  # the target that fired
]
_EPISODES = pl.Schema({"series": pl.Int64, "start": pl.Int64, "end": pl.Int64})


class Alarm:
    """The alarms of all series. A series is a small whole number; times are targets, in microseconds."""

    def __init__(self, false_alarms: float) -> None:
        self.false_alarms = false_alarms  # allowed in 10,000 healthy pairs
        self._state = blank_state(_FIELDS, 0)
        self._ended: list[Ints] = [np.empty((0, len(_EPISODES)), np.int64)]

    def update(
        self, series: Ints, target: Ints, issued: Ints, value: Floats, actual: Floats, benchmark: Floats
    ) -> None:
        """Takes new pairs, sorted by series and then target. `issued` equals `target` where it is unknown."""
        series = series.astype(np.int64, copy=False)
        self._make_room(series[-1:])
        for start in range(0, len(series), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            scores = score_pairs(
                self._state,
                series[rows],
                target[rows],
                issued[rows],
                value[rows],
                actual[rows],
                benchmark[rows],
            )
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

    def keep_period(self, start: int, end: int) -> None:
        """Drop the episodes that lie wholly outside it. For a finished batch."""
        ended = np.concatenate(self._ended)
        self._ended = [ended[(ended[:, 1] < end) & (ended[:, 2] >= start)]]
        self._state["degraded"][self._state["since"] >= end] = 0

    def learning(self, series: Ints) -> Mask:
        """Which of them have too little past to be judged."""
        self._make_room(series)
        learning: Mask = self._state["spread"][series] == 0
        return learning

    def forget(self, series: Ints) -> None:
        self._make_room(series)
        for column in self._state.values():
            column[series] = 0
        ended = np.concatenate(self._ended)
        self._ended = [ended[~np.isin(ended[:, 0], series)]]

    def keep(self, kept: Mask) -> None:
        """Drop the other series. Those that stay are numbered anew, in the same order."""
        self._make_room(np.array([len(kept) - 1]))
        self._state = {name: column[: len(kept)][kept] for name, column in self._state.items()}
        ended = np.concatenate(self._ended)
        ended = ended[kept[ended[:, 0]]]
        ended[:, 0] = (np.cumsum(kept) - 1)[ended[:, 0]]
        self._ended = [ended]

    def export(self) -> dict[str, pl.DataFrame]:
        ids = np.flatnonzero(self._state["learned"] | self._state["last_target"])
        state = pl.DataFrame({"series": ids} | {name: column[ids] for name, column in self._state.items()})
        return {"alarm_state": state, "alarm_episodes": self._ended_frame()}

    def load(self, tables: dict[str, pl.DataFrame]) -> None:
        """Restores `export`'s tables into a fresh alarm. A field that they lack stays 0."""
        ids = tables["alarm_state"]["series"].cast(pl.Int64).to_numpy()
        self._make_room(ids)
        for name, column in self._state.items():
            if name in tables["alarm_state"]:
                column[ids] = tables["alarm_state"][name].to_numpy().reshape(len(ids), *column.shape[1:])
        self._ended = [tables["alarm_episodes"].select(_EPISODES.names()).cast(pl.Int64).to_numpy()]

    def _make_room(self, series: Ints) -> None:
        room = len(self._state["learned"])
        if (needed := series.max(initial=-1) + 1) > room:
            grown = blank_state(_FIELDS, max(needed, room * 3 // 2))
            for name, column in self._state.items():
                grown[name][:room] = column
            self._state = grown

    def _ended_frame(self) -> pl.DataFrame:
        return pl.DataFrame(np.concatenate(self._ended), _EPISODES, orient="row")

    def _follow(self, scores: Scores) -> None:
        """Takes all series forward together, each to its next review or change of state, and repeats."""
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
        state["since"][ids] = scores.target[rows[stops]] * fired

        taken: Ints = stops - runs.firsts + 1
        learn(state, ids, runs, weighted, weight, taken)
        if (due := until_review(state, ids) == 0).any():
            calm = (cusums[0][stops] <= _CALM * thresholds[:, 0]) & ~fired
            review(state, ids[due], calm[due])
        return taken

    def _await_recovery(self, ids: Ints, scores: Scores, firsts: Ints, available: Ints) -> Ints:
        """Looks for a return to normal, and returns how many pairs of each series that took."""
        state = self._state
        runs = Runs(np.minimum(available, LONGEST_WAIT))
        rows = runs.count_from(firsts)
        weighted, weight = scores.weighted[rows], scores.weight[rows]
        stops, cleared = find_recovery(state, ids, runs, weighted, weight, scores.recent[rows])
        state["degraded"][ids] = ~cleared
        if cleared.any():
            episodes = np.column_stack([ids, state["since"][ids], scores.target[rows[stops]]])
            self._ended.append(episodes[cleared])
        taken: Ints = stops - runs.firsts + 1
        return taken

    def _thresholds(self, ids: Ints) -> Floats:
        """By series and slack. A CUSUM with slack k passes h about once in exp(2kh) / 2k² steps."""
        pairs_between = 10_000 / self.false_alarms
        spreads = np.log1p(2 * _SLACKS**2 * pairs_between) / (2 * _SLACKS) + _SKEW_ALLOWANCES
        return np.outer(self._state["spread"][ids] * self._state["mean_weight"][ids], UNIT * spreads)
