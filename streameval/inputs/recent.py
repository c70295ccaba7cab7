"""The latest messages of one kind, kept so that records that replace one another can be found across batches."""

from collections.abc import Sequence

import numpy as np

from streameval.model.arrays import Array
from streameval.model.durations import MINUTE
from streameval.model.mqtt_message import Message

MOST_MESSAGES = 2000
MOST_KEYS = 5000
_MOST_BYTES = 1_000_000  # beside the newest message


class Recent:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._sizes: Array = np.zeros(0, np.int64)
        self._keys: Array = np.zeros(0, np.uint64)
        self._minute = self._repeats = 0
        self._reported = False

    def add(self, messages: Sequence[Message], keys: Array) -> bool:
        """Whether a close look is due: one of these keys is a repeat, and there were few looks this minute."""
        sizes = np.concatenate([self._sizes, [len(each.payload) + len(each.topic) for each in messages]])
        older = np.searchsorted(np.cumsum(sizes[-2::-1]), _MOST_BYTES)
        count = min(int(older) + 1, MOST_MESSAGES)
        self.messages, self._sizes = [*self.messages, *messages][-count:], sizes[-count:]
        self._keys = np.concatenate([self._keys, keys])[-MOST_KEYS:]
        ordered = np.sort(self._keys)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        if not len(repeated) or not np.isin(keys, repeated).any():
            return False
        if (minute := messages[-1].arrival // MINUTE) != self._minute:
            self._minute, self._repeats, self._reported = minute, 0, False
        # Trades repeat keys all day, so only the 1st, 2nd, 4th, 8th... such batch of a minute gets a look.
        self._repeats += 1
        return not self._reported and self._repeats.bit_count() == 1

    def reported(self) -> None:
        """No more looks are due this minute."""
        self._reported = True
