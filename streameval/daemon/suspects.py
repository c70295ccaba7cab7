"""Finding a message that kills the process outright, as one that exhausts a memory limit does.

While it replays the journal, the daemon notes which chunk it has in hand. A note that is still there at the
next start marks a suspect, which is then read in smaller pieces, until one message is left.
"""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from streameval.store.folder import as_json, create_private
from streameval.store.journal import Position

_PIECES = 64
_DEATHS = 3  # fewer could be chance, such as an impatient kill -9


class _Note(msgspec.Struct):
    start: Position = Position()
    size: int = 0
    deaths: int = 0


class Suspects:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._last = msgspec.json.decode(path.read_bytes(), type=_Note)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
            self._last = _Note()

    def chunk_bytes(self, start: Position, usual: int) -> int:
        suspect = self._last.start
        if start.segment == suspect.segment and start.offset < suspect.offset:
            return min(usual, suspect.offset - start.offset)
        return max(self._last.size // _PIECES, 1) if self._inside(start) else usual

    def guilty(self, start: Position, size: int) -> bool:
        return (start, size) == (self._last.start, self._last.size) and self._last.deaths >= _DEATHS

    @contextlib.contextmanager
    def in_hand(self, start: Position, size: int) -> Iterator[None]:
        if start < self._last.start:  # the suspect is still ahead, and its note must stay
            yield
            return
        deaths = 1 + (self._last.deaths if self._inside(start) else 0)
        with contextlib.suppress(OSError), create_private(self._path) as file:  # the disk may be full
            file.write(as_json(_Note(start, size, deaths)))
        try:
            yield
        finally:
            # Any other error is survived, and its message found without a restart.
            if not isinstance(sys.exception(), MemoryError):
                self._path.unlink(missing_ok=True)

    def _inside(self, position: Position) -> bool:
        start = self._last.start
        return start <= position < Position(start.segment, start.offset + self._last.size)
