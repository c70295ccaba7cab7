"""How many messages and records come a second."""

from collections import deque

_RATE_SECONDS = 60


class Rates:
    """How fast totals have grown of late."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, int, int]] = deque(maxlen=_RATE_SECONDS + 2)

    def note(self, now: float, messages: int, records: int) -> None:
        if len(self._samples) > 1 and int(now) == int(self._samples[-1][0]):
            self._samples[-1] = now, messages, records
        else:
            self._samples.append((now, messages, records))

    def at(self, now: float) -> tuple[float, float]:
        """Messages and records a second."""
        samples = self._samples.copy()
        since = max(now - _RATE_SECONDS, samples[0][0])
        _, messages, records = max(sample for sample in samples if sample[0] <= since)
        seconds = max(now - since, 1)
        return (samples[-1][1] - messages) / seconds, (samples[-1][2] - records) / seconds
