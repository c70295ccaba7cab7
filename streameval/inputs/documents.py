"""JSON documents to a table with a column for each path.

Values are taken as the text that was written, and read later, a column at a time. So one value of the wrong
type costs its neighbours nothing, and no number is rounded or overflows on the way.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from operator import attrgetter
from types import GenericAlias
from typing import Any

import msgspec
import numpy as np
import polars as pl

from streameval.inputs.cells.faults import one_line, quote
from streameval.inputs.cells.tables import NOT_TEXT, Column, Table, flattened
from streameval.model.arrays import Array, offsets
from streameval.model.paths import EACH, Step

Json = bytes | msgspec.Raw  # one value; empty where it is absent

UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_FEW = 200  # below this many values, a call into Polars costs more than it saves
_JOINED_AT_ONCE = 2000
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_any = msgspec.json.Decoder(msgspec.Raw).decode
# Everything up to the next NaN or Infinity outside a string. It always matches, so it takes linear time.
_NOT_FINITE = re.compile(rb'((?:[^"NI-]++|"(?:[^"\\]++|\\.)*+"?|-(?!I))*+)(?:(NaN|-?Infinity)|.*)', re.DOTALL)
_NUMBER = re.compile(rb'\s*+("?[-+]?(?:[\d.][\d.eE+-]{0,40}|NaN|Infinity)"?)\s*+')


@dataclass(frozen=True)
class Unreadable:
    """A document, or `count` elements of its array, that held no record."""

    document: int
    cause: str
    count: int = 1


def _is_plain(key: str) -> bool:
    """msgspec cannot look for a key that JSON must escape."""
    return key.isprintable() and '"' not in key and "\\" not in key


class _Node:
    """What is wanted from the values at one place in the documents."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.keys: dict[str, _Node] = {}
        self.elements: dict[int | None, _Node] = {}

    def child(self, step: Step) -> "_Node":
        if isinstance(step, str):
            return self.keys.setdefault(step, _Node())
        return self.elements.setdefault(step, _Node())

    @cached_property
    def attributes(self) -> dict[str, str]:
        return {f"key{number}": key for number, key in enumerate(self.keys) if _is_plain(key)}

    @cached_property
    def record(self) -> Any:
        fields = [(attribute, msgspec.Raw, b"") for attribute in self.attributes]
        return msgspec.defstruct("Record", fields, rename=self.attributes, gc=False)


class Extractor:
    def __init__(self, paths: dict[str, tuple[Step, ...]], bare: Collection[str] = ()) -> None:
        """`paths` has the steps to each column. A document that is only a number is taken for the keys `bare`."""
        self._root = _Node()
        for name, steps in paths.items():
            node = self._root
            for step in steps:
                node = node.child(step)
            node.names.append(name)
        record = self._root.record
        # Paths that start with an index look into the document as a whole, not into each of its elements.
        self._whole = bool(self._root.elements)
        self._decode = (
            _decode_any if self._whole else msgspec.json.Decoder(record | GenericAlias(list, record)).decode
        )
        self._decode_one = msgspec.json.Decoder(record).decode
        self._bare = [name for name, key in self._root.attributes.items() if key in bare]

    def extract(self, documents: Iterable[bytes]) -> tuple[Table, list[Unreadable]]:
        found: list[Any] = []  # for each document, a record or a list of them
        unreadable: list[Unreadable] = []
        decode = self._decode
        for document in documents:
            try:
                found.append(decode(document))
            except UNREADABLE:
                found.append(self._salvage(document, len(found), unreadable))
        records, lengths = found, np.ones(len(found), np.int64)
        if list in set(map(type, found)):
            lists = [each if type(each) is list else (each,) for each in found]
            records, lengths = (
                list(chain.from_iterable(lists)),
                np.fromiter(map(len, lists), np.int64, len(lists)),
            )
        origin = np.repeat(np.arange(len(found)), lengths)
        element = None if self._whole else np.arange(len(origin)) - offsets(lengths)[origin]
        walk = _Walk(Table({}, origin, element=element))
        (walk.values if self._whole else walk.objects)(self._root, records, depth=0)
        return walk.table(), unreadable

    def _salvage(self, document: bytes, number: int, unreadable: list[Unreadable]) -> list[Any]:
        """The records that a document still has, though the whole of it would not decode."""
        document = document.rstrip(b"\0")  # as a program in C may leave it
        if self._bare and not self._whole and (bare := _NUMBER.fullmatch(document)):
            return [self._root.record(**dict.fromkeys(self._bare, bare[1]))]
        try:
            if self._whole:
                return [_decode_any(as_json(document))]
            elements = elements_of(document)
        except RecursionError:
            unreadable.append(Unreadable(number, "it is nested too deeply"))
            return []
        except UNREADABLE as error:
            shown = quote(document[:100].decode(errors="backslashreplace"))
            unreadable.append(Unreadable(number, f"{shown} is not JSON ({one_line(str(error))})"))
            return []
        records, others = [], []
        for element in elements:
            try:
                records.append(self._decode_one(element))
            except UNREADABLE:
                others.append(element)
        if others:
            shown = one_line(bytes(others[0])[:100].decode(errors="backslashreplace"), 60)
            unreadable.append(Unreadable(number, f"{shown} is not a JSON object", len(others)))
        return records


