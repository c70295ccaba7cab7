"""One worker's share of a NATS cluster's topics.

The cluster's mapping (deploy/nats) renames `prices/AAPL` to `shards/4/1/prices/AAPL`: shard 1 of 4. With the
total in the topic, the sessions of an old and a new set of workers can exist side by side.
"""

import re
from dataclasses import dataclass
from typing import Self

from streameval.model.errors import UserError

ROOT = "shards"


def read_shard(text: str) -> int:
    """`3`, or the name of a StatefulSet's pod, `streameval-3`."""
    if not (match := re.fullmatch(r"(?:[a-z0-9][a-z0-9.-]*-)?([0-9]{1,6})", text)):
        raise ValueError(f"{text!r} is neither a number from 0 nor a pod name such as streameval-3")
    return int(match[1])


@dataclass(frozen=True)
class Shard:
    index: int
    total: int | None

    @classmethod
    def of(cls, index: int | None, total: int | None) -> Self | None:
        """From the settings `shard` and `shards`."""
        if index is None:
            if total is not None:
                raise UserError("--shards needs --shard, to say which of them this worker is")
            return None
        if total is not None and index >= total:
            raise UserError(f"--shard {index}: the shards run from 0 to {total - 1}")
        return cls(index, total)

    def __str__(self) -> str:
        return f"shard {self.index}" + (f" of {self.total}" if self.total else "")

    def subscriptions(self, plain: list[tuple[str, int]]) -> list[tuple[str, int]]:
        """The filters and QoS that stand for an unsharded daemon's."""
        prefix = f"{ROOT}/{self.total or '+'}/{self.index}/"
        levels_of_service = {qos for _, qos in plain}
        # NATS keeps order only within a subscription. With two, a backlog's prices could run so far ahead
        # of its forecasts that those came too late.
        if len(levels_of_service) == 1:
            return [(prefix + "#", levels_of_service.pop())]
        return [(prefix + topic, qos) for topic, qos in plain]

    @staticmethod
    def plain(topic: str) -> str:
        """The topic as it was published."""
        return topic.split("/", 3)[-1]


def partition(name: str, total: int) -> int:
    """The shard of a symbol with this name in its topics: NATS's `partition()` of its first two levels."""
    # NATS spells an empty level "/" and a dot "//", joins the levels, and hashes them with 32-bit FNV-1a.
    key = "".join(level.replace(".", "//") or "/" for level in name.split("/")[:2])
    digest = 0x811C9DC5
    for byte in key.encode():
        digest = (digest ^ byte) * 0x01000193 & 0xFFFFFFFF
    return digest % total
