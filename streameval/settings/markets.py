"""The `[markets.NAME]` tables of the configuration file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import TYPE_CHECKING, cast

from streameval.model.errors import UserError
from streameval.model.markets import DEFAULT_MARKET, Membership
from streameval.model.paths import ARRIVAL
from streameval.model.refusals import KINDS, Kind
from streameval.model.topics import Template, TopicMap, subscriptions
from streameval.settings.definition import IMPORT, REPLAY, SCORE, items, setting

if TYPE_CHECKING:
    from streameval.settings import Settings

_TOPICS = ("price_topic", "forecast_topic")


@dataclass(frozen=True, kw_only=True)
class MarketSettings:
    commands = (SCORE, REPLAY, IMPORT)

    market: str | None = setting(
        str,
        None,
        "NAME",
        "The market of --config that the files belong to, where their symbols do not show it.",
    )
    # For each market, its `symbols` and its own settings, as the text that a flag would have.
    markets: dict[str, dict[str, str]] = field(default_factory=dict)

    def membership(self) -> Membership:
        return Membership({name: items(own.get("symbols", "")) for name, own in self.markets.items()})

    def has_own_topics(self, market: str) -> bool:
        return any(key in self.markets.get(market, ()) for key in _TOPICS)

    def sharing_topics(self) -> list[str]:
        """The markets that take records by their symbol, from the shared topics or from a file."""
        return [
            *(name for name, own in self.markets.items() if items(own.get("symbols", ""))),
            DEFAULT_MARKET,
        ]

    def topic_map(self) -> TopicMap:
        return TopicMap(
            {
                None if name == DEFAULT_MARKET else name: {
                    kind: own.topic_of(kind) for kind in KINDS if self._owns(name, kind)
                }
                for name, own in cast("Settings", self).by_market().items()
            }
        )

    def subscriptions(self) -> list[tuple[str, int]]:
        """MQTT filters with their QoS. A backlog would get wrong times from @arrival, so that takes QoS 0."""
        return subscriptions(
            (own.topic_of(kind), 0 if ARRIVAL in own.fields_of(kind).values() else 1)
            for name, own in cast("Settings", self).by_market().items()
            for kind in KINDS
            if self._owns(name, kind) or name in self.sharing_topics()
        )

    def _owns(self, market: str, kind: Kind) -> bool:
        return market == DEFAULT_MARKET or f"{kind}_topic" in self.markets[market]

    def check_market(self) -> None:
        if self.market not in (None, DEFAULT_MARKET, *self.markets):
            known = ", ".join([*self.markets, DEFAULT_MARKET])
            raise UserError(f"--market {self.market}: there is no such market; there are {known}")

    def check_markets(self, shared: Mapping[str, str]) -> None:
        """`shared` has the topics of the symbols that no market takes."""
        for name, own in self.markets.items():
            if not re.fullmatch(r"[\w.-]{1,100}", name) or name == DEFAULT_MARKET:
                raise UserError(
                    f"{name[:100]!r} cannot name a market: use letters, digits, . _ and -, and not {DEFAULT_MARKET}"
                )
            if not items(own.get("symbols", "")) and not self.has_own_topics(name):
                raise UserError(
                    f"[markets.{name}] needs symbols, or topics of its own, to say what belongs to it"
                )
        claimed = [(name, own[key]) for name, own in self.markets.items() for key in _TOPICS if key in own]
        claimed += [(DEFAULT_MARKET, shared[key]) for key in _TOPICS]
        for (first, one), (second, other) in combinations(claimed, 2):
            if first != second and Template(one).rivals(Template(other)):
                raise UserError(
                    f"the markets {first} and {second} both claim the topics {one};"
                    " give each its own, or share the topics and tell them apart by symbols"
                )
