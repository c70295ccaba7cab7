"""The answer in words: which model is best, and is it any good?"""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from streameval.engine.rules import Rules
from streameval.judge.ranks import COMPLETE
from streameval.judge.rollups import rollups
from streameval.judge.verdicts import compared_with
from streameval.model import benchmarks
from streameval.model.text import counted

_SYMBOLS_TOLD_APART = 3
_NAMED_RIVALS = 3

Row = dict[str, Any]


def answer(leading: pl.DataFrame, rules: Mapping[str, Rules]) -> Iterator[str]:
    """A paragraph for each market, or each of its few symbols. `leading` has one horizon and window a market."""
    markets = leading.partition_by("market")
    for rows in markets:
        market, symbols = rows["market"][0], rows["symbol"].n_unique()
        if rules[market].expiring or symbols > _SYMBOLS_TOLD_APART:
            yield f"{market}: " * (len(markets) > 1) + " ".join(_of_desk(rows, rules))
            continue
        for contest in rows.partition_by("symbol"):
            yield f"{contest['symbol'][0]}: " * (symbols + len(markets) > 2) + " ".join(_of_symbol(contest))


def _of_symbol(contest: pl.DataFrame) -> Iterator[str]:
    ranked = contest.sort("rank", "model")
    best = ranked.row(0, named=True)
    name = _called(best["model"], alone=contest.height == 1)
    if contest.height == 1:
        yield f"{name} {_standing(best)}."
        yield best["verdict_note"]
        return
    close = ranked[1:].filter(~pl.col("behind"))["model"]
    if close.is_empty():
        yield f"{name} is the best of {contest.height:,} models, by more than luck."
    else:
        rivals = ", ".join(close) if len(close) <= _NAMED_RIVALS else f"{len(close):,} of the others"
        yield f"{name} comes first of {contest.height:,} models, but its edge over {rivals} could be luck."
    if best["completeness"] < COMPLETE:
        yield f"It forecast only {best['completeness']:.0%} of the targets."
    if best["verdict"] == "worse":
        yield f"Even so, it {_standing(best)}."
    yield best["verdict_note"]


def _standing(row: Row) -> str:
    if row["verdict"] is None:
        return "has nothing to be judged against"
    if row["verdict"] == "not_prices":
        return "does not seem to forecast prices"
    if row["verdict"] == "unproven":
        return "is unproven"
    return f"is {row['verdict']} than {benchmarks.in_words(row['benchmark'])}"


def _of_desk(rows: pl.DataFrame, rules: Mapping[str, Rules]) -> Iterator[str]:
    expiring = rules[rows["market"][0]].expiring
    noun = "product" if expiring else "symbol"
    # Models are ordered by meeting on the same targets, as each may have another benchmark.
    meetings = rows.group_by("model").agg(
        skill=pl.col("relative_skill").log().mean(), firsts=(pl.col("rank") == 1).sum()
    )
    models = rollups(rows, rules).join(meetings, on="model")
    first = models.sort("skill", "relative_mae", "model", nulls_last=True)[0]
    best = first.row(0, named=True)
    name, symbols = _called(best["model"], alone=models.height == 1), counted(best["symbols"], noun)
    if models.height > 1:
        yield f"{name} comes first of {models.height:,} models overall, and on {best['firsts']:,} of its {symbols}."
    else:
        yield f"{name} was scored on {symbols}."
    if best["relative_mae"] is None or best["not_prices"] == best["symbols"]:
        yield rows.filter(model=best["model"])["verdict_note"][0]
    elif best["benchmark"] == benchmarks.of_model(best["model"]):
        yield "It is the benchmark."
    else:
        errors = compared_with(pl.col("relative_mae"), pl.lit(benchmarks.in_words(best["benchmark"])))
        yield f"Its errors are {first.select(errors).item()}."
        if expiring:  # a product has too few pairs for a verdict of its own
            won = rows.filter(pl.col("compared_mae") < pl.col("benchmark_mae"), model=best["model"]).height
            yield f"It was the more accurate on {counted(won, noun)}; the pooled figure has no test against luck."
        elif best["better"] or best["worse"]:
            yield f"By more than luck, it is better on {counted(best['better'], noun)} and worse on {best['worse']:,}."
        else:
            yield "On no symbol is that proven to be more than luck."


def _called(model: str, alone: bool) -> str:
    return "The forecast" if alone and model == "default" else model
