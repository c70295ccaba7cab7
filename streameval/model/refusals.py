"""Records that were turned away, and why."""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

Kind = Literal["price", "forecast"]
KINDS: tuple[Kind, ...] = ("price", "forecast")


@dataclass(frozen=True, slots=True)
class Refusal:
    """`count` records refused for one reason, described by the first of them."""

    kind: Kind
    reason: str  # a metric label, so from a fixed vocabulary and never users' text
    where: str  # a topic, or a file with its line and column
    cause: str  # quotes the value, cut short
    remedy: str = ""  # names the setting that would mend it, where there is one
    count: int = 1

    @property
    def detail(self) -> str:
        text = ": ".join(filter(None, [self.where, self.cause]))
        return f"{text}; {self.remedy}" if self.remedy else text

    def __str__(self) -> str:
        plural, example = ("s", ", such as") if self.count != 1 else ("", "")
        return f"{self.count:,} {self.kind}{plural} refused ({self.reason}){example}: {self.detail}"


class RefusalLog:
    """Counts of all refusals, an example of each reason, and the latest in full."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[Kind, str]] = Counter()
        self.examples: dict[tuple[Kind, str], Refusal] = {}
        self.latest: deque[Refusal] = deque(maxlen=50)

    def add(self, refusals: Iterable[Refusal]) -> None:
        for refusal in refusals:
            self.counts[refusal.kind, refusal.reason] += refusal.count
            self.examples[refusal.kind, refusal.reason] = refusal
            self.latest.append(refusal)

    def copy(self) -> "RefusalLog":
        twin = RefusalLog()
        twin.counts, twin.examples, twin.latest = self.counts.copy(), self.examples.copy(), self.latest.copy()
        return twin

    def totals(self) -> tuple[Refusal, ...]:
        """An example of each reason with the count of them all, the commonest first."""
        return tuple(replace(self.examples[key], count=count) for key, count in self.counts.most_common())
