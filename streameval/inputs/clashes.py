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
from streameval.model.arrays import Array, run_starts
from streameval.model.conditions import LENGTH
from streameval.model.durations import MINUTE, SECOND, parse_duration
from streameval.model.paths import AIM
from streameval.model.refusals import Kind

_ENOUGH_CLASHES = 50_000  # of more, a sample is looked at

# From the origins of some rows that clash, to the unused columns of the table that the records came from.
Unused = Callable[[Array], Mapping[str, Column]]


@dataclass(frozen=True)
class Clash:
    kind: Kind
    values: dict[str, list[str]]  # of each column that tells the rows apart, with the likeliest to keep first
    partial: frozenset[str]  # the columns that other rows lack, which a cure must not drop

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
        conditions = ",".join(
            f"{name}!={'|'.join(values[1:])}" if name in self.partial else f"{name}={values[0]}"
            for name, values in self.values.items()
        )
        flags = " ".join(f"--{kind}-where {shlex.quote(one_line(conditions))}" for kind in kinds)
        fields = " or ".join(shlex.quote(f"{field}={one_line(first)}") for field in lacking)
        naming = f", or keep all with --{self.kind}-fields {fields}" * (bool(lacking) and LENGTH not in first)
        return f"keep one of them, as with {flags}{naming}"


def find_clash(records: Records, unused: Unused) -> Clash | None:
    keys = records.keys()
    if not len(rows := _suspects(records, keys)):
        return None
    sizes = pl.Series(keys[rows]).unique_counts().to_numpy()
    widespread = 4 * (len(rows) - len(sizes)) >= len(keys)
    values = records.frame().to_series(-1).gather(rows).hash().to_numpy()
    if not (total := _clashes(keys[rows], values)):
        if not (records.kind == "forecast" and widespread and records.reader.in_file):
            return None
        values, total = rows.astype(np.uint64), len(rows)  # equal forecasts, but many would go uncounted
    some = keys[rows] % (total // _ENOUGH_CLASHES + 1) == 0
    rows, values = rows[some], values[some]

    # "Few values" are as many as share a key, or not many more. A trade's number has one for each row.
    largest = int(sizes.max())
    most = len(keys) // 2 if widespread else min(len(keys) // 2, 10 * largest)
    marks = {}
    for name, column in _candidates(records, unused(records.origin()[rows])):
        cells = column.by_row()
        if cells.n_unique() <= max(most, 0 if is_index(name) and name != "level" else largest):
            texts, codes = distinct(cells)
            alike = [comparable(text[:200], records.reader.decimal) for text in texts]
            spellings, merged = np.unique(alike, return_inverse=True)
            marks[name] = spellings, merged[codes]
    telling = _telling(keys[rows], values, {name: codes[rows] for name, (_, codes) in marks.items()})
    if not telling:
        return None
    partial = frozenset(name for name in telling if _blank_only_elsewhere(*marks[name], keys))
    for name in partial:
        spellings, codes = marks[name]
        marks[name] = spellings, codes[(spellings != "")[codes]]
    return Clash(records.kind, {name: _likeliest_first(name, *marks[name]) for name in telling}, partial)


def _suspects(records: Records, keys: Array) -> Array:
    """The rows that share their key with another, and are neither trades nor in a repeated hour."""
    none, reader = np.zeros(0, np.int64), records.reader
    if not (np.diff(np.sort(keys)) == 0).any():
        return none
    frame = records.frame()
    times = frame[AIM[records.kind]].to_numpy()
    wanted = np.ones(len(keys), bool)
    if records.kind == "price" and not _on_a_grid(times, keys, reader.in_file):
        # Symbols that are priced by the clock may stand among others that trade.
        wanted = frame.select((pl.col("time") % MINUTE == 0).all().over("symbol")).to_series().to_numpy()
        if not _on_a_grid(times[wanted], keys[wanted], complete=False):
            return none
    if reader.zone != reader.settings.timezone:  # times are taken as written
        wanted = wanted & ~_at_a_clock_change(times)
    return np.flatnonzero(wanted & pl.Series(keys).is_duplicated().to_numpy())


def _telling(groups: Array, values: Array, marks: dict[str, Array]) -> list[str]:
    """The columns that together part 99% of the clashes, the most telling first. Empty if they do not."""
    telling, left = [], _clashes(groups, values)
    tolerated = left // 100
    while marks and left > tolerated:
        finer = {name: _combined(groups, codes) for name, codes in marks.items()}
        fewer, best = min(
            ((_clashes(each, values), name) for name, each in finer.items()), key=lambda pair: pair[0]
        )
        if fewer == left:
            break
        groups, left = finer[best], fewer
        telling.append(best)
        del marks[best]
    return telling if left <= tolerated else []


def _combined(first: Array, second: Array) -> Array:
    return pl.DataFrame({"first": first, "second": second}).hash_rows().to_numpy()


def _clashes(groups: Array, values: Array) -> int:
    """How many different values are lost if each group keeps one."""
    return pl.Series(_combined(groups, values)).n_unique() - pl.Series(groups).n_unique()


def _at_a_clock_change(wall: Array) -> Array:
    """With no zone to ask: the small hours of a Sunday, in the months when clocks go back somewhere."""
    time = pl.Series(wall).cast(pl.Datetime("us")).dt
    return ((time.weekday() == 7) & (time.hour() < 4) & time.month().is_in([3, 4, 10, 11])).to_numpy()


def _on_a_grid(times: Array, keys: Array, complete: bool) -> bool:
    """Whether prices come by the clock, unlike trades. A feed, which is not `complete`, can wait to show it."""
    times = np.sort(times)
    times = times[run_starts(times)]
    if len(times) < 3:
        return complete and not (times % MINUTE).any()
    steps, counts = np.unique(np.diff(times), return_counts=True)
    step, count = steps[counts.argmax()], counts.max()
    # A few trades may well be a second apart each.
    regular = 2 * count > counts.sum() and (step % MINUTE == 0 or (step % SECOND == 0 and count >= 20))
    return bool(regular or (10 < len(times) <= len(keys) / 2 and pl.Series(keys).is_duplicated().all()))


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


def _blank_only_elsewhere(spellings: Array, codes: Array, keys: Array) -> bool:
    """Whether some rows have no value, and none of those shares its key with a row that has one."""
    blank = (spellings == "")[codes]
    return bool(blank.any() and not np.isin(keys[blank], keys[~blank]).any())


def _likeliest_first(name: str, spellings: Array, codes: Array) -> list[str]:
    """The longest period; or else the commonest value, and of equally common ones the middle, as of quantiles."""
    counts = np.bincount(codes, minlength=len(spellings))
    texts: list[str] = spellings[counts > 0].tolist()
    commonest = spellings[counts == counts.max()]
    if name.endswith(LENGTH):
        return sorted(texts, key=lambda text: -parse_duration(text or "0"))
    return sorted(texts, key=lambda text: text != commonest[(len(commonest) - 1) // 2])
