"""JSON Lines, or one JSON document, as a table with a column for each key."""

import contextlib
import io
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

import msgspec
import numpy as np
import polars as pl

from streameval.inputs.cells.tables import Column, Table
from streameval.inputs.documents import UNREADABLE, Extractor, elements_of
from streameval.inputs.leaves import leaves
from streameval.model.arrays import Array
from streameval.model.errors import UserError
from streameval.model.paths import EACH, Step, innermost, starts_with_index, steps

Broken = list[tuple[int, str, int]]  # what made no row: where, why, how many

_MOST_KEYS = 2000
_LOOKED_AT = 20  # documents, for the paths that they have
_BLOCK = 20_000  # documents; decoded, each takes a kilobyte
_decode_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def read_json(data: bytes, wanted: Collection[str]) -> tuple[Table, str, Broken]:
    """The table, what its origins count, and the documents that made no row."""
    documents, unit = _documents(data, wanted)
    keys: dict[str, object] = {}
    tables: list[Table] = []
    broken: Broken = []
    while (block := dict(islice(documents, _BLOCK))) or not tables:
        if not starts_with_index(wanted):
            _add_keys(keys, block.values())
        table, unreadable = Extractor(_paths(keys, wanted)).extract(block.values())
        numbers = np.array(list(block), np.int64)
        tables.append(replace(table, origin=numbers[table.origin]))
        broken += [(int(numbers[each.document]), each.cause, each.count) for each in unreadable]
    return _stacked(tables), unit, broken


def paths_in(data: bytes, wanted: Collection[str]) -> list[str]:
    """The paths that the first documents offer."""
    documents = (document for _, document in islice(_documents(data, wanted)[0], _LOOKED_AT))
    return leaves(documents, wanted, any_array=True)


def nested_columns(data: bytes, wanted: Collection[str], origins: Array) -> dict[str, Column]:
    """The table's columns, and those that these of its documents have deeper down."""
    numbers = set(np.unique(origins)[:_LOOKED_AT].tolist())
    found = leaves(
        (document for number, document in _documents(data, wanted)[0] if number in numbers), wanted
    )
    deeper = [path for path in found if len(steps(path)) > 1 or starts_with_index(wanted)]
    return read_json(data, [*wanted, *deeper])[0].columns if deeper else {}


def _documents(data: bytes, wanted: Collection[str]) -> tuple[Iterator[tuple[int, bytes]], str]:
    try:
        elements = elements_of(data)
        return enumerate([data] if starts_with_index(wanted) else map(bytes, elements), start=1), "record"
    except UNREADABLE as error:
        first = list(islice(filter(bytes.strip, io.BytesIO(data)), 2))
        if len(first) == 1 or first[0].strip() in (b"[", b"{", b"[{"):
            raise UserError(f"it is not JSON ({error})") from None
    lines = enumerate(map(bytes.strip, io.BytesIO(data)), start=1)
    return ((number, line) for number, line in lines if line), "line"


def _add_keys(keys: dict[str, object], documents: Collection[bytes]) -> None:
    for document in documents:
        try:
            keys |= _decode_keys(document)
        except UNREADABLE:
            with contextlib.suppress(*UNREADABLE):  # the extractor reports it
                for element in elements_of(document):
                    keys |= _decode_keys(element)
        if len(keys) > _MOST_KEYS:
            raise UserError(
                f"its records have over {_MOST_KEYS:,} different keys, so they are not rows of a table"
            )


def _paths(keys: Collection[str], wanted: Collection[str]) -> dict[str, tuple[Step, ...]]:
    paths: dict[str, tuple[Step, ...]] = {key: (key,) for key in keys}
    paths |= {path: steps(path) for path in wanted if path not in paths}
    if "values" in paths and not innermost(wanted):
        del paths["values"]
        paths["values[]"] = ("values", EACH)
    return paths


def _stacked(tables: list[Table]) -> Table:
    """One under another. A column that a table lacks is empty there."""
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table.columns):
        parts = [
            table.columns.get(name) or Column(name, pl.Series([""]), np.zeros(len(table), np.int64))
            for table in tables
        ]
        index, cells = None, pl.concat(part.cells for part in parts)
        if any(part.index is not None for part in parts):
            numbers = np.split(np.arange(len(cells)), np.cumsum([len(part.cells) for part in parts])[:-1])
            index = np.concatenate([part.spread(own) for part, own in zip(parts, numbers, strict=True)])
        columns[name] = Column(name, cells, index)
    place = None
    if any(table.place is not None for table in tables):
        place = np.concatenate([np.full(len(t), -1) if t.place is None else t.place for t in tables])
    return Table(columns, np.concatenate([table.origin for table in tables]), place)
