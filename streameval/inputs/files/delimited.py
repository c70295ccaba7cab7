"""CSV and its dialects, as rows of text with their line numbers."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from streameval.inputs.cells.faults import quote
from streameval.inputs.files.headers import HEAD, Header, find_header
from streameval.inputs.files.vocabulary import is_known
from streameval.model.arrays import Array

# A file that splits evenly at both semicolons and commas has decimal commas, so the comma comes last.
_DELIMITERS = "\t;|,"


@dataclass(frozen=True)
class Grid:
    header: Header
    cells: pl.DataFrame  # text, a column for each name of the header
    lines: Array
    broken: list[tuple[int, str]]  # the lines that make no row, and why
    delimiter: str = ","


def read_delimited(data: bytes, wanted: Collection[str]) -> Grid:
    """`data` is UTF-8."""
    head = list(islice(io.BytesIO(data), HEAD))
    split = {mark: [_split(line.decode(), mark) for line in head] for mark in _DELIMITERS}
    # csv.Sniffer gives up on a file with a title above its table.
    delimiter = max(_DELIMITERS, key=lambda mark: _fit(split[mark]))
    header = find_header(split[delimiter], wanted)
    body = data[sum(map(len, head[: header.start])) :]
    width = len(header.names)
    # Polars takes a quote that follows a space for a letter.
    padded = any(f'{delimiter} "'.encode() in line for line in head)
    cells = None if padded else _line_by_line(body, delimiter, width)
    broken: list[tuple[int, str]] = []
    if cells is not None:
        lines = np.arange(len(cells)) + header.start + 1
    else:
        rows = dict(_rows(body.decode(), delimiter, header.start + 1, broken))
        fitted = [
            [*(row + [""] * width)[:width], delimiter.join(filter(None, row[width:]))]
            for row in rows.values()
        ]
        cells = pl.DataFrame(fitted, schema=_schema(width), orient="row").select(pl.all().replace("", None))
        lines = np.array(list(rows), np.int64)
    beyond = cells.drop_in_place(str(width))
    if beyond.count():
        # Such a row has slipped, most often at a number with a comma in it, so none of it can be trusted.
        long = (beyond.fill_null("").str.strip_chars() != "").to_numpy()
        for line, cell in zip(lines[long].tolist(), beyond.filter(long), strict=True):
            broken.append((line, f"it has more than the {width} cells of the header, such as {quote(cell)}"))
        cells, lines = cells.filter(~long), lines[~long]
    return Grid(header, cells, lines, sorted(broken), delimiter)


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def _fit(rows: list[list[str]]) -> tuple[bool, int]:
    """Whether an early row has names that we know, and how many rows have the commonest number of cells."""
    named = any(sum(map(is_known, row)) > 1 for row in rows[:20])
    return named, max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _schema(width: int) -> pl.Schema:
    """With a spare column, for whatever lies beyond the header."""
    return pl.Schema({str(number): pl.String for number in range(width + 1)})


def _line_by_line(body: bytes, delimiter: str, width: int) -> pl.DataFrame | None:
    """The fast way, which is right if each line makes one row."""
    # Polars takes the number of columns from the first line, so that must have the spare one.
    spare = delimiter.join(_schema(width)).encode() + b"\n"
    try:
        cells = pl.read_csv(spare + body, separator=delimiter, infer_schema=False, truncate_ragged_lines=True)
    except pl.exceptions.PolarsError:
        return None
    return cells if len(cells) == body.count(b"\n") + (not body.endswith(b"\n")) else None


def _rows(
    text: str, delimiter: str, first_line: int, broken: list[tuple[int, str]]
) -> Iterator[tuple[int, list[str]]]:
    """The slow way, for line breaks in cells and for stray quotes, which spoil only their own line."""
    lines = list(io.StringIO(text, newline=""))
    at = 0
    while at < len(lines):
        start = at
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                yield first_line + at, row
                at = start + reader.line_num
        except csv.Error as error:
            broken.append((first_line + at, f"{quote(lines[at].rstrip())} is not CSV ({error})"))
            at += 1
