"""MQTT messages to the engine's frames, a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from operator import attrgetter

import numpy as np
import polars as pl

from streameval.engine.frames import FORECASTS, LIVE, PRICES
from streameval.engine.refusals import Kind, Refusal
from streameval.inputs.documents import Extractor
from streameval.inputs.faults import one_line
from streameval.inputs.fields import FieldReader
from streameval.inputs.message import Message
from streameval.inputs.paths import ARRIVAL, FIELDS, STAMP, columns_of, innermost, steps
from streameval.inputs.records import DEFAULT_NAME, Batch, Records, condensed
from streameval.inputs.tables import Array, Column, Table
from streameval.inputs.topics import Template
from streameval.settings import Settings

_EMPTY = {"price": pl.DataFrame(schema=PRICES | LIVE), "forecast": pl.DataFrame(schema=FORECASTS | LIVE)}
_REMEMBERED_TOPIC_TEXT = 16_000_000  # characters; a flood of new topics must not fill the memory

Route = dict[Kind, dict[str, str]]  # the kinds of record that a topic carries, each with the names it gives


class _Feed:
    """The settings for one kind of record, made ready."""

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
    topics: list[str]  # the different ones
    topic: Array  # which of them each message has
    routes: list[Route]
    arrival: Array
    retained: Array

    def locate(self, message: int, _column: str = "") -> str:
        return one_line(self.messages[message].topic)


class Decoder:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._feeds = [
            _Feed("price", settings.price_topic, settings.price_fields, settings.price_where),
            _Feed("forecast", settings.forecast_topic, settings.forecast_fields, settings.forecast_where),
        ]
        self._routes: dict[str, Route] = {}
        self._routes_size = 0

    def decode(self, messages: Sequence[Message]) -> Batch:
        """What a message gives depends on that message alone, never on the batch that it came in."""
        delivery = self._delivery(messages)
        batch = Batch(_EMPTY["price"], _EMPTY["forecast"])
        wanted = np.ones(len(messages), bool)
        for number, refusal in self._turned_away(delivery):
            wanted[number] = False
            batch.refusals.append(refusal)
        for feed in self._feeds:
            chosen = (
                wanted & np.array([feed.kind in route for route in delivery.routes], bool)[delivery.topic]
            )
            if feed.on_arrival:
                batch.refusals += _retained(feed.kind, delivery, chosen & delivery.retained)
                chosen &= ~delivery.retained
            if chosen.any():
                self._add(batch, feed, delivery, chosen)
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
            [self._route(topic) for topic in numbers],
            np.fromiter(map(attrgetter("arrival"), messages), np.int64, count),
            np.fromiter(map(attrgetter("retained"), messages), bool, count),
        )

    def _route(self, topic: str) -> Route:
        if topic in self._routes:
            return self._routes[topic]
        found = {
            feed: names for feed in self._feeds if (names := feed.template.match(topic)) is not None
        } or {feed: names for feed in self._feeds if (names := feed.template.match_start(topic)) is not None}
        best = max((feed.template.specificity for feed in found), default=None)
        route = {feed.kind: names for feed, names in found.items() if feed.template.specificity == best}
        self._routes_size += len(topic) + 100
        if self._routes_size > _REMEMBERED_TOPIC_TEXT:
            self._routes, self._routes_size = {}, 0
        self._routes[topic] = route
        return route

    def _turned_away(self, delivery: _Delivery) -> Iterator[tuple[int, Refusal]]:
        """The messages that are refused without being parsed."""
        settings = self._settings
        sizes = np.fromiter(map(len, delivery.payloads), np.int64, len(delivery.payloads))
        unknown = np.array([not route for route in delivery.routes], bool)[delivery.topic]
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
            kind: Kind = "forecast" if "forecast" in delivery.routes[delivery.topic[number]] else "price"
            yield number, Refusal(kind, reason, delivery.locate(number), cause, remedy)

    def _add(self, batch: Batch, feed: _Feed, delivery: _Delivery, chosen: Array) -> None:
        numbers = np.flatnonzero(chosen)
        found, unreadable = feed.extractor.extract(compress(delivery.payloads, chosen.tolist()))
        for each in unreadable:
            where = delivery.locate(numbers[each.document])
            remedy = "send one JSON object, or an array of them"
            batch.refusals.append(Refusal(feed.kind, "bad_json", where, each.cause, remedy, each.count))
        table = Table(found.columns, numbers[found.origin], found.place).where(feed.where).select(feed.paths)
        batch.filtered += len(found) - len(table)
        if not len(table):
            return
        table = table.adding(**dict(_from_outside(feed, table, delivery)))
        reader = FieldReader(self._settings, False, self._settings.timezone, self._settings.date_order)
        records = Records(feed.kind, table, reader, delivery.locate)
        batch.refusals += records.refusals
        if len(origin := records.origin()):
            frame = records.frame().hstack(
                [
                    pl.Series("arrival", delivery.arrival[origin]),
                    pl.Series("retained", delivery.retained[origin]),
                    pl.Series("topic", delivery.topics, pl.String).gather(delivery.topic[origin]),
                ]
            )
            batch.put(feed.kind, frame)


def _from_outside(feed: _Feed, table: Table, delivery: _Delivery) -> Iterator[tuple[str, Column]]:
    """The fields that come from a message's topic and its arrival."""
    for field in {"symbol", "model"}.intersection(FIELDS[feed.kind]):
        unnamed = "" if field in feed.template.names or field in feed.mapped else DEFAULT_NAME
        names = [route.get(feed.kind, {}).get(field, unnamed) for route in delivery.routes]
        column = Column(
            feed.paths.get(field, field), pl.Series(names, dtype=pl.String), delivery.topic[table.origin]
        )
        yield field, table.columns[field].otherwise(column) if field in table.columns else column
    if feed.on_arrival:
        stamps = pl.Series(delivery.arrival).cast(pl.Datetime("us", "UTC"))
        yield STAMP[feed.kind], Column(ARRIVAL, stamps, table.origin)


def _retained(kind: Kind, delivery: _Delivery, chosen: Array) -> list[Refusal]:
    cause = f"the broker retained it, so {ARRIVAL} would stamp an old message as new"
    return [
        Refusal(kind, "retained", delivery.locate(number), cause)
        for number in np.flatnonzero(chosen).tolist()
    ]
