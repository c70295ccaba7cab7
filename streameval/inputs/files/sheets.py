"""Any file or frame, as a table of named columns."""

import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import polars as pl

from streameval.inputs.cells.faults import one_line
from streameval.inputs.cells.tables import Column, Table
from streameval.inputs.files.delimited import Grid, read_delimited
from streameval.inputs.files.json_files import Broken, nested_columns, paths_in, read_json
from streameval.inputs.files.workbooks import SUFFIXES, read_workbook
from streameval.model.arrays import Array
from streameval.model.errors import UserError
from streameval.model.paths import path_of, starts_with_index, steps

if TYPE_CHECKING:
    import pandas

Source: TypeAlias = "str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | pandas.DataFrame"

_JSON = re.compile(rb'\s*+(\[\s*+[][{]|\{|[^\n]*+\n\{")')  # also where a line of JSON Lines is spoilt


@dataclass
class Sheet:
    table: Table
    unit: str  # what the table's origin counts: "line", "row" or "record"
    label: str = ""
    broken: Broken = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    semicolons: bool = False  # which hint at decimal commas
    grid: bool = False  # text or a worksheet, where a footer may follow the table
    # JSON has more than its top keys. Both are looked for only when they are needed.
    paths: Callable[[], list[str]] | None = None
    nested: Callable[[Array], dict[str, Column]] | None = None

    def only(self, rows: Array) -> "Sheet":
        """These rows, with their cells copied, so that no other row has a say in how they are read."""
        table, nested = self.table.take(rows), self.nested
        columns = {name: Column(name, column.by_row()) for name, column in table.columns.items()}
        return replace(
            self,
            table=Table(columns, table.origin, table.place),
            notes=list(self.notes),
            nested=(lambda origins: {name: each.take(rows) for name, each in nested(origins).items()})
            if nested
            else None,
        )

    def locate(self, origin: int, column: str | None = None) -> str:
        where = f"{self.label}, {self.unit} {origin}"
        return where if column is None else f'{where}, column "{column}"'


