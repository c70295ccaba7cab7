"""Rows that would replace one another, though a column that nobody asked for shows them to be different things.

A later record with the same key replaces the earlier one. That is right for a correction, and for trades that
share a stamp. It is wrong for a second run of a market, another region, a quantile or a shorter product.
"""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from streameval.inputs.cells.conditions import comparable, lengths
from streameval.inputs.cells.dates import are_intervals, are_times
from streameval.inputs.cells.faults import listed, one_line
from streameval.inputs.cells.tables import NOT_TEXT, Column, distinct, sample
from streameval.inputs.files.vocabulary import is_index, is_measure, period_side, words
from streameval.inputs.records import Records
from streameval.model.arrays import Array
from streameval.model.conditions import LENGTH
from streameval.model.durations import MINUTE, SECOND, parse_duration
from streameval.model.paths import AIM
from streameval.model.refusals import Kind

# From the origins of some rows that clash, to the unused columns of the table that the records came from.
Unused = Callable[[Array], Mapping[str, Column]]


@dataclass(frozen=True)
class Clash:
    kind: Kind
    values: dict[str, list[str]]  # of each column that tells the rows apart, with the likeliest to keep first

    @property
    def problem(self) -> str:
        columns = [f"{listed([name])} ({listed(values, 5)})" for name, values in self.values.items()]
        return (
            f"{self.kind}s for the same time differ only in {' and '.join(columns)}, and replace one another"
        )

    def remedy(self, kinds: Sequence[Kind], lacking: Sequence[str]) -> str:
        """`kinds` come from the same rows, and `lacking` are the fields that the column might really be."""
        first = next(iter(self.values))
        if re.fullmatch(r"hour( ending)?|he|period|time", words(first)):
            return "write the time of day as 13:00, beside the date"
        conditions = ",".join(f"{name}={values[0]}" for name, values in self.values.items())
        flags = " ".join(f"--{kind}-where {shlex.quote(one_line(conditions))}" for kind in kinds)
        fields = " or ".join(shlex.quote(f"{field}={one_line(first)}") for field in lacking)
        naming = f", or keep all with --{self.kind}-fields {fields}" * (bool(lacking) and LENGTH not in first)
        return f"keep one of them, as with {flags}{naming}"


def find_clash(records: Records, unused: Unused) -> Clash | None:
    keys, reader = records.keys(), records.reader
    if not (np.diff(np.sort(keys)) == 0).any():
        return None
    tied = pl.Series(keys).is_duplicated().to_numpy()
    frame = records.frame()
    times = frame[AIM[records.kind]].to_numpy()
    if reader.zone != reader.settings.timezone:  # times are taken as written
        tied = tied & ~_at_a_clock_change(times)
    if records.kind == "price" and tied.any() and not _on_a_grid(times, tied, reader.in_file):
        # Symbols that are priced by the clock may stand among others that trade.
        clocked = frame.select((pl.col("time") % MINUTE == 0).all().over("symbol")).to_series().to_numpy()
        tied = tied & clocked & _on_a_grid(times[clocked], tied[clocked], complete=False)
    if not tied.any():
        return None
    rows = np.flatnonzero(tied)
    groups, sizes = keys[rows], np.unique(keys[rows], return_counts=True)[1]
    values = frame.to_series(-1).gather(rows).hash().to_numpy()
    widespread = 4 * (len(rows) - len(sizes)) >= len(keys)
    if records.kind == "forecast" and widespread and reader.in_file and not _clashes(groups, values):
        values = rows.astype(np.uint64)  # equal forecasts, but many would go uncounted
    if not (total := _clashes(groups, values)):
        return None

    largest = int(sizes.max())
    most = len(keys) // 2 if widespread else min(len(keys) // 2, 10 * largest)
    marks = {}
    for name, column in _candidates(records, unused(records.origin()[rows])):
        texts, codes = distinct(column.cells)
        spellings, merged = np.unique(
            [comparable(text[:200], reader.decimal) for text in texts], return_inverse=True
        )
        codes = merged[column.spread(codes)]
        # A trade's number also tells rows apart, but it has a value for each.
        if len(np.unique(codes)) <= max(most, 0 if is_index(name) and name != "level" else largest):
            marks[name] = spellings, codes
    telling, left = {}, total
    while marks and left > total // 100:
        finer = {name: _combined(groups, codes[rows]) for name, (_, codes) in marks.items()}
        best = min(finer, key=lambda name: _clashes(finer[name], values))
        if (fewer := _clashes(finer[best], values)) == left:
            break
        groups, left, telling[best] = finer[best], fewer, _likeliest_first(best, *marks.pop(best))
    return Clash(records.kind, telling) if left <= total // 100 else None


def _combined(first: Array, second: Array) -> Array:
    return pl.DataFrame({"first": first, "second": second}).hash_rows().to_numpy()


def _clashes(groups: Array, values: Array) -> int:
    """How many different values are lost if each group keeps one."""
    return pl.Series(_combined(groups, values)).n_unique() - pl.Series(groups).n_unique()


def _at_a_clock_change(wall: Array) -> Array:
    """With no zone to ask: the small hours of a Sunday, in the months when clocks go back somewhere."""
    time = pl.Series(wall).cast(pl.Datetime("us")).dt
    return ((time.weekday() == 7) & (time.hour() < 4) & time.month().is_in([3, 4, 10, 11])).to_numpy()


def _on_a_grid(times: Array, tied: Array, complete: bool) -> bool:
    """Whether prices come by the clock, unlike trades. A feed, which is not `complete`, can wait to show it."""
    times = np.unique(times)
    if len(times) < 3:
        return complete and not (times % MINUTE).any()
    steps, counts = np.unique(np.diff(times), return_counts=True)
    step, count = steps[counts.argmax()], counts.max()
    # A few trades may well be a second apart each.
    regular = 2 * count > counts.sum() and (step % MINUTE == 0 or (step % SECOND == 0 and count >= 20))
    return bool(regular or (len(times) > 10 and tied.all()))


def _candidates(records: Records, unused: Mapping[str, Column]) -> Iterator[tuple[str, Column]]:
    """The columns that could name a kind of row, each with a cell for each record."""
    time, source, reader = records.column(AIM[records.kind]), records.source(), records.reader
    compared = {each.path for each in reader.settings.where_of(records.kind) if each.compares}
    if time and are_intervals(time.cells):
        yield time.name + LENGTH, lengths(time, time, reader)
    for name, column in unused.items():
        column, key = column.take(source), name.rpartition(".")[2] or name
        some = sample(column.cells).replace("", None).drop_nulls()
        if name in compared or is_measure(key) or some.str.contains(rf"^{NOT_TEXT}[^tf]").any():
            continue
        if 2 * are_times(some).sum() <= len(some):
            yield name, column
        elif time and period_side(key):
            yield name + LENGTH, lengths(column, time, reader)
        elif records.kind == "forecast" and not records.column("issued"):
            yield name, column  # other times only say when a correction was made


def _likeliest_first(name: str, spellings: Array, codes: Array) -> list[str]:
    """The longest period; or else the commonest value, and of equally common ones the middle, as of quantiles."""
    counts = np.bincount(codes, minlength=len(spellings))
    texts: list[str] = spellings[counts > 0].tolist()
    commonest = spellings[counts == counts.max()]
    if name.endswith(LENGTH):
        return sorted(texts, key=lambda text: -parse_duration(text or "0"))
    return sorted(texts, key=lambda text: text != commonest[(len(commonest) - 1) // 2])
