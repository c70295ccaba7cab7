"""What `score` shows in a terminal: the answer in words, a table, and what a reader could not guess from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl
from rich.console import Console
from rich.text import Text

from streameval.engine.pairing.horizons import LATEST
from streameval.engine.rules import Rules
from streameval.judge.breakdowns import MODEL
from streameval.judge.leading import leading_horizons
from streameval.judge.rollups import expiring, rollups
from streameval.judge.verdicts import SURPRISING
from streameval.model.durations import parse_duration
from streameval.model.text import counted, printable
from streameval.outputs.answer import answer
from streameval.outputs.table import table
from streameval.outputs.terminal_columns import mape_is_spoilt, name_column, rows_columns

_NAMES = ("market", "symbol", "horizon", "window", "model")
_MOST_SYMBOLS = 10  # more become rollups
_MOST_ROWS, _MOST_PARTS = 100, 1000
_WEAKEST, _MOST_NOTES = 5, 5


@dataclass(frozen=True)
class Terminal:
    console: Console
    markets: Mapping[str, Rules]
    figures: Sequence[str] | None = None  # None is the leading ones

    def show(self, scores: pl.DataFrame, by: str | None = None, parts: pl.DataFrame | None = None) -> None:
        """`scores` have their verdicts and ranks. `parts` are their rows, split `by` a column."""
        unwatched = pl.lit(False).alias("degraded")  # rollups count them, but no column here shows it
        scores = scores.filter(pl.col("pairs") > 0).with_columns(unwatched)
        if scores.is_empty():
            self._say("No window holds a pair; choose longer --windows, or all.")
            return
        places = _places(scores)
        first = places.unique("market", keep="first", maintain_order=True)
        leading = scores.join(first, on=["market", "horizon", "window"], how="semi", maintain_order="left")
        paragraphs = list(answer(leading, self.markets))
        for paragraph in paragraphs:
            self._say(paragraph, "bold")

        split = [by] if by and parts is not None else []
        rows = scores if parts is None else parts.with_columns(unwatched)
        crowded = pl.col("symbol").n_unique().over("market") > _MOST_SYMBOLS
        rolled = pl.col("market").is_in(expiring(self.markets)) | crowded | (by == MODEL)
        if (apart := rows.filter(~rolled)).height:
            self._table(apart, places, split)
        if (together := rows.filter(rolled)).height:
            self._table(rollups(together, self.markets, split), places, split)
        weak = leading.filter(
            crowded & ~pl.col("market").is_in(expiring(self.markets)) & (pl.col("relative_mae") > 1)
        )
        if weak.height and not by:
            self._table(
                weak.top_k(_WEAKEST, by="relative_mae"), places, [], "furthest behind their benchmark"
            )
        self._remarks(leading, said=" ".join(paragraphs))

    def _table(self, rows: pl.DataFrame, places: pl.DataFrame, split: list[str], title: str = "") -> None:
        names = [*(name for name in _NAMES if name in rows.columns), *split]
        rows = rows.join(places, on=["market", "horizon", "window"])
        best_first = ["rank"] if "rank" in rows.columns else ["relative_mae", "wape"]
        order = ["market", *names[1:2], "place"] if "symbol" in names else ["market", "place"]
        if title:
            rows = rows.sort("relative_mae", descending=True)
        elif split:
            # A model's parts stay together, so the model's place is that of its errors over all of them.
            overall = pl.col(best_first[0]).mean().over(*order, "model")
            rows = rows.sort(*order, overall, "model", *split, nulls_last=True)
        else:
            rows = rows.sort(*order, *best_first, "model", nulls_last=True)
        sameness = [name for name in names if name not in ("horizon", "window")]
        distinct = rows.unique(
            [*sameness, "pairs", "lead_seconds", "ds", "wape", "relative_mae"],
            keep="first",
            maintain_order=True,
        )
        shown = distinct.head(_MOST_PARTS if split else _MOST_ROWS)

        varying = [name for name in names if shown[name].n_unique() > 1] or names[-1:]
        fixed = [
            f"{name} {shown[name][0]}"
            for name in names
            if name not in varying and shown[name][0] != "default"
        ]
        figures, spare, shared = rows_columns(shown, self.figures)
        caption = ", ".join([*fixed, *shared])
        self.console.line()
        if heading := ", ".join(filter(None, [title, caption])):
            self._say(f"{heading[0].upper()}{heading[1:]}:")
        for line in table([name_column(shown, name) for name in varying], figures, spare, self.console.width):
            self.console.print(line, soft_wrap=True)
        if left_out := distinct.height - shown.height:
            self._say(f"And {counted(left_out, 'more row')}; --format csv has them all.", "dim")
        if "symbols" in rows.columns and (shown["rmse"].is_null() & (shown["symbols"] > 1)).any():
            self._say("Symbols differ in unit, so RMSE is the median symbol's. --format csv has each.", "dim")
        if self.figures is None and mape_is_spoilt(shown):
            self._say("Prices near zero blow MAPE up. WAPE, all errors over all prices, stays sound.", "dim")

    def _remarks(self, leading: pl.DataFrame, said: str) -> None:
        """The notes of the leading rows whose verdict has a reason that the table does not show."""
        surprising = leading.filter(pl.col("verdict_reason").is_in(SURPRISING))
        notes = surprising.group_by("verdict_note", maintain_order=True).agg(
            pl.col("symbol", "model").first(), pl.len()
        )
        for note, symbol, model, count in notes.head(_MOST_NOTES).iter_rows():
            if note not in said:
                others = f" and {counted(count - 1, 'other')}" * (count > 1)
                self._say(f"{model}{f' on {symbol}' * (symbol != 'default')}{others}: {note}", "yellow")
        if notes.height > _MOST_NOTES:
            self._say(
                f"And {counted(notes.height - _MOST_NOTES, 'more note')}; --format csv has them all.", "dim"
            )

    def _say(self, text: str, style: str = "") -> None:
        for line in Text(printable(text), style).wrap(self.console, self.console.width):
            line.rstrip()
            self.console.print(line, soft_wrap=True)


def _places(scores: pl.DataFrame) -> pl.DataFrame:
    """Each market's horizons and windows in order: the leading horizon, then by lead; the fullest window first."""
    leading = leading_horizons(scores)
    sizes = scores.group_by("market", "horizon", "window", maintain_order=True).agg(pl.col("pairs").sum())

    def order(row: tuple[str, str, str, int]) -> tuple[str, bool, float, int]:
        market, horizon, _, pairs = row
        lead = float("inf") if horizon == LATEST else parse_duration(horizon)
        return market, horizon != leading[market], lead, -pairs

    ordered = pl.DataFrame(sorted(sizes.iter_rows(), key=order), sizes.schema, orient="row")
    return ordered.drop("pairs").with_row_index("place")
