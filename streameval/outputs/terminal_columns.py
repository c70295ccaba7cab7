"""Which columns the terminal's table has, and what their cells say."""

from collections.abc import Sequence

import polars as pl

from streameval.engine.pairing.horizons import LATEST
from streameval.judge.ranks import COMPLETE
from streameval.judge.verdicts import is_benchmark, without_false_direction
from streameval.model import benchmarks
from streameval.model.figures import ALL_FIGURES, Figure
from streameval.model.text import counted, printable
from streameval.outputs.formats import FEW, display
from streameval.outputs.table import Cell, Column

_LEADING = ("relative_mae", "ds", "benchmark_ds", "order_free_ds", "rmse", "mape")
_SPARE = ("pairs", "hit_rate", "mae", "turning_distance")
_TITLES = {"relative_mae": "Rel.\nMAE", "benchmark_ds": "Bench.\nDS", "order_free_ds": "Order-\nfree DS"}
_SHORT_BENCHMARKS = {
    "1d": "yesterday",
    "7d": "last week",
    benchmarks.NO_CHANGE: "no change",
    benchmarks.AUTO: "various",
}
_TONES = {"better": "green", "worse": "red", "not_prices": "yellow"}
_LEAD_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def mape_is_spoilt(rows: pl.DataFrame) -> bool:
    return bool((rows["mape"] > 2 * rows["wape"]).any())


def name_column(rows: pl.DataFrame, name: str) -> Column:
    texts = rows[name].cast(pl.String).to_list()
    if name == "price" and "price_from" in rows.columns:
        spans = rows.select("price_from", "price_to").iter_rows()
        texts = [" to ".join(display(ALL_FIGURES["mae"], price) for price in span) for span in spans]
    return Column(name.capitalize(), [(printable(text), "") for text in texts], left=True)


def rows_columns(
    rows: pl.DataFrame, chosen: Sequence[str] | None
) -> tuple[list[Column], list[Column], list[str]]:
    """For scores or rollups: the columns to show, those to show if they fit, and in words what all rows share."""
    rolled = "symbols" in rows.columns
    if rolled:
        rows = rows.with_columns(pl.col("rmse").fill_null(pl.col("median_rmse")))
    rows = without_false_direction(rows)
    columns: list[Column] = []
    spare: list[Column] = []
    shared = []

    leads = [_lead(seconds) for seconds in rows["lead_seconds"]]
    if len(set(leads)) > 1:
        # Every other horizon is named for its lead.
        needed = not rolled and (rows["horizon"] == LATEST).any()
        (columns if needed else spare).append(Column("Lead", [(lead, "") for lead in leads]))
    elif rows["lead_seconds"][0] is not None:
        shared.append(f"lead {leads[0]}")
    same = [key for key in ("symbols", "pairs") if key in rows.columns and rows[key].n_unique() == 1]
    shared += [counted(rows[key][0], key.removesuffix("s")) for key in same]
    columns += _counts(rows, with_symbols="symbols" not in same) if rolled else [_verdicts(rows)]
    used = rows["benchmark"].drop_nulls().unique()
    if len(used) > 1:
        names = [_SHORT_BENCHMARKS.get(name, name or "–") for name in rows["benchmark"]]
        against = Column("Against", [(printable(name), "") for name in names], left=True)
        (spare if rolled else columns).append(against)
    if len(used) == 1:
        shared.append(f"against {benchmarks.in_words(used[0])}")
    elif len(used) and rolled:  # there may be no room for the column
        shared.append("against various benchmarks")

    def figures(keys: Sequence[str]) -> list[Column]:
        return [_figure(rows, ALL_FIGURES[key]) for key in keys if key in rows.columns]

    if chosen is not None:
        return columns + figures(chosen), [], shared
    columns += figures([*_LEADING, *["wape"] * mape_is_spoilt(rows)])
    if not rolled and (rows["completeness"] < COMPLETE).any():
        columns.append(_figure(rows, ALL_FIGURES["completeness"]))
    extra = [key for key in _SPARE if key not in same and key in rows.columns and rows[key].count()]
    return columns, spare + figures(extra), shared


def _verdicts(rows: pl.DataFrame) -> Column:
    words = pl.when(is_benchmark).then(pl.lit("benchmark")).otherwise("verdict").fill_null("–")
    cells = [(word.replace("_", " "), _TONES.get(word, "")) for word in rows.select(words).to_series()]
    return Column("Verdict", cells, left=True)


def _counts(rows: pl.DataFrame, with_symbols: bool) -> list[Column]:
    """How many symbols there are, and how many have each verdict."""
    keys = [*["symbols"] * with_symbols, "better", "worse", *["not_prices"] * bool(rows["not_prices"].sum())]
    return [
        Column(
            key.capitalize().replace("_", "\n"),
            [(f"{count:,}", _TONES.get(key, "") * bool(count)) for count in rows[key]],
        )
        for key in keys
    ]


def _figure(rows: pl.DataFrame, figure: Figure) -> Column:
    counts = rows[figure.rests_on] if figure.rests_on else [FEW] * rows.height
    cells: list[Cell] = [
        (display(figure, value), "dim" * (count < FEW))
        for value, count in zip(rows[figure.key], counts, strict=True)
    ]
    return Column(_TITLES.get(figure.key) or "\n".join(figure.title.rsplit(" ", 1)), cells)


def _lead(seconds: float | None) -> str:
    """Roughly, as a mean lead has no use for its seconds."""
    if seconds is None:
        return "–"
    unit = next((unit for unit, size in _LEAD_UNITS.items() if seconds >= 0.99 * size), "s")
    value = seconds / _LEAD_UNITS[unit]
    return f"{value:.0f}{unit}" if value >= 10 else f"{value:.2g}{unit}"
