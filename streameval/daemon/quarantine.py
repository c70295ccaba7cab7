"""Finding a message that streameval fails on, whether by an exception or by the death of the process.

After any failure the state is loaded again, and the journal is read with a note on disk of the chunk in hand. A
note that is still there at the next try marks a suspect, which is then read in smaller pieces. When one message is
left, and has failed often enough, it is left out.
"""

import contextlib
import logging
from collections.abc import Iterator

import msgspec
import polars as pl

from streameval.model.mqtt_message import Message
from streameval.store.folder import StateFolder, as_json, create_private
from streameval.store.journal import Position

log = logging.getLogger(__name__)

FAULTS = (Exception, pl.exceptions.PanicException)

_PIECES = 64
_FAILURES = 3  # fewer could be chance, such as an impatient kill -9


class _Note(msgspec.Struct):
    start: Position = Position()
    size: int = 0
    failures: int = 0  # with plenty of memory to spare; no message is to blame for the others
    shortages: int = 0


class Quarantine:
    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        try:
            self._last = msgspec.json.decode(folder.in_hand.read_bytes(), type=_Note)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
            self._last = _Note()

    @property
    def shortages(self) -> int:
        """How often the suspect chunk has failed while memory was short."""
        return self._last.shortages

    @property
    def has_suspect(self) -> bool:
        return self._folder.in_hand.exists()

    def acquit(self) -> None:
        self._last = _Note()
        with contextlib.suppress(OSError):
            self._folder.in_hand.unlink()

    def chunk_bytes(self, start: Position, usual: int) -> int:
        suspect = self._last.start
        if start.segment == suspect.segment and start.offset < suspect.offset:
            return min(usual, suspect.offset - start.offset)
        return max(self._last.size // _PIECES, 1) if self._inside(start) else usual

    def convict(self, start: Position, size: int, messages: list[Message]) -> bool:
        """Whether this is the one message to blame. If so, it is kept among the damaged files."""
        last = self._last
        if len(messages) > 1 or (start, size) != (last.start, last.size) or last.failures < _FAILURES:
            return False
        [message] = messages
        kept = self._folder.keep(
            f"message-{message.arrival}", b"%s\n%s" % (message.topic.encode(), message.payload)
        )
        log.error("streameval fails on a message on %s; it is left out, and kept as %s", message.topic, kept)
        return True

    @contextlib.contextmanager
    def in_hand(self, start: Position, size: int, *, short_of_memory: bool) -> Iterator[None]:
        if start < self._last.start:  # the suspect is still ahead, and its note must stay
            yield
            return
        before = self._last if self._inside(start) else _Note()
        shortage = _Note(start, size, before.failures, before.shortages + 1)
        self._write(
            shortage if short_of_memory else _Note(start, size, before.failures + 1, before.shortages)
        )
        try:
            yield
        except MemoryError:
            self._write(shortage)
            raise
        with contextlib.suppress(OSError):
            self._folder.in_hand.unlink()

    def _write(self, note: _Note) -> None:
        with (
            contextlib.suppress(OSError),
            create_private(self._folder.in_hand) as file,
        ):  # the disk may be full
            file.write(as_json(note))

    def _inside(self, position: Position) -> bool:
        start = self._last.start
        return start <= position < Position(start.segment, start.offset + self._last.size)
