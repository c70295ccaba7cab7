"""The journal: every message as it came, in numbered segment files. It is also the engine's queue.

A segment is a run of frames. The first holds the settings that the receiver ran under, and each of the
others a message. Only the newest segment grows, and a receiver always starts a new one, so nothing is ever
written behind a torn frame.
"""

import contextlib
import logging
import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path
from typing import NamedTuple

import msgspec
from isal.isal_zlib import crc32

from streameval.model.mqtt_message import Message
from streameval.store.folder import sync, write_whole
from streameval.store.recorded import Recorded

log = logging.getLogger(__name__)

SEGMENT_BYTES = 16 * 2**20
_MOST_HELD = 64

_MARK = b"\xffJ"  # never part of UTF-8 text, so it is quick to find the next frame after damage
_HEAD = struct.Struct("<2sII")  # the mark, then the length and CRC-32 of the MessagePack body
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Message).decode


class Position(NamedTuple):
    segment: int = 0  # segments count from 1, so this is before them all
    offset: int = 0


def segments(folder: Path) -> list[int]:
    return sorted(int(path.stem) for path in folder.glob("*.journal") if path.stem.isdecimal())


def segment_path(folder: Path, segment: int) -> Path:
    return folder / f"{segment:010}.journal"


def size(folder: Path) -> int:
    total = 0
    for segment in segments(folder):
        try:
            total += segment_path(folder, segment).stat().st_size
        except FileNotFoundError:  # a snapshot has just made it needless
            continue
    return total


def drop_before(folder: Path, first_needed: int) -> None:
    for segment in segments(folder):
        if segment < first_needed:
            segment_path(folder, segment).unlink()


def end(folder: Path) -> Position:
    """Every message that has been acknowledged so far begins before this."""
    for segment in reversed(segments(folder)):
        with contextlib.suppress(FileNotFoundError):
            return Position(segment, segment_path(folder, segment).stat().st_size)
    return Position()


def holds(folder: Path, start: Position, stop: Position) -> bool:
    """Whether all that lies between two positions is still there."""
    try:
        sizes = [
            segment_path(folder, each).stat().st_size
            for each in range(max(start.segment, 1), stop.segment + 1)
        ]
    except FileNotFoundError:
        return False
    return not sizes or sizes[-1] >= stop.offset


def chunks(folder: Path, start: Position, limit: int = 2**20) -> Iterator["Chunk"]:
    """From a position to the present end, passing over any damage."""
    stop = end(folder)
    with contextlib.closing(Reader(folder, start, on_damage=lambda *_: None)) as reader:
        while reader.position < stop:
            yield (chunk := reader.read(limit))
            if chunk.drained:
                return


def settings_of(folder: Path, segment: int) -> Recorded | None:
    """Those that a segment's messages came under."""
    with contextlib.closing(Reader(folder, Position(segment, 0), on_damage=lambda *_: None)) as reader:
        return reader.read(2**16).settings


class Writer:
    """Once `append` returns, the message survives the death of the process. After OSError, stop using it."""

    _descriptor: int
    _segment: int
    _size: int

    def __init__(
        self,
        folder: Path,
        segment: int,
        settings: Recorded,
        on_removal: Callable[[Path], None] = lambda _: None,
    ) -> None:
        self._on_removal = on_removal
        self._folder = folder
        self._settings = settings
        self._finished: list[int] = []  # the descriptors of full segments, until they are synced
        self._synced = Position()
        self._begin(segment)

    def append(self, *contents: Message | Recorded) -> None:
        if self._size >= SEGMENT_BYTES:
            self._finished.append(self._descriptor)
            self._begin(self._segment + 1)
        frames = b"".join(
            [_HEAD.pack(_MARK, len(body), crc32(body)) + body for body in map(_encode, contents)]
        )
        written = os.write(self._descriptor, frames)
        try:
            while written < len(frames):  # only the next write tells why one fell short
                written += os.write(self._descriptor, frames[written:])
        except OSError:
            os.ftruncate(self._descriptor, self._size)
            raise
        self._size += written
        self.restore_if_removed()

    def restore_if_removed(self) -> None:
        """Writes to a deleted file succeed and are lost. It can still be read, so it is put back."""
        if os.fstat(self._descriptor).st_nlink:
            return
        path = segment_path(self._folder, self._segment)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        write_whole(path, os.pread(self._descriptor, self._size, 0))
        self._finished.append(self._descriptor)
        self._descriptor = os.open(path, os.O_RDWR | os.O_APPEND)
        self._on_removal(path)

    def sync(self) -> None:
        """Make what was appended survive a power cut. One other thread may call this while appends go on."""
        reached = Position(self._segment, self._size)
        if reached == self._synced and not self._finished:
            return
        while self._finished:
            descriptor = self._finished.pop(0)
            os.fsync(descriptor)
            os.close(descriptor)
        os.fsync(self._descriptor)
        if reached.segment != self._synced.segment:
            sync(self._folder)
        self._synced = reached

    def _begin(self, segment: int) -> None:
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND
        self._descriptor = os.open(segment_path(self._folder, segment), flags, 0o600)
        self._segment, self._size = segment, 0
        self.append(self._settings)


