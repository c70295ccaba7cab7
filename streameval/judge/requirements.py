"""`score --require`: conditions that every row must meet, as a gate for CI."""

import operator
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from streameval.judge.verdicts import as_text, is_benchmark
from streameval.model.errors import UserError

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_CONDITION = re.compile(
    rf"(\w+)\s*({'|'.join(_COMPARISONS)})\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(%?)", re.ASCII | re.I
)


@dataclass(frozen=True)
class Requirement:
    text: str
    holds: pl.Expr
    found: pl.Expr  # what a row has instead


def parse_requirements(texts: Sequence[str], figures: Collection[str]) -> list[Requirement]:
    """Each text is a list with commas. `figures` are the numbers that the rows will have."""
    return [_parse(item.strip(), figures) for text in texts for item in text.split(",")]


def _parse(text: str, figures: Collection[str]) -> Requirement:
    if text == "better" and "symbols" in figures:
        everywhere = (pl.col("better") == pl.col("symbols")) & (pl.col("symbols") > 0)
        return Requirement(text, everywhere, pl.format("better on {} of {} symbols", "better", "symbols"))
    if text == "better":
        found = pl.format("{}. {}", pl.col("verdict").fill_null("no verdict"), "verdict_note")
        return Requirement(text, pl.col("verdict") == "better", found)
    if not (match := _CONDITION.fullmatch(text)) or match[1] not in figures:
        raise UserError(
            f"--require: {text!r} is neither better nor a condition such as 'relative_mae<0.9' or 'ds>=55%'; "
            f"the figures are {', '.join(figures)}"
        )
    figure, comparison, number, percent = match.groups()
    holds = _COMPARISONS[comparison](pl.col(figure), float(number) / (100 if percent else 1))
    value = as_text(pl.col(figure).cast(pl.Float64).round_sig_figs(6))
    return Requirement(text, holds, pl.format(figure + " is {}", value.fill_null("undefined")))


def failures(rows: pl.DataFrame, requirements: Sequence[Requirement]) -> pl.DataFrame:
    """Each row with each requirement that it fails, as `required` and `found`. What is undefined fails.

    A model that serves as the benchmark is not on trial.
    """
    tried = rows.filter(~is_benchmark.fill_null(False))
    return pl.concat(
        tried.filter(~each.holds.fill_null(False)).with_columns(required=pl.lit(each.text), found=each.found)
        for each in requirements
    )
