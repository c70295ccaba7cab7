"""Sorts the records of one kind of message by market, and reads each under its market's settings.

A message on a market's own topic is that market's. On the shared topics, a record is the first market's whose
`symbols` fit its symbol, as that market's fields give it. What no market takes is the default market's.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from streameval.inputs.cells.faults import quote
from streameval.inputs.cells.tables import Table
from streameval.inputs.delivery import Delivery
from streameval.inputs.documents import Unreadable
from streameval.inputs.records import Batch, Records
from streameval.inputs.shapes import Parser, Shape
from streameval.model.arrays import Array
from streameval.model.paths import ARRIVAL, innermost, starts_with_index
from streameval.model.refusals import Kind, Refusal
from streameval.settings import Settings

_NOBODY = -1


@dataclass(frozen=True)
class Part:
    """Records that were read together, and the messages that were parsed for them."""

    shape: Shape
    records: Records
    parsed: Array


class Sorter:
    """Markets are numbered in the order of the configuration, so the default one is last."""

    def __init__(self, kind: Kind, settings: Settings) -> None:
        self.kind, markets = kind, settings.by_market()
        self._markets, self._default = list(markets), len(markets) - 1
        self._numbers = {name: number for number, name in enumerate(markets)}
        self._zones = [own.timezone for own in markets.values()]
        self._on_shared = np.array([name in settings.sharing_topics() for name in markets])
        self._market_of = lru_cache(maxsize=100_000)(settings.membership().market_of)
        alike: dict[str, Shape] = {}
        self._shapes = [
            alike.setdefault((shape := Shape(kind, own)).identity, shape) for own in markets.values()
        ]
        nestings: dict[object, list[Shape]] = {}
        for shape in dict.fromkeys(reversed(self._shapes)):
            nestings.setdefault((innermost(shape.wanted), starts_with_index(shape.wanted)), []).append(shape)
        # The default market's parser goes last, as it takes what the others leave.
        self._parsers = [Parser(shapes) for shapes in reversed(nestings.values())]

    def read(self, delivery: Delivery, chosen: Array, batch: Batch) -> list[Part]:
        """Refusals, and the count of what conditions left out, go into `batch`."""
        claims = np.array([self._numbers.get(match.market or "", _NOBODY) for match in delivery.matches])[
            delivery.topic
        ]
        parts: list[Part] = []
        taken: list[Table] = []
        for parser in self._parsers:
            own = np.array([shape in parser.shapes for shape in self._shapes])
            parsed = chosen & np.where(claims == _NOBODY, (own & self._on_shared).any(), own[claims])
            if not parsed.any():
                continue
            found, unreadable = parser.parse(delivery, parsed)
            owners = self._owners(own, found, claims[found.origin], taken, delivery, batch)
            # An array that a market's indexes have read is not expected to hold objects.
            indexed = {number for table in taken if table.element is None for number in table.origin.tolist()}
            for each in unreadable:
                if claims[each.document] != _NOBODY or (own[self._default] and each.document not in indexed):
                    batch.refusals.append(self._bad_json(each, delivery))
            if not own[self._default]:
                taken.append(
                    Table({}, found.origin, element=found.element).take(np.flatnonzero(owners != _NOBODY))
                )
            for shape in parser.shapes:
                rows = np.array([*(each is shape for each in self._shapes), False])[owners]
                if shape.on_arrival:
                    batch.refusals += self._retained(found.origin[rows], delivery)
                    rows &= ~delivery.retained[found.origin]
                for offered, records in self._records(shape, found, rows, owners, delivery):
                    batch.filtered += offered - records.considered
                    batch.refusals += records.refusals
                    parts.append(Part(shape, records, parsed))
        return parts

    def _owners(
        self, own: Array, found: Table, claims: Array, taken: list[Table], delivery: Delivery, batch: Batch
    ) -> Array:
        """Each row's market, if that is one of those that `own` marks."""
        shared = claims == _NOBODY
        if not shared.any() or self._on_shared.sum() == 1:
            return np.where(shared, self._default, claims)
        owners = claims.copy()
        by_path: dict[str | None, Array] = {}
        for market in np.flatnonzero(own & self._on_shared).tolist():
            shape = self._shapes[market]
            if (path := shape.mapped.get("symbol")) not in by_path:
                by_path[path] = self._by_symbol(shape, found, delivery)
            free = owners == _NOBODY
            if market == self._default:
                for table in taken:
                    free &= ~_among(found, table)
                misfits = np.flatnonzero(free & (by_path[path] != market))
                batch.refusals += [
                    self._misfit(int(found.origin[row]), by_path[path][row], delivery) for row in misfits
                ]
            owners[free & (by_path[path] == market)] = market
        return owners

    def _by_symbol(self, shape: Shape, found: Table, delivery: Delivery) -> Array:
        reader = shape.reader(None)
        read, names = reader.names(shape.name("symbol", found, delivery))
        longest = reader.settings.max_name_length
        markets = [self._numbers[self._market_of(name[:longest])] for name in names]
        return np.where(read.faults, self._default, np.array(markets, np.int64)[read.values])

    def _records(
        self, shape: Shape, found: Table, rows: Array, owners: Array, delivery: Delivery
    ) -> Iterator[tuple[int, Records]]:
        """How many rows went in, and their records: in one pass, unless they need the zones that differ."""

        def read(rows: Array, zone: str | None) -> tuple[int, Records]:
            table = found if rows.all() else found.take(np.flatnonzero(rows))
            return len(table), shape.records(table, delivery, zone)

        zones = dict.fromkeys(self._zones[market] for market in np.flatnonzero(np.bincount(owners[rows])))
        if len(zones) > 1 and not (together := read(rows, None))[1].reader.needs_zone:
            yield together
            return
        for zone in zones:
            yield read(rows & np.array([each == zone for each in self._zones])[owners], zone)

    def _bad_json(self, unreadable: Unreadable, delivery: Delivery) -> Refusal:
        remedy = (
            f"send one JSON object or an array of them, or give indexes such as [0] in --{self.kind}-fields"
        )
        where = delivery.locate(unreadable.document)
        return Refusal(self.kind, "bad_json", where, unreadable.cause, remedy, unreadable.count)

    def _retained(self, messages: Array, delivery: Delivery) -> list[Refusal]:
        cause = f"the broker retained it, so {ARRIVAL} would stamp an old message as new"
        retained = np.unique(messages[delivery.retained[messages]]).tolist()
        return [Refusal(self.kind, "retained", delivery.locate(number), cause) for number in retained]

    def _misfit(self, message: int, market: int, delivery: Delivery) -> Refusal:
        cause = (
            f"its symbol is of the market {quote(self._markets[market])}, but it lacks that market's fields"
        )
        return Refusal(
            self.kind,
            "missing_field",
            delivery.locate(message),
            cause,
            f"check that market's {self.kind}_fields",
        )


def _among(rows: Table, others: Table) -> Array:
    """Which rows come from the same element of the same message as one of the others."""
    if rows.element is None or others.element is None:
        return np.isin(rows.origin, others.origin)
    return np.isin(rows.origin << 32 | rows.element, others.origin << 32 | others.element)