def read_sheet(
    source: Source, role: str, wanted: Collection[str], encoding: str, worksheet: str | None
) -> Sheet:
    """`wanted` are the columns and paths that the settings name."""
    label = (
        one_line(os.fspath(source), 500) if isinstance(source, str | os.PathLike) else f"the frame of {role}"
    )
    try:
        if isinstance(source, str | os.PathLike):
            sheet = _from_file(Path(source).expanduser(), wanted, encoding, worksheet)
        else:
            sheet = _from_frame(_as_polars(source), wanted)
    except UnicodeError as error:
        cause = f"it is not {encoding} text ({error}); set --encoding, such as cp1252 or utf-16"
        raise UserError(f"{label}: {cause}") from None
    except (UserError, OSError, EOFError, zlib.error, zipfile.BadZipFile, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise UserError(f"{label}: {one_line(cause, 2000)}") from None
    sheet.label = label
    return sheet


def _from_file(path: Path, wanted: Collection[str], encoding: str, worksheet: str | None) -> Sheet:
    if path.is_dir() and (parts := sorted(path.rglob("*.parquet"))):
        return _from_frame(pl.read_parquet(parts, glob=False, hive_partitioning=True), wanted)
    data = path.read_bytes()
    if path.suffix.lower() in SUFFIXES:
        return _from_grid(read_workbook(data, worksheet, wanted), "row")
    data = _unpacked(data)
    if data.startswith(b"PAR1"):
        return _from_frame(pl.read_parquet(data), wanted)
    data = data.decode(encoding).removeprefix("\ufeff").encode()
    if not data or data.isspace():
        raise UserError("it is empty")
    if data[:1000].count(b"\0") > len(data[:1000]) / 10:
        raise UserError(
            "it is not CSV, JSON, Parquet or a workbook; if it is UTF-16 text, set --encoding utf-16-le"
        )
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    if _JSON.match(data) or (starts_with_index(wanted) and data.lstrip().startswith(b"[")):
        return _from_json(data, wanted)
    return _from_grid(read_delimited(data, wanted), "line")


def _unpacked(data: bytes) -> bytes:
    if data.startswith(b"\x1f\x8b"):
        return gzip.decompress(data)
    if not data.startswith(b"PK\x03\x04"):
        return data
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = [
            each for each in archive.infolist() if not each.is_dir() and "__MACOSX" not in each.filename
        ]
        if len(members) != 1:
            raise UserError(f"it is an archive of {len(members)} files; unpack it, or name a workbook .xlsx")
        try:
            return archive.read(members[0])
        except (RuntimeError, NotImplementedError) as error:
            raise UserError(f"it cannot be unpacked ({error})") from None


def _from_grid(grid: Grid, unit: str) -> Sheet:
    header, cells, lines = grid.header, grid.cells, grid.lines
    if len(header.names) < 2:
        raise UserError("it has no table: its columns must be parted by commas, semicolons, tabs or bars")
    if any(column.has_nulls() for column in cells):
        filled = cells.select(pl.any_horizontal(pl.all().fill_null("").str.strip_chars() != "")).to_series()
        cells, lines = cells.filter(filled), lines[filled.to_numpy()]
    columns = list(zip(header.names, cells, strict=False))
    if header.tickers:
        columns, lines = _by_ticker(columns, header.tickers, lines)
    broken = [(line, cause, 1) for line, cause in grid.broken]
    notes = (
        [f"skipped {header.above} {unit}{'s' * (header.above > 1)} above the table"] if header.above else []
    )
    return Sheet(
        _table(columns, lines), unit, broken=broken, notes=notes, semicolons=grid.delimiter == ";", grid=True
    )


def _by_ticker(
    columns: list[tuple[str, pl.Series]], tickers: list[str], lines: Array
) -> tuple[list[tuple[str, pl.Series]], Array]:
    """The columns of several symbols, side by side, put one under another."""
    (time_name, time), *others = columns
    blocks: dict[str, dict[str, pl.Series]] = {}
    for (name, cells), ticker in zip(others, tickers[1:], strict=False):
        if ticker:
            blocks.setdefault(ticker, {time_name: time})[name] = cells
    if not blocks:
        return columns, lines
    frames = [pl.DataFrame(block).with_columns(Ticker=pl.lit(ticker)) for ticker, block in blocks.items()]
    return list(pl.concat(frames, how="diagonal").to_dict().items()), np.tile(lines, len(blocks))


def _table(columns: Iterable[tuple[str, pl.Series]], origin: Array) -> Table:
    named: dict[str, Column] = {}
    for number, (name, cells) in enumerate(columns, start=1):
        unique = f"{name} ({number})" if name in named else name
        named[unique] = Column(unique, cells)
    return Table(named, origin)


def _as_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame if isinstance(frame, pl.DataFrame) else frame.collect()
    if not hasattr(frame, "reset_index"):
        raise UserError(f"a path or a Polars or pandas frame is needed, not a {type(frame).__name__}")
    if frame.ndim == 2 and frame.columns.nlevels > 1 and "Ticker" in frame.columns.names:
        frame = frame.stack("Ticker")
    frame = frame.reset_index(allow_duplicates=True)
    columns = _table(
        ((str(name), _from_pandas(cells)) for name, cells in frame.items()), np.arange(0)
    ).columns
    return pl.DataFrame({name: column.cells for name, column in columns.items()})


def _from_pandas(cells: Any) -> pl.Series:
    if getattr(cells.dtype, "tz", None) is not None:  # Polars knows only named zones
        return pl.Series(cells.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind != "O":
        return pl.Series(cells.to_numpy())
    try:
        if cells.dtype.kind != "O" or cells.dtype.name in ("str", "string", "category"):
            return pl.Series(pl.from_pandas(cells))
    except ImportError:  # pandas without PyArrow
        pass
    # Objects may be of mixed types, and as text each is judged alone.
    texts = [str(cell.tolist() if isinstance(cell, np.ndarray) else cell) for cell in cells]
    return pl.Series(texts, dtype=pl.String).scatter(np.flatnonzero(cells.isna()), None)


def _from_frame(frame: pl.DataFrame, wanted: Collection[str]) -> Sheet:
    nested = {name for name, dtype in frame.schema.items() if dtype.is_nested()}
    if any(path not in frame.schema and steps(path)[0] in nested for path in wanted) and len(frame):
        sheet = _from_json(frame.write_ndjson().encode(), wanted)
        sheet.unit = "row"
        return sheet
    table = _table(frame.to_dict().items(), np.arange(1, len(frame) + 1, dtype=np.int32))
    return Sheet(table, "row", nested=(lambda _: dict(_struct_fields(frame))) if nested else None)


def _struct_fields(frame: pl.DataFrame, *above: str) -> Iterator[tuple[str, Column]]:
    for name, cells in frame.to_dict().items():
        if cells.dtype == pl.Struct:
            yield from _struct_fields(cells.struct.unnest(), *above, name)
        elif above:
            yield (path := path_of([*above, name])), Column(path, cells)


def _from_json(data: bytes, wanted: Collection[str]) -> Sheet:
    table, unit, broken = read_json(data, wanted)
    return Sheet(
        table,
        unit,
        broken=broken,
        paths=partial(paths_in, data, wanted),
        nested=partial(nested_columns, data, wanted),
    )
