"""A batch of messages, by column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Self

import numpy as np

from streameval.inputs.cells.faults import one_line
from streameval.model.arrays import Array
from streameval.model.mqtt_message import Message
from streameval.model.topics import Match


@dataclass(frozen=True)
class Delivery:
    messages: Sequence[Message]
    payloads: list[bytes]
    topics: list[str]  # each only once
    topic: Array  # each message's index in `topics`
    matches: list[Match]  # for each of `topics`
    arrival: Array
    retained: Array

    @classmethod
    def of(cls, messages: Sequence[Message], match: Callable[[str], Match]) -> Self:
        count = len(messages)
        each_topic = [message.topic for message in messages]
        numbers = {topic: number for number, topic in enumerate(dict.fromkeys(each_topic))}
        return cls(
            messages,
            [message.payload for message in messages],
            list(numbers),
            np.fromiter(map(numbers.__getitem__, each_topic), np.int64, count),
            [match(topic) for topic in numbers],
            np.fromiter(map(attrgetter("arrival"), messages), np.int64, count),
            np.fromiter(map(attrgetter("retained"), messages), bool, count),
        )

    def locate(self, message: int, _column: str = "") -> str:
        return one_line(self.messages[message].topic)
