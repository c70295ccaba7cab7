"""How the messages of one kind are written, in one market or in several that write alike."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import polars as pl

from streameval.inputs.cells.conditions import meeting
from streameval.inputs.cells.fields import FieldReader
from streameval.inputs.cells.tables import Column, Table
from streameval.inputs.delivery import Delivery
from streameval.inputs.documents import Extractor, Unreadable
from streameval.inputs.records import DEFAULT_NAME, Records
from streameval.model.arrays import Array
from streameval.model.paths import (
    AIM,
    ARRIVAL,
    FIELDS,
    STAMP,
    columns_of,
    innermost,
    starts_with_index,
    steps,
)
from streameval.model.refusals import Kind
from streameval.settings import Settings


class Shape:
    """Markets share a shape if they differ in nothing that reading needs, their time zone aside."""

    def __init__(self, kind: Kind, settings: Settings) -> None:
        fields, named = settings.fields_of(kind), settings.paths_of(kind)
        self.kind, self.mapped, self._where = kind, fields, settings.where_of(kind)
        self.on_arrival = fields.get(STAMP[kind]) == ARRIVAL
        own = {field: field for field in FIELDS[kind] if field not in fields.values()}
        if innermost(named) or starts_with_index(named) or "value" in fields:
            own.pop("values", None)
        for field, rival in [("price", "bid"), ("price", "ask"), ("bid", "price"), ("ask", "price")]:
            if rival in fields:
                own.pop(field, None)
        self.paths = columns_of(own | fields)
        self.wanted = [*self.paths.values(), *(condition.path for condition in self._where)]
        shifts = [settings.price_shift] if kind == "price" else [settings.issued_shift, settings.target_shift]
        self.identity = repr(
            (sorted(fields.items()), self._where, shifts, settings.date_order, settings.time_format)
        )
        self._in_zone = {settings.timezone: settings}

    def reader(self, zone: str | None) -> FieldReader:
        if zone not in self._in_zone:
            self._in_zone[zone] = replace(next(iter(self._in_zone.values())), timezone=zone)
        settings = self._in_zone[zone]
        return FieldReader(settings, False, zone, settings.date_order)

    def records(self, found: Table, delivery: Delivery, zone: str | None) -> Records:
        reader = self.reader(zone)
        table = meeting(found, self._where, self.paths.get(AIM[self.kind]), reader)
        table = table.select(self.paths).adding(**dict(self._from_outside(table, delivery)))
        return Records(self.kind, table, reader, delivery.locate)

    def name(self, field: str, found: Table, delivery: Delivery) -> Column:
        """The symbol or model of each row: from its payload, or else its topic."""
        unnamed = "" if field in self.mapped else DEFAULT_NAME
        names = [match.names.get(self.kind, {}).get(field, unnamed) for match in delivery.matches]
        path = self.paths.get(field)
        of_topic = Column(path or field, pl.Series(names, dtype=pl.String), delivery.topic[found.origin])
        return found.columns[path].otherwise(of_topic) if path in found.columns else of_topic

    def _from_outside(self, found: Table, delivery: Delivery) -> Iterator[tuple[str, Column]]:
        for field in {"symbol", "model"}.intersection(FIELDS[self.kind]):
            yield field, self.name(field, found, delivery)
        if self.on_arrival:
            stamps = pl.Series(delivery.arrival).cast(pl.Datetime("us", "UTC"))
            yield STAMP[self.kind], Column(ARRIVAL, stamps, found.origin)


class Parser:
    """One pass over the JSON, for all the shapes whose records are the elements of the same array."""

    def __init__(self, shapes: Sequence[Shape], others: Sequence[str] = ()) -> None:
        self.shapes = shapes
        paths = [*(path for shape in shapes for path in shape.wanted), *others]
        bare = {shape.paths["price"] for shape in shapes if "price" in shape.paths}
        self._extractor = Extractor({path: steps(path) for path in paths}, bare)

    def parse(self, delivery: Delivery, chosen: Array) -> tuple[Table, list[Unreadable]]:
        """Origins and documents are numbered as the delivery's messages are."""
        numbers = np.flatnonzero(chosen)
        everything = len(numbers) == len(chosen)
        found, unreadable = self._extractor.extract(
            delivery.payloads if everything else compress(delivery.payloads, chosen.tolist())
        )
        return replace(found, origin=numbers[found.origin]), [
            replace(each, document=int(numbers[each.document])) for each in unreadable
        ]