def elements_of(document: bytes) -> list[msgspec.Raw]:
    """The elements of an array, or else the one value."""
    document = as_json(document)
    return _decode_array(document) if document.startswith(b"[") else [_decode_any(document)]


def as_json(document: bytes) -> bytes:
    """With no byte-order mark. NaN and Infinity, which Python writes, become strings."""
    document = document.removeprefix(b"\xef\xbb\xbf").lstrip()
    if b"NaN" in document or b"Infinity" in document:
        document = _NOT_FINITE.sub(
            lambda found: b'%s"%s"' % found.groups() if found[2] else found[0],
            document,
            document.count(b",") + 1,
        )
    return document


class _Walk:
    """Goes down through all documents together, one step of the paths at a time."""

    def __init__(self, records: Table) -> None:
        self._records = records
        self._found: dict[str, tuple[pl.Series, int]] = {}  # cells, and how many arrays they lie in
        self._owners: list[Array] = []  # for each array on the way down, the row that each element came from
        self._place: Array | None = None

    def objects(self, node: _Node, records: list[Any], depth: int) -> None:
        for attribute, key in node.attributes.items():
            get = attrgetter(attribute)
            if any(map(get, records)):
                self.values(node.keys[key], list(map(get, records)), depth)

    def values(self, node: _Node, values: list[Json], depth: int) -> None:
        if node.names:
            self._found |= dict.fromkeys(node.names, (_cells(values), depth))
        if node.keys:
            decode = msgspec.json.Decoder(node.record).decode
            self.objects(node, _decode_each(decode, values, node.record()), depth)
        if not node.elements:
            return
        arrays = _decode_each(_decode_array, values, ())
        for step, child in node.elements.items():
            if step is not EACH:
                self.values(child, [array[step] if step < len(array) else b"" for array in arrays], depth)
                continue
            owner, self._place = flattened(np.fromiter(map(len, arrays), np.int64, len(arrays)))
            self._owners.append(owner)
            self.values(child, list(chain.from_iterable(array or [b""] for array in arrays)), depth + 1)

    def table(self) -> Table:
        indices: list[Array | None] = [None]
        for owner in reversed(self._owners):
            indices.insert(0, owner if indices[0] is None else owner[indices[0]])
        columns = {name: Column(name, cells, indices[depth]) for name, (cells, depth) in self._found.items()}
        rows = self._records if indices[0] is None else self._records.take(indices[0])
        return Table(columns, rows.origin, self._place, element=rows.element)


def _decode_each(decode: Any, values: list[Json], nothing: object) -> list[Any]:
    decoded = []
    for value in values:
        try:
            decoded.append(decode(value) if value else nothing)
        except UNREADABLE:
            decoded.append(nothing)
    return decoded


def _cells(values: Sequence[Json]) -> pl.Series:
    """Strings without their quotes, numbers as written, and "" for null or nothing."""
    # Valid JSON has no NUL. One long string crosses into Polars many times faster than many short ones.
    # `join` takes 80 bytes of scratch space a value, so it goes by parts that fit the cache.
    parts = [b"\0".join(values[at : at + _JOINED_AT_ONCE]) for at in range(0, len(values), _JOINED_AT_ONCE)]
    text = b"\0".join(parts).decode(errors="replace")
    if len(values) < _FEW:
        return pl.Series([_cell(value) for value in text.split("\0")], dtype=pl.String)
    written: pl.Series = pl.Series([text]).str.split("\0")[0]
    cells = written.str.strip_chars('"') if '"' in text else written
    # Numbers and plain strings are done. Escapes, null, true, false, arrays and objects are rare, and each
    # has one of these characters, so most columns need no second look.
    if any(mark in text for mark in "\\ul[{"):
        rows = written.str.contains(r"^[ntf\[{]|\\").arg_true()
        if len(rows):
            cells = cells.scatter(rows, [_cell(value) for value in written.gather(rows)])
    return cells


def _cell(written: str) -> str:
    if not written.startswith('"'):
        if written == "null":
            return ""
        return NOT_TEXT + written[:100] if written.startswith(tuple("tf[{")) else written
    try:
        return msgspec.json.decode(written, type=str)
    except UNREADABLE:
        return NOT_TEXT + written[:100]
