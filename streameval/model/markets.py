"""Which market a symbol belongs to."""

import fnmatch
import functools
import re
from collections.abc import Mapping, Sequence

DEFAULT_MARKET = "default"


class Membership:
    def __init__(self, globs: Mapping[str, Sequence[str]]) -> None:
        """`globs` has the `symbols` of each market, in the order of the configuration."""
        self.market_of = functools.lru_cache(2**18)(self._market_of)
        self._patterns = {
            market: [re.compile(fnmatch.translate(glob)) for glob in own] for market, own in globs.items()
        }

    def _market_of(self, symbol: str, claim: str | None = None) -> str:
        """`claim` is the market on whose own topics the symbol came, if any."""
        for market, patterns in self._patterns.items():
            if market == claim or any(pattern.match(symbol) for pattern in patterns):
                return market
        return DEFAULT_MARKET
