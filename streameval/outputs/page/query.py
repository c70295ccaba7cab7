"""The query parameters of a view."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from streameval.engine.pairing.horizons import LATEST
from streameval.engine.rules import Rules, covering
from streameval.model.figures import LEADING

_FREE_TEXT = ("symbol", "model", "search")
_NUMBERS = {"from": "milliseconds since 1970", "to": "milliseconds since 1970", "page": "a page number"}


class QueryError(ValueError):
    """The text names the parameter and the cause."""


@dataclass(frozen=True)
class Query:
    """The parameters that decide which data a view needs. The rest only matter to the browser."""

    horizon: str
    window: str
    symbol: str | None = None
    model: str | None = None
    zoom: tuple[int, int] | None = None  # microseconds
    market: str | None = None


def parse_query(parameters: Iterable[tuple[str, str]], markets: Mapping[str, Rules]) -> Query:
    """An empty value counts as absent, since an alert's template fills a missing label in that way."""
    rules = covering(markets.values())
    columns = ("symbol", "model", "pairs", *LEADING)
    choices = {
        "market": tuple(markets),
        "horizon": (LATEST, *rules.horizons),
        "window": rules.windows,
        "sort": columns,
        "order": ("ascending", "descending"),
        "theme": ("light", "dark"),
    }
    known = (*_FREE_TEXT, *choices, *_NUMBERS)
    given: dict[str, str] = {}
    for name, value in parameters:
        if name not in known:
            raise QueryError(f"{name[:50]!r} is not a parameter; there are {', '.join(known)}")
        if not value:
            continue
        if name in given:
            raise QueryError(f"{name} is given twice")
        if name in choices and value not in choices[name]:
            raise QueryError(f"{name}: {value[:50]!r} is not one of {', '.join(choices[name])}")
        if name in _NUMBERS and not re.fullmatch(
            r"[1-9][0-9]{0,8}" if name == "page" else r"-?[0-9]{1,13}", value
        ):
            raise QueryError(f"{name}: {value[:50]!r} is not {_NUMBERS[name]}")
        given[name] = value
    return Query(
        given.get("horizon", LATEST),
        given.get("window", rules.windows[0]),
        given.get("symbol"),
        given.get("model"),
        _zoom(given.get("from"), given.get("to")),
        given.get("market"),
    )


def _zoom(start: str | None, end: str | None) -> tuple[int, int] | None:
    if start is None and end is None:
        return None
    if start is None or end is None or int(start) >= int(end):
        raise QueryError("from and to go together, and from must be the earlier")
    return int(start) * 1000, int(end) * 1000
