"""Topic templates: what to subscribe to, what a topic says about its records, and where to publish."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import combinations, zip_longest
from typing import NamedTuple

from streameval.model.refusals import Kind

_PLACEHOLDER = re.compile(r"\{(symbol|model)\}")
# A filter has no wildcard for several levels in its middle, so each span takes a filter of its own.
_SPANS = (1, 2, 3)
_WILD = ("+", "#")


class Template:
    """A topic in which `{symbol}` stands for one or more levels, `{model}` for one, and `+` or `#` for any."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.levels = text.split("/")
        self.names: list[str] = _PLACEHOLDER.findall(text)
        self._check()
        self._pattern = re.compile("".join(self._pattern_parts()).removeprefix("/"), re.DOTALL)

    def _check(self) -> None:
        plain = _PLACEHOLDER.sub("", self.text)
        if not self.text or not self.text.isprintable() or len(self.text) > 1000:
            raise ValueError(f"{self.text[:80]!r} is not a topic such as prices/{{symbol}}")
        if "{" in plain or "}" in plain or len(set(self.names)) < len(self.names):
            raise ValueError(f"{self.text!r} may have only {{symbol}} and {{model}} in braces, once each")
        if any(len(level) > 1 and set(level) & set("+#") for level in self.levels) or "#" in self.levels[:-1]:
            raise ValueError(f"in {self.text!r}, + must be a whole level, and # the whole last level")
        if self.levels[0] in ("$share", "$queue"):
            raise ValueError("a shared subscription would part a symbol's prices from its forecasts")

    def _pattern_parts(self) -> Iterator[str]:
        symbol = "[^/]+" if self.levels[-1] == "#" else ".+"
        for level in self.levels:
            yield {"+": "/[^/]*", "#": "(?:/.*)?" if len(self.levels) > 1 else ".*"}.get(level) or "/" + (
                re.escape(level)
                .replace(r"\{symbol\}", f"(?P<symbol>{symbol})")
                .replace(r"\{model\}", "(?P<model>[^/]+)")
            )

    @property
    def specificity(self) -> tuple[int, int]:
        """Of two templates that match one topic, the greater is the one meant."""
        return len(re.sub(r"[/+#]", "", _PLACEHOLDER.sub("", self.text))), len(self.levels)

    def match(self, topic: str) -> dict[str, str] | None:
        """The names in a topic, or None if it does not fit."""
        # A stray slash is no part of a name.
        found = self._pattern.fullmatch(topic.rstrip("/") if self.text.endswith("}") else topic)
        return {field: name.strip("/") for field, name in found.groupdict().items()} if found else None

    def match_start(self, topic: str) -> dict[str, str] | None:
        """The names in a topic that stops before the template's last names, which a payload may supply."""
        for end in range(len(self.levels) - 1, 0, -1):
            if not _PLACEHOLDER.fullmatch(self.levels[end]):
                break
            if (start := "/".join(self.levels[:end])) and (
                names := _template(start).match(topic)
            ) is not None:
                return names
        return None

    def rivals(self, other: "Template") -> bool:
        """Whether some topic fits both, and neither spells out more of it."""
        if self.specificity[0] != other.specificity[0]:
            return False
        mine, theirs = self._wildcards(), other._wildcards()

        @cache
        def meet(at: int, to: int) -> bool:
            one, two = mine[at : at + 1], theirs[to : to + 1]
            if one in _WILD and (meet(at + 1, to) or (two and (one, two) != ("+", "/") and meet(at, to + 1))):
                return True
            if two in _WILD and (meet(at, to + 1) or (one and (two, one) != ("+", "/") and meet(at + 1, to))):
                return True
            return one == two and (not one or meet(at + 1, to + 1))

        # From the end, so that the recursion stays shallow.
        return [meet(at, to) for at in range(len(mine), -1, -1) for to in range(len(theirs), -1, -1)][-1]

    def _wildcards(self) -> str:
        """With + for any text within a level, and # for any text at all."""
        symbol = "+" if self.levels[-1] == "#" else "#"
        return self.text.replace("{symbol}", symbol).replace("{model}", "+")

    def filters(self) -> list[list[str]]:
        """The levels of each MQTT filter that the template needs."""
        levels = ["+" if _PLACEHOLDER.search(level) else level for level in self.levels]
        if "symbol" not in self.names or levels[-1] == "#":
            return [levels]
        at = next(at for at, level in enumerate(self.levels) if "{symbol}" in level)
        if set(levels[at:]) == {"+"}:
            return [[*levels[:at], "#"]]
        return [levels[:at] + ["+"] * span + levels[at + 1 :] for span in _SPANS]

    def fill(self, **names: str) -> str:
        """A topic that any broker takes. Where `match` does not give the names back, the payload must."""
        topic = "/".join("any" if level in ("+", "#") else level for level in self.levels)
        return _PLACEHOLDER.sub(lambda name: re.sub(r"[^A-Za-z0-9_-]", "_", names[name[1]][:200]), topic)


_template = cache(Template)


class Match(NamedTuple):
    market: str | None  # whose own topic it is
    # The kinds of record that the topic carries, each with its names there: "" for one that it stops short of.
    names: dict[Kind, dict[str, str]]


class TopicMap:
    """The templates of all markets. Those under None are the shared ones."""

    def __init__(self, templates: Mapping[str | None, Mapping[Kind, str]]) -> None:
        self.templates = {
            market: {kind: Template(text) for kind, text in own.items()} for market, own in templates.items()
        }

    def match(self, topic: str) -> Match:
        best, found = (-1, 0), Match(None, {})
        for market, own in self.templates.items():
            fits = {
                kind: names for kind, each in own.items() if (names := each.match(topic)) is not None
            } or {kind: names for kind, each in own.items() if (names := each.match_start(topic)) is not None}
            if fits and (closest := max(own[kind].specificity for kind in fits)) > best:
                kinds = [kind for kind in fits if own[kind].specificity == closest]
                best, found = (
                    closest,
                    Match(market, {kind: dict.fromkeys(own[kind].names, "") | fits[kind] for kind in kinds}),
                )
        return found


def subscriptions(topics: Iterable[tuple[str, int]]) -> list[tuple[str, int]]:
    """From templates to MQTT filters, each with a QoS. No two overlap, or a broker may deliver a message twice."""
    wanted = [(levels, qos) for topic, qos in topics for levels in Template(topic).filters()]
    while pair := next(((a, b) for a, b in combinations(wanted, 2) if _overlap(a[0], b[0])), None):
        first, second = pair
        wanted.remove(first)
        wanted.remove(second)
        wanted.append((_covering(first[0], second[0]), min(first[1], second[1])))
    return [("/".join(levels), qos) for levels, qos in wanted]


def _overlap(first: list[str], second: list[str]) -> bool:
    for pair in zip_longest(first, second):
        if "#" in pair:
            return True
        if None in pair or (pair[0] != pair[1] and "+" not in pair):
            return False
    return True


def _covering(first: list[str], second: list[str]) -> list[str]:
    levels: list[str] = []
    for pair in zip_longest(first, second):
        if "#" in pair:
            return [*levels, "#"]
        levels.append(pair[0] if pair[0] == pair[1] else "+")
    return levels