@dataclass(frozen=True)
class Chunk:
    messages: list[Message] = field(default_factory=list)
    settings: Recorded | None = None  # those that the messages after this chunk came under
    size: int = 0
    drained: bool = False  # it reaches past all that had been appended when the read began


class Reader:
    """Follows the journal while it is written. `on_damage` gets a segment and how many bytes were skipped."""

    def __init__(self, folder: Path, position: Position, on_damage: Callable[[Path, int], None]) -> None:
        self._folder = folder
        self._on_damage = on_damage
        self.position = position
        self._held: dict[int, FileIO] = {}  # unread segments stay open, so that deleting them loses nothing

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1].close()

    def _successor(self) -> int | None:
        current = self.position.segment
        for segment in [each for each in self._held if each < current]:
            self._held.pop(segment).close()
        for segment in [each for each in segments(self._folder) if each >= current][:_MOST_HELD]:
            if segment not in self._held:
                with contextlib.suppress(FileNotFoundError):
                    self._held[segment] = FileIO(segment_path(self._folder, segment))
        return min((later for later in self._held if later > current), default=None)

    def read(self, limit: int) -> Chunk:
        """The next messages: about `limit` bytes at most, or one that is larger."""
        segment, offset = self.position
        # Asked first: a segment that has a successor now will not grow after it has been read.
        successor = self._successor()
        data = self._bytes(limit)
        bodies, used = _frames(data, limit if offset else 1)
        whole = len(data) < limit
        if not bodies and not whole:
            data, whole = self._bytes(-1), True
            bodies, used = _frames(data, limit if offset else 1)
        if bodies:
            self.position = Position(segment, offset + used)
            if offset == 0:
                return Chunk(settings=msgspec.msgpack.decode(bodies[0]))
            drained = whole and used == len(data) and successor is None
            return Chunk(list(map(_decode, bodies)), size=used, drained=drained)
        if skipped := _next_frame(data):
            self._on_damage(segment_path(self._folder, segment), skipped)
            self.position = Position(segment, offset + skipped)
        elif successor is None:
            return Chunk(drained=True)
        else:
            self._leave(data, successor)
        return Chunk()

    def _leave(self, rest: bytes, successor: int) -> None:
        path = segment_path(self._folder, self.position.segment)
        if rest and _cut_short(rest):
            log.warning("%s ends in a half-written message, which is left for the broker to resend", path)
        elif rest:
            self._on_damage(path, len(rest))
        if successor > self.position.segment + 1:
            log.error("the journal just before %s is missing", segment_path(self._folder, successor))
        self.position = Position(successor, 0)

    def _bytes(self, limit: int) -> bytes:
        try:
            with segment_path(self._folder, self.position.segment).open("rb") as file:
                file.seek(self.position.offset)
                return file.read(limit)
        except FileNotFoundError:
            if not (held := self._held.get(self.position.segment)):
                return b""
            held.seek(self.position.offset)
            return held.read(limit)


def _frames(data: bytes, stop: int, start: int = 0) -> tuple[list[memoryview], int]:
    """The bodies of the sound frames that run from `start` and begin before `stop`, and where they end."""
    view, bodies = memoryview(data), []
    stop = min(stop, len(data) - _HEAD.size)
    while start < stop:
        mark, length, checksum = _HEAD.unpack_from(data, start)
        end = start + _HEAD.size + length
        body = view[start + _HEAD.size : end]
        if mark != _MARK or not length or end > len(data) or crc32(body) != checksum:
            break
        bodies.append(body)
        start = end
    return bodies, start


def _next_frame(data: bytes) -> int | None:
    start = 0
    while (start := data.find(_MARK, start + 1)) > 0:
        if _frames(data, start + 1, start)[0]:
            return start
    return None


def _cut_short(data: bytes) -> bool:
    """Whether this is the beginning of a frame, as a crash in the middle of a write leaves it."""
    if not _MARK.startswith(data[: len(_MARK)]):
        return False
    return len(data) < _HEAD.size or _HEAD.size + _HEAD.unpack_from(data)[1] > len(data)
