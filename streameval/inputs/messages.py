"""MQTT messages to the engine's frames, a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from operator import attrgetter

import numpy as np
import polars as pl

from streameval.inputs.cells.faults import one_line
from streameval.inputs.cells.fields import FieldReader
from streameval.inputs.cells.tables import Column, Table
from streameval.inputs.documents import Extractor
from streameval.inputs.records import DEFAULT_NAME, Batch, Records, condensed
from streameval.model.arrays import Array
from streameval.model.frames import FORECASTS, LIVE, PRICES
from streameval.model.mqtt_message import Message
from streameval.model.paths import ARRIVAL, FIELDS, STAMP, columns_of, innermost, steps
from streameval.model.refusals import Kind, Refusal
from streameval.model.topics import Template
from streameval.settings import Settings

_EMPTY = {"price": pl.DataFrame(schema=PRICES | LIVE), "forecast": pl.DataFrame(schema=FORECASTS | LIVE)}
_REMEMBERED_TOPIC_TEXT = 16_000_000  # characters; a flood of new topics must not fill the memory

# The kinds of record that a topic carries, each with the symbol and model that the topic names.
Match = dict[Kind, dict[str, str]]


class _Shape:
    """Where the messages of one kind have their fields, and the extractor that fetches them."""

    def __init__(self, kind: Kind, topic: str, fields: dict[str, str], where: dict[str, str]) -> None:
        self.kind, self.template, self.where, self.mapped = kind, Template(topic), where, fields
        self.on_arrival = fields.get(STAMP[kind]) == ARRIVAL
        own = {field: field for field in FIELDS[kind] if field not in fields.values()}
        if innermost([*columns_of(fields).values(), *where]) or "value" in fields:
            own.pop("values", None)
        self.paths = columns_of(own | fields)
        paths = {path: steps(path) for path in [*self.paths.values(), *where]}
        self.extractor = Extractor(paths, bare=self.paths.get("price"))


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
        self._shapes = [
            _Shape("price", settings.price_topic, settings.price_fields, settings.price_where),
            _Shape("forecast", settings.forecast_topic, settings.forecast_fields, settings.forecast_where),
        ]
        self._matches: dict[str, Match] = {}
        self._matches_size = 0

    def decode(self, messages: Sequence[Message]) -> Batch:
        """What a message gives depends on that message alone, never on the batch that it came in."""
        delivery = self._delivery(messages)
        batch = Batch(_EMPTY["price"], _EMPTY["forecast"])
        wanted = np.ones(len(messages), bool)
        for number, refusal in self._turned_away(delivery):
            wanted[number] = False
            batch.refusals.append(refusal)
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

    def _turned_away(self, delivery: _Delivery) -> Iterator[tuple[int, Refusal]]:
        """The messages that are refused without being parsed."""
        settings = self._settings
        sizes = np.fromiter(map(len, delivery.payloads), np.int64, len(delivery.payloads))
        unknown = np.array([not match for match in delivery.matches], bool)[delivery.topic]
        large = sizes > min(settings.max_message_size, settings.max_message_values)
        for number in np.flatnonzero(unknown | large | (sizes == 0)).tolist():
            message = delivery.messages[number]
            size = max(message.size, len(message.payload))
            if unknown[number]:
                reason, remedy = "unknown_topic", "check --price-topic and --forecast-topic"
                cause = f"the topic fits neither {settings.price_topic} nor {settings.forecast_topic}"
            elif size > settings.max_message_size or (size and not message.payload):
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
            remedy = "send one JSON object, or an array of them"
            batch.refusals.append(Refusal(shape.kind, "bad_json", where, each.cause, remedy, each.count))
        table = (
            Table(found.columns, numbers[found.origin], found.place).where(shape.where).select(shape.paths)
        )
        batch.filtered += len(found) - len(table)
        if not len(table):
            return
        table = table.adding(**dict(_from_outside(shape, table, delivery)))
        reader = FieldReader(self._settings, False, self._settings.timezone, self._settings.date_order)
        records = Records(shape.kind, table, reader, delivery.locate)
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
