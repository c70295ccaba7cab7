"""What is wrong with the daemon itself just now. Each problem is a line in the log, a gauge and a note on the page."""

import logging
import time
from collections.abc import Iterator
from itertools import islice

import polars as pl

from streameval.daemon.scorer import Scorer
from streameval.engine.results import Results
from streameval.model.durations import DAY
from streameval.model.markets import DEFAULT_MARKET
from streameval.model.offsets import steady_offset
from streameval.model.text import counted, size_in_words
from streameval.store.history.records import as_frames

log = logging.getLogger(__name__)

_REPEAT_SECONDS = 60
_CLASH_SECONDS = 2 * 3600  # after the last one; hourly prices clash only once an hour
_OFFSET_SECONDS, _OFFSET_PRICES = 5, 50
_EMPTY_MARKET_SECONDS = 60  # after the first message, as markets seldom all begin at once


class Problems:
    def __init__(self) -> None:
        self.unwritable = ""  # why the last snapshot or order could not be written
        self._logged: dict[str, tuple[str, float]] = {}
        self._offset, self._offset_due, self._offset_revision = "", 0.0, -1
        self._flowing_since: float | None = None

    def find(self, scorer: Scorer, results: Results) -> dict[str, str]:
        """A sentence for each kind that there is. What is new is logged."""
        found, now = dict(self._sentences(scorer, results)), time.monotonic()
        for kind, sentence in found.items():
            said, when = self._logged.get(kind, ("", -_REPEAT_SECONDS))
            if sentence != said and (not said or now - when > _REPEAT_SECONDS):
                log.error("%s", sentence)
                self._logged[kind] = sentence, now
        for kind in self._logged.keys() - found.keys():
            log.info("this is over: %s", self._logged.pop(kind)[0])
        return found

    def _sentences(self, scorer: Scorer, results: Results) -> Iterator[tuple[str, str]]:
        desk, history = scorer.desk, scorer.archive.history if scorer.archive else None
        if shelved := desk.absences.shelved:
            names = ", ".join(map(repr, islice(shelved, 3)))
            fate = (
                "Their records go to the history, and score --state has them"
                if history
                else "Their records are refused"
            )
            yield (
                "memory",
                f"not scoring {counted(len(shelved), 'symbol')}, such as {names}, for lack of room in"
                f" {size_in_words(scorer.budget.limit)}. {fate}; raise --max-memory, shorten --windows, or shard",
            )
        if failure := (history and history.failure) or self.unwritable:
            yield "unwritable", f"{failure}; the journal is kept, and grows until this is mended"
        if history and history.cut_short:
            yield (
                "history",
                f"the oldest of the history is being dropped before --keep, as {history.cut_short}",
            )
        if scorer.clash and time.monotonic() - scorer.clash_at < _CLASH_SECONDS:
            yield "clash", scorer.clash
        if time.monotonic() > self._offset_due and scorer.revision != self._offset_revision:
            self._offset, self._offset_revision = _offset(scorer, results), scorer.revision
            self._offset_due = time.monotonic() + (_REPEAT_SECONDS if self._offset else _OFFSET_SECONDS)
        if self._offset:
            yield "offset", self._offset
        if scorer.messages:
            self._flowing_since = self._flowing_since or time.monotonic()
        if self._flowing_since and time.monotonic() - self._flowing_since > _EMPTY_MARKET_SECONDS:
            empty = [
                name
                for name, engine in desk.engines.items()
                if name != DEFAULT_MARKET and not engine.usage.symbols
            ]
            if empty:
                yield (
                    "empty_market",
                    f"no symbol is in the market {', '.join(empty)}; check its symbols and topics",
                )


def _offset(scorer: Scorer, results: Results) -> str:
    """Advice, if the symbol with the most unmatched forecasts has targets that keep missing its prices."""
    missing = results.symbols.filter(pl.col("unmatched") > pl.col("matched"))
    if missing.is_empty() or not scorer.archive:
        return ""
    worst = missing.top_k(1, by="unmatched").row(0, named=True)
    symbol, clock = worst["symbol"], worst["clock"]
    start = clock - int(_OFFSET_PRICES * (worst["price_interval"] or DAY))
    records = scorer.archive.read(lambda past: past.with_times([symbol], start, clock + 1).collect())
    prices, forecasts = as_frames(records)
    own = scorer.settings.by_market()[worst["market"]]
    offset = steady_offset(prices["time"].to_numpy(), forecasts["target"].to_numpy(), own.max_price_age)
    return (
        f"for {symbol!r}, {offset.advice('--price-shift', own.price_shift, of_prices=True)}" if offset else ""
    )
