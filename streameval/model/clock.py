"""The wall clock, with doubt about its jumps."""

import time

from streameval.model.durations import HOUR, MINUTE

_JUMP = 10 * MINUTE  # a smaller step is taken for a correction, and followed at once
_DOUBT_LASTS = HOUR


class Clock:
    """After a jump there are two opinions of the time: the wall clock's, and what has truly passed since before.

    Callers take whichever can lose nothing. If the jump is not undone within an hour, the wall clock is believed.
    """

    def __init__(self) -> None:
        self._offset = (time.time_ns() - time.monotonic_ns()) // 1000
        self._doubted_since: int | None = None

    def latest(self) -> int:
        """For arrivals: no record is refused as being in the future because the clock was set back."""
        return max(self._opinions())

    def earliest(self) -> int:
        """For what time takes away: nothing expires, and no held price is released, because it was set forward."""
        return min(self._opinions())

    def _opinions(self) -> tuple[int, int]:
        wall, steady = time.time_ns() // 1000, time.monotonic_ns() // 1000
        self._doubted_since = self._doubted_since or steady
        if abs(wall - steady - self._offset) < _JUMP or steady - self._doubted_since > _DOUBT_LASTS:
            self._offset, self._doubted_since = wall - steady, None
        return wall, steady + self._offset
