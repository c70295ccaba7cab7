"""Keeping the daemon under `--max-memory`, by choosing which symbols are scored.

The engine can tell what a symbol will take before that shows in the process's size, so its estimate decides. The
measured size is the backstop, for whatever the estimate misses.
"""

import statistics
import time
from collections.abc import Callable, Mapping

from streameval.daemon import memory
from streameval.engine.live import LiveDesk

# Both processes when idle, and the passing needs of a chunk of messages, a file of the history and a rebuild.
_RESERVE = 420 * 2**20
_SHELVE_TO, _REFILL_TO = 0.85, 0.7  # of the allowance; the gap keeps a symbol from going in and out
_TIGHT = 0.92  # of the limit
_OUTSIZE = 4  # times the median symbol
_MEASURE_SECONDS = 0.25


class Budget:
    def __init__(self, limit: int, resident: Callable[[], int], shortages: int = 0) -> None:
        """Each of the `shortages` is a death for lack of memory, and halves what the symbols may take."""
        self.limit, self._resident = limit, resident
        self._most = max(limit - _RESERVE, limit // 10) >> min(shortages, 8)
        self.allowance = self._most
        self._measure_at = 0.0

    def is_short(self) -> bool:
        """Whether a death now could be for lack of memory."""
        return self._resident() > self.limit / 2

    def to_shelve(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """The symbols that must go: any that is far larger than the rest, and then the newest."""
        excess = sum(sizes.values()) - _SHELVE_TO * self.allowance
        if excess <= 0:
            return {}
        outsize = min(_OUTSIZE * statistics.median(sizes.values()), self.allowance / 2)
        newest = list(sizes)[::-1]
        giants = sorted(
            (symbol for symbol in newest if sizes[symbol] > outsize), key=lambda symbol: -sizes[symbol]
        )
        chosen = {}
        for symbol in dict.fromkeys([*giants, *newest]):
            if excess <= 0:
                break
            chosen[symbol] = sizes[symbol]
            excess -= sizes[symbol]
        return chosen

    def enforce(self, desk: LiveDesk, prune: Callable[[], None]) -> bool:
        """True if anything had to be dropped."""
        footprint = desk.footprint()
        if time.monotonic() > self._measure_at:
            self._measure_at = time.monotonic() + _MEASURE_SECONDS
            if self._is_tight():
                self.allowance = min(self.allowance, int(0.9 * footprint))
                self._measure_at += 2  # what is freed takes a moment to show
        if footprint <= self.allowance:
            return False
        prune()
        desk.shelve(self.to_shelve(desk.footprints()))
        memory.trim()
        return True

    def _is_tight(self) -> bool:
        if self._resident() > _TIGHT * self.limit:
            memory.trim()
        return self._resident() > _TIGHT * self.limit

    def refill(self, desk: LiveDesk) -> None:
        """Bring back the shelved symbols that there is room for."""
        if not desk.absences.shelved or desk.absences.stale:
            return
        if self._resident() < _REFILL_TO * self.limit:
            self.allowance = min(self._most, self.allowance + self._most // 20)
        sizes = desk.footprints()
        # One that was shelved as it came has since grown, most likely to the usual size.
        usual = int(statistics.median(sizes.values())) if sizes else 0
        room, chosen = _REFILL_TO * self.allowance - sum(sizes.values()), []
        for symbol, size in desk.absences.shelved.items():
            if max(size, usual) <= room:
                room -= max(size, usual)
                chosen.append(symbol)
        desk.unshelve(chosen)
