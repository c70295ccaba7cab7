"""Which model is best? Each two models of a contest are compared on the targets that they share.

A contest is the rows of one symbol, horizon and window. Its rows lie side by side, and their pairs end to end.
"""

import numpy as np
import polars as pl

from streameval.engine.figures.significance import significance
from streameval.judge.verdicts import LUCK
from streameval.model.arrays import Floats, Ints, Mask, Rows, offsets, one_key, pieces, runs, spans

# One perfect or wild model must not decide a geometric mean.
LEAST_RATIO, MOST_RATIO = 0.01, 100
COMPLETE = 0.95  # a model with less of the targets is pointed out


def ranks(contest: Ints, lengths: Ints, pairs: Rows) -> pl.DataFrame:
    """`relative_skill`, `rank`, `behind` and `completeness` for each of `lengths`, none of which is 0.

    `contest` counts from 0 up. `pairs` has target, issued, forecast and actual.
    """
    first_row, models = runs(contest)
    row = np.repeat(np.arange(len(lengths)), lengths)
    # A slot is one target of one contest. In this order its pairs lie side by side.
    key = one_key(contest[row], pairs["target"])
    order = np.argsort(key, kind="stable")
    slot_start, sharing = runs(key[order])
    error = np.abs(pairs["forecast"] - pairs["actual"])

    skill = _relative_skill(row[order], error[order], sharing, first_row[contest], models[contest])
    found = pl.DataFrame({"contest": contest, "relative_skill": skill}).select(
        "relative_skill",
        # Rounded, so that models with the same errors tie whatever the order of summing.
        rank=pl.col("relative_skill").round_sig_figs(12).rank("min").over("contest").cast(pl.Int64),
    )
    firsts = np.flatnonzero(found["rank"].to_numpy() == 1)
    winner = firsts[runs(contest[firsts])[0]]
    slot = np.empty(len(row), np.int64)
    slot[order] = np.repeat(np.arange(len(sharing)), sharing)
    targets = np.bincount(contest[row[order[slot_start]]])
    return found.with_columns(
        behind=_behind(pairs, lengths, slot, winner[contest] == np.arange(len(lengths)), contest),
        completeness=lengths / targets[contest],
    )


def _relative_skill(row: Ints, error: Floats, sharing: Ints, first_row: Ints, models: Ints) -> Floats:
    """`row` and `error` are in the order of the slots; `first_row` and `models` are those of each row's contest."""
    # Most targets are shared by all models, and count the same against every rival.
    among = np.repeat(sharing, sharing)
    by_all = among == models[row]
    common = np.bincount(row[by_all], error[by_all], minlength=len(models))
    # The rest are summed for each two models: row i's errors beside row j are at cell[i] + j.
    cell = offsets(models) - first_row
    beside = np.zeros(int(models.sum()))
    rivals_after = (np.repeat(np.cumsum(sharing), sharing) - np.arange(len(row)) - 1)[~by_all]
    row, error = row[~by_all], error[~by_all]
    for piece in pieces(rivals_after):
        own = np.repeat(np.arange(piece.start, piece.stop), rivals_after[piece])
        other = spans(np.arange(piece.start, piece.stop) + 1, rivals_after[piece])
        one, another = row[own], row[other]
        np.add.at(beside, cell[one] + another, error[own])
        np.add.at(beside, cell[another] + one, error[other])

    skill = np.empty(len(models))
    for piece in pieces(models):
        one = np.repeat(np.arange(piece.start, piece.stop), models[piece])
        another = spans(first_row[piece], models[piece])
        with np.errstate(all="ignore"):
            ratio = (common[one] + beside[cell[one] + another]) / (
                common[another] + beside[cell[another] + one]
            )
        ratio[one == another] = 1
        defined, starts = ~np.isnan(ratio), offsets(models[piece])
        logs = np.log(np.where(defined, ratio.clip(LEAST_RATIO, MOST_RATIO), 1))
        skill[piece] = np.exp(
            np.add.reduceat(logs, starts) / np.add.reduceat(defined, starts, dtype=np.int64)
        )
    return skill


def _behind(pairs: Rows, lengths: Ints, slot: Ints, is_first: Mask, contest: Ints) -> Mask:
    of_first = np.repeat(is_first, lengths)
    first_at = np.full(slot.max() + 1, -1)
    first_at[slot[of_first]] = np.flatnonzero(of_first)
    own, first = pairs.at(~of_first), first_at[slot[~of_first]]
    test = significance(
        offsets(lengths[~is_first]),
        own["target"],
        np.where(first >= 0, np.minimum(own["issued"], pairs["issued"][first]), own["issued"]),
        own["forecast"],
        own["actual"],
        np.where(first >= 0, pairs["forecast"][first], np.nan),
    )
    # Any model might have come first, so luck has had a try at every two of them (Bonferroni's correction).
    # The clearest losers leave one by one, and luck's tries are counted among those that remain.
    p_value = np.where(test["relative_mae_low"] > 1, test["dm_p_value"], 1)
    losers = pl.DataFrame(
        {"contest": contest[~is_first], "p": np.nan_to_num(p_value, nan=1)}
    ).with_row_index()
    rivals = (pl.len() - pl.int_range(pl.len())).cast(pl.Int64)
    clear = (pl.col("p") * rivals * (rivals + 1) / 2 < LUCK).cum_min().over("contest")
    behind = np.zeros(len(lengths), np.bool_)
    behind[~is_first] = losers.sort("p").with_columns(clear).sort("index")["p"].to_numpy()
    return behind
