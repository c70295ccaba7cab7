"""MQTT messages to the engine's frames, a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from operator import attrgetter

import numpy as np
import polars as pl

from streameval.inputs.cells.conditions import meeting
from streameval.inputs.cells.faults import one_line
from streameval.inputs.cells.fields import FieldReader
from streameval.inputs.cells.tables import Column, Table
from streameval.inputs.clashes import find_clash
from streameval.inputs.documents import Extractor
from streameval.inputs.leaves import leaves
from streameval.inputs.recent import MOST_KEYS, MOST_MESSAGES, Recent
from streameval.inputs.records import DEFAULT_NAME, Batch, Records, condensed
from streameval.model.arrays import Array
from streameval.model.frames import FORECASTS, LIVE, PRICES
from streameval.model.mqtt_message import Message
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
from streameval.model.refusals import KINDS, Kind, Refusal
from streameval.model.topics import Template
from streameval.settings import Settings

_EMPTY = {"price": pl.DataFrame(schema=PRICES | LIVE), "forecast": pl.DataFrame(schema=FORECASTS | LIVE)}
_REMEMBERED_TOPIC_TEXT = 16_000_000  # characters; a flood of new topics must not fill the memory

# The kinds of record that a topic carries, each with the symbol and model that the topic names.
Match = dict[Kind, dict[str, str]]


class _Shape:
    """Where the messages of one kind have their fields, and the extractor that fetches them."""

    def __init__(self, kind: Kind, settings: Settings) -> None:
        fields = settings.fields_of(kind)
        self.kind, self.where, self.mapped = kind, settings.where_of(kind), fields
        self.template = Template(settings.price_topic if kind == "price" else settings.forecast_topic)
        self.on_arrival = fields.get(STAMP[kind]) == ARRIVAL
        own = {field: field for field in FIELDS[kind] if field not in fields.values()}
        if (
            innermost(settings.paths_of(kind))
            or starts_with_index(settings.paths_of(kind))
            or "value" in fields
        ):
            own.pop("values", None)
        for field, rival in [("price", "bid"), ("price", "ask"), ("bid", "price"), ("ask", "price")]:
            if rival in fields:
                own.pop(field, None)
        self.paths = columns_of(own | fields)
        self.wanted = [*self.paths.values(), *(condition.path for condition in self.where)]
        self.extractor = self.extractor_with([])
        self.recent = Recent()

    def extractor_with(self, others: list[str]) -> Extractor:
        return Extractor(
            {path: steps(path) for path in [*self.wanted, *others]}, bare=self.paths.get("price")
        )


@dataclass(frozen=True)
class _Delivery:
    """The messages of a batch, by column."""

    messages: Sequence[Message]
    payloads: list[bytes]
    topics: list[str]  # each only once
    topic: Array  # each message's index in `topics`
    matches: list[Match]  # for each of `topics`
    arrival: Array
    retained: Array

    def locate(self, message: int, _column: str = "") -> str:
        return one_line(self.messages[message].topic)


class Decoder:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._shapes = [_Shape(kind, settings) for kind in KINDS]
        self._matches: dict[str, Match] = {}
        self._matches_size = 0

    def decode(self, messages: Sequence[Message]) -> Batch:
        """A message's records and refusals depend on that message alone. Only `notes` look across messages."""
        delivery = self._delivery(messages)
        batch = Batch(_EMPTY["price"], _EMPTY["forecast"])
        wanted = np.ones(len(messages), bool)
        for number, refusal in self._turned_away(delivery):
            wanted[number] = False
            batch.refusals += [refusal] if refusal else []
        for shape in self._shapes:
            chosen = (
                wanted & np.array([shape.kind in match for match in delivery.matches], bool)[delivery.topic]
            )
            if shape.on_arrival:
                batch.refusals += _retained(shape.kind, delivery, chosen & delivery.retained)
                chosen &= ~delivery.retained
            if chosen.any():
                self._add(batch, shape, delivery, chosen)
        batch.refusals = condensed(batch.refusals)
        return batch

    def _delivery(self, messages: Sequence[Message]) -> _Delivery:
        count = len(messages)
        each_topic = [message.topic for message in messages]
        numbers = {topic: number for number, topic in enumerate(dict.fromkeys(each_topic))}
        return _Delivery(
            messages,
            [message.payload for message in messages],
            list(numbers),
            np.fromiter(map(numbers.__getitem__, each_topic), np.int64, count),
            [self._match(topic) for topic in numbers],
            np.fromiter(map(attrgetter("arrival"), messages), np.int64, count),
            np.fromiter(map(attrgetter("retained"), messages), bool, count),
        )

    def _match(self, topic: str) -> Match:
        if topic in self._matches:
            return self._matches[topic]
        found = {
            shape: names for shape in self._shapes if (names := shape.template.match(topic)) is not None
        } or {
            shape: names for shape in self._shapes if (names := shape.template.match_start(topic)) is not None
        }
        best = max((shape.template.specificity for shape in found), default=None)
        match = {shape.kind: names for shape, names in found.items() if shape.template.specificity == best}
        self._matches_size += len(topic) + 100
        if self._matches_size > _REMEMBERED_TOPIC_TEXT:
            self._matches, self._matches_size = {}, 0
        self._matches[topic] = match
        return match

    def _turned_away(self, delivery: _Delivery) -> Iterator[tuple[int, Refusal | None]]:
        """The messages that are refused without being parsed, or with no refusal are ignored."""
        settings = self._settings
        sizes = np.fromiter(map(len, delivery.payloads), np.int64, len(delivery.payloads))
        unknown = np.array([not match for match in delivery.matches], bool)[delivery.topic]
        large = sizes > min(settings.max_message_size, settings.max_message_values)
        for number in np.flatnonzero(unknown | large | (sizes == 0)).tolist():
            message = delivery.messages[number]
            size = max(message.size, len(message.payload))
            if not size:  # it only clears a retained message
                yield number, None
                continue
            if unknown[number]:
                reason, remedy = "unknown_topic", "check --price-topic and --forecast-topic"
                cause = f"the topic fits neither {settings.price_topic} nor {settings.forecast_topic}"
            elif size > settings.max_message_size or not message.payload:
                reason, remedy = "message_too_large", "send less at a time, or raise --max-message-size"
                cause = f"it has {size:,} bytes, and the limit is {settings.max_message_size:,}"
            # A value takes two bytes to write and hundreds to decode, so the size alone is no bound.
            elif (values := message.payload.count(b",") + 1) > settings.max_message_values:
                reason, remedy = "message_too_large", "send less at a time, or raise --max-message-values"
                cause = f"it has {values:,} values, and the limit is {settings.max_message_values:,}"
            else:
                continue
            kind: Kind = "forecast" if "forecast" in delivery.matches[delivery.topic[number]] else "price"
            yield number, Refusal(kind, reason, delivery.locate(number), cause, remedy)

    def _add(self, batch: Batch, shape: _Shape, delivery: _Delivery, chosen: Array) -> None:
        numbers = np.flatnonzero(chosen)
        found, unreadable = shape.extractor.extract(compress(delivery.payloads, chosen.tolist()))
        for each in unreadable:
            where = delivery.locate(numbers[each.document])
            remedy = f"send one JSON object or an array of them, or give indexes such as [0] in --{shape.kind}-fields"
            batch.refusals.append(Refusal(shape.kind, "bad_json", where, each.cause, remedy, each.count))
        records = self._records(shape, replace(found, origin=numbers[found.origin]), delivery)
        batch.filtered += len(found) - records.offered
        batch.refusals += records.refusals
        if len(origin := records.origin()):
            frame = records.frame().hstack(
                [
                    pl.Series("arrival", delivery.arrival[origin]),
                    pl.Series("retained", delivery.retained[origin]),
                    pl.Series("topic", delivery.topics, pl.String).gather(delivery.topic[origin]),
                ]
            )
            batch.put(shape.kind, frame)
            latest = [delivery.messages[number] for number in numbers[-MOST_MESSAGES:].tolist()]
            if shape.recent.add(latest, records.keys(MOST_KEYS)):
                batch.notes += self._clashes(shape)

    def _records(self, shape: _Shape, found: Table, delivery: _Delivery) -> Records:
        reader = FieldReader(self._settings, False, self._settings.timezone, self._settings.date_order)
        table = meeting(found, shape.where, shape.paths.get(AIM[shape.kind]), reader).select(shape.paths)
        return Records(
            shape.kind, table.adding(**dict(_from_outside(shape, table, delivery))), reader, delivery.locate
        )

    def _clashes(self, shape: _Shape) -> Iterator[str]:
        """Reads the latest messages again. If records clash, it also fetches the keys that no setting names."""
        delivery = self._delivery(shape.recent.messages)
        records = self._records(shape, shape.extractor.extract(delivery.payloads)[0], delivery)
        topics = []

        def unused(origins: Array) -> dict[str, Column]:
            topics.append(delivery.locate(origins[-1]))
            paths = leaves((delivery.payloads[each] for each in np.unique(origins)[-20:]), shape.wanted)
            table, _ = shape.extractor_with(paths).extract(delivery.payloads)
            return {
                path: column for path, column in table.columns.items() if path not in shape.paths.values()
            }

        if clash := find_clash(records, unused):
            shape.recent.reported()
            names = [field for field in ("symbol", "model") if field in FIELDS[shape.kind]]
            lacking = [field for field in names if field not in [*shape.template.names, *shape.mapped]]
            yield f"{topics[0]}: {clash.problem}; {clash.remedy([shape.kind], lacking)}"


def _from_outside(shape: _Shape, table: Table, delivery: _Delivery) -> Iterator[tuple[str, Column]]:
    """The fields that come from a message's topic and its arrival."""
    for field in {"symbol", "model"}.intersection(FIELDS[shape.kind]):
        unnamed = "" if field in shape.template.names or field in shape.mapped else DEFAULT_NAME
        names = [match.get(shape.kind, {}).get(field, unnamed) for match in delivery.matches]
        column = Column(
            shape.paths.get(field, field), pl.Series(names, dtype=pl.String), delivery.topic[table.origin]
        )
        yield field, table.columns[field].otherwise(column) if field in table.columns else column
    if shape.on_arrival:
        stamps = pl.Series(delivery.arrival).cast(pl.Datetime("us", "UTC"))
        yield STAMP[shape.kind], Column(ARRIVAL, stamps, table.origin)


def _retained(kind: Kind, delivery: _Delivery, chosen: Array) -> list[Refusal]:
    cause = f"the broker retained it, so {ARRIVAL} would stamp an old message as new"
    return [
        Refusal(kind, "retained", delivery.locate(number), cause)
        for number in np.flatnonzero(chosen).tolist()
    ]
