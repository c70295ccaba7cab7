"""MQTT messages to the engine's frames, a batch at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from streameval.inputs.cells.tables import Column
from streameval.inputs.clashes import find_clash
from streameval.inputs.delivery import Delivery
from streameval.inputs.leaves import leaves
from streameval.inputs.recent import MOST_KEYS, MOST_MESSAGES, Recent
from streameval.inputs.records import Batch, condensed, stacked
from streameval.inputs.shapes import Parser
from streameval.inputs.sorting import Part, Sorter
from streameval.model.arrays import Array
from streameval.model.frames import FORECASTS, LIVE, PRICES
from streameval.model.mqtt_message import Message
from streameval.model.paths import (
    FIELDS,
)
from streameval.model.refusals import KINDS, Kind, Refusal
from streameval.model.topics import Match
from streameval.settings import Settings

_EMPTY = {"price": pl.DataFrame(schema=PRICES | LIVE), "forecast": pl.DataFrame(schema=FORECASTS | LIVE)}
_REMEMBERED_TOPIC_TEXT = 16_000_000  # characters; a flood of new topics must not fill the memory


class Decoder:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._topics = settings, settings.topic_map()
        self._sorters = [Sorter(kind, settings) for kind in KINDS]
        self._recent = {kind: Recent() for kind in KINDS}
        self._matches: dict[str, Match] = {}
        self._matches_size = 0

    def decode(self, messages: Sequence[Message]) -> Batch:
        """A message's records and refusals depend on that message alone. Only `notes` look across messages."""
        delivery = Delivery.of(messages, self._match)
        batch = Batch(_EMPTY["price"], _EMPTY["forecast"])
        wanted = np.ones(len(messages), bool)
        for number, refusal in self._turned_away(delivery):
            wanted[number] = False
            batch.refusals += [refusal] if refusal else []
        for sorter in self._sorters:
            chosen = (
                wanted
                & np.array([sorter.kind in each.names for each in delivery.matches], bool)[delivery.topic]
            )
            if chosen.any():
                self._add(batch, sorter, delivery, chosen)
        batch.refusals = condensed(batch.refusals)
        return batch

    def _match(self, topic: str) -> Match:
        if topic not in self._matches:
            self._matches_size += len(topic) + 100
            if self._matches_size > _REMEMBERED_TOPIC_TEXT:
                self._matches, self._matches_size = {}, 0
            self._matches[topic] = self._topics.match(topic)
        return self._matches[topic]

    def _turned_away(self, delivery: Delivery) -> Iterator[tuple[int, Refusal | None]]:
        """The messages that are refused without being parsed, or with no refusal are ignored."""
        settings = self._settings
        sizes = np.fromiter(map(len, delivery.payloads), np.int64, len(delivery.payloads))
        unknown = np.array([not match.names for match in delivery.matches], bool)[delivery.topic]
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
                cause += ", nor a market's" * bool(settings.markets)
            elif size > settings.max_message_size or not message.payload:
                reason, remedy = "message_too_large", "send less at a time, or raise --max-message-size"
                cause = f"it has {size:,} bytes, and the limit is {settings.max_message_size:,}"
            # A value takes two bytes to write and hundreds to decode, so the size alone is no bound.
            elif (values := message.payload.count(b",") + 1) > settings.max_message_values:
                reason, remedy = "message_too_large", "send less at a time, or raise --max-message-values"
                cause = f"it has {values:,} values, and the limit is {settings.max_message_values:,}"
            else:
                continue
            kind: Kind = (
                "forecast" if "forecast" in delivery.matches[delivery.topic[number]].names else "price"
            )
            yield number, Refusal(kind, reason, delivery.locate(number), cause, remedy)

    def _add(self, batch: Batch, sorter: Sorter, delivery: Delivery, chosen: Array) -> None:
        parts = [part.records for part in sorter.read(delivery, chosen, batch) if len(part.records.origin())]
        if not parts:
            return
        frame, origin = parts[0].frame(), parts[0].origin()
        if len(parts) > 1:
            origin = np.concatenate([each.origin() for each in parts])
            order = np.argsort(origin, kind="stable")
            frame, origin = stacked([frame, *(each.frame() for each in parts[1:])])[order], origin[order]
        topic = delivery.topic[origin]
        live = [
            pl.Series("arrival", delivery.arrival[origin]),
            pl.Series("retained", delivery.retained[origin]),
            pl.Series("topic", delivery.topics, pl.String).gather(topic),
        ]
        if any(claims := [match.market for match in delivery.matches]):
            live.append(pl.Series("market", claims, pl.String).gather(topic))
        batch.put(sorter.kind, frame.hstack(live))
        latest = [delivery.messages[number] for number in np.flatnonzero(chosen)[-MOST_MESSAGES:].tolist()]
        keys = np.concatenate([each.keys(MOST_KEYS // len(parts)) for each in parts])
        if self._recent[sorter.kind].add(latest, keys):
            batch.notes += self._clashes(sorter)

    def _clashes(self, sorter: Sorter) -> list[str]:
        """Reads the latest messages again, together."""
        recent = self._recent[sorter.kind]
        delivery = Delivery.of(recent.messages, self._match)
        unheard = Batch(_EMPTY["price"], _EMPTY["forecast"])
        parts = sorter.read(delivery, np.ones(len(recent.messages), bool), unheard)
        notes = [note for part in parts if (note := _clash(part, delivery))]
        if notes:
            recent.reported()
        return notes


def _clash(part: Part, delivery: Delivery) -> str | None:
    shape, examples = part.shape, []

    def unused(origins: Array) -> dict[str, Column]:
        """The keys that no field names, fetched only now that records clash."""
        examples.append(origins[-1])
        paths = leaves((delivery.payloads[each] for each in np.unique(origins)[-20:]), shape.wanted)
        table, _ = Parser([shape], paths).parse(delivery, part.parsed)
        return {path: column for path, column in table.columns.items() if path not in shape.paths.values()}

    if not (clash := find_clash(part.records, unused)):
        return None
    named = [*delivery.matches[delivery.topic[examples[0]]].names[shape.kind], *shape.mapped]
    lacking = [field for field in ("symbol", "model") if field in FIELDS[shape.kind] and field not in named]
    return f"{delivery.locate(examples[0])}: {clash.problem}; {clash.remedy([shape.kind], lacking)}"
