"""Every figure of some windows, from their pairs alone."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from streameval.engine.figures.evidence import WORKINGS, evidence
from streameval.engine.figures.turning import turning_figures
from streameval.engine.rules import Rules
from streameval.model.arrays import Floats, Ints, Rows
from streameval.model.figures import EVIDENCE, FIGURES

MEASURED = (*FIGURES, *EVIDENCE, *WORKINGS)
COUNTS = [key for key, figure in (FIGURES | EVIDENCE).items() if figure.unit == "count"]
_AGGREGATES = {key: figure.expression for key, figure in FIGURES.items() if figure.expression is not None}
_ALWAYS = ("actual", "forecast", "actual_step", "forecast_step", "news")
_OPTIONAL = ("base", "benchmark", "benchmark_step", "lead")


@dataclass(frozen=True)
class Windows:
    """Windows, none of them empty, laid end to end. In their pairs, NaN is what a pair lacks."""

    pairs: Rows  # the columns that figures and evidence are written in
    lengths: Ints
    # Of each window's benchmark: its `choice`, its `lag`, whether it `is_base`, and whether it `is_own` forecast.
    benchmarks: Rows


def measure(windows: Windows, rules: Rules) -> dict[str, Floats]:
    """The figures and the evidence for a verdict. NaN is undefined."""
    pairs, lengths = windows.pairs, windows.lengths
    window = pl.Series("window", np.repeat(np.arange(len(lengths), dtype=np.uint32), lengths)).set_sorted()
    columns = [pl.Series(name, pairs[name], nan_to_null=name in _OPTIONAL) for name in (*_ALWAYS, *_OPTIONAL)]
    aggregated = pl.DataFrame([window, *columns]).group_by("window", maintain_order=True).agg(**_AGGREGATES)
    found = (
        {key: aggregated[key].to_numpy() for key in _AGGREGATES}
        | turning_figures(pairs["actual"], pairs["forecast"], lengths, rules.turn_span, rules.turn_reach)
        | evidence(pairs, lengths, windows.benchmarks)
    )
    return {key: np.where(np.isfinite(found[key]), found[key], np.nan) for key in MEASURED}


def as_column(key: str, values: Floats) -> pl.Series:
    column = pl.Series(key, values, nan_to_null=True)
    return column.cast(pl.Int64) if key in COUNTS else column
