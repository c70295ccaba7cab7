"""An event loop that reads a burst of messages in one turn.

aiomqtt reads one packet each time that its socket is ready, and then has the loop wait to write one
acknowledgement. Reading on while messages come lets many share those system calls.
"""

from collections.abc import Callable
from typing import Any

import uvloop

_LONGEST_BURST = 64  # so that acknowledgements, pings and timers get their turn


class BurstLoop(uvloop.Loop):
    delivered = 0  # whoever takes the messages counts them here

    def add_reader(self, fd: Any, callback: Callable[..., object], *args: Any) -> None:  # type: ignore[override]
        def read_burst() -> None:
            for _ in range(_LONGEST_BURST):
                before = self.delivered
                callback(*args)
                if self.delivered == before:
                    return

        super().add_reader(fd, read_burst)
