"""The state folder: its layout, its lock, and what it remembers about itself."""

import contextlib
import fcntl
import logging
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Self

import msgspec
from isal.isal_zlib import crc32

from streameval.model.errors import UserError
from streameval.model.shards import Shard

log = logging.getLogger(__name__)

FORMAT = 2
# The receiver of a daemon that was killed holds the lock for a moment longer.
_LOCK_WAIT_SECONDS = 5


class _Versioned(msgspec.Struct):
    format: int


class Identity(_Versioned):
    client_id: str
    shard: Shard | None
    filters: tuple[str, ...] = ()  # every subscription that the broker's session may hold


def create_private(path: Path) -> BinaryIO:
    return open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600))


def sync(path: Path) -> None:
    """Put a file, or a folder's list of names, beyond the reach of a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def checksum(path: Path) -> int:
    """CRC-32."""
    total = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            total = crc32(block, total)
    return total


def write_whole(path: Path, content: bytes) -> None:
    """After any crash, the file is as it was or has all of the content."""
    draft = path.with_suffix(".partial")
    with create_private(draft) as file:
        file.write(content)
    sync(draft)
    draft.replace(path)
    sync(path.parent)


class FolderInUseError(UserError):
    pass


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.journal = path / "journal"
        self.snapshots = path / "snapshots"
        self.history = path / "history"
        self.commands = path / "commands"
        self.damaged = path / "damaged"
        self.in_hand = path / "in-hand.json"
        self._identity_file = path / "streameval.json"
        self.lock = -1  # a descriptor; the lock lasts until every process that inherited it has gone

    @classmethod
    @contextlib.contextmanager
    def hold(cls, path: Path, *, wait: bool = True, only_to_read: bool = False) -> Iterator[Self]:
        """The folder, made if need be, and locked. One of a newer format is refused with nothing touched."""
        folder = cls(path)
        with contextlib.ExitStack() as stack:
            with folder.explained():
                folder.identity()
                path.mkdir(mode=0o700, parents=True, exist_ok=True)
                folder.lock = os.open(path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
                stack.callback(os.close, folder.lock)
                folder._wait_for_lock(_LOCK_WAIT_SECONDS if wait else 0)
                if not only_to_read:
                    folder._prepare()
            yield folder

    def _prepare(self) -> None:
        # First, so that an older streameval leaves the folder alone once anything new is in it.
        if identity := self.identity():
            self.remember(msgspec.structs.replace(identity, format=FORMAT))
        for part in (self.journal, self.snapshots, self.history, self.commands, self.damaged):
            part.mkdir(mode=0o700, exist_ok=True)

    @property
    def shard(self) -> Shard | None:
        identity = self.identity()
        return identity.shard if identity else None

    def identity(self) -> Identity | None:
        """None if the folder is new, or the file is damaged."""
        try:
            text = self._identity_file.read_bytes()
            if (found := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
                raise UserError(
                    f"--state {self.path} was written by a newer streameval (format {found}, and this one"
                    f" reads up to {FORMAT}); upgrade, or choose another folder"
                )
            return msgspec.json.decode(text, type=Identity)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
            return None

    def claim(self, shard: Shard | None) -> Identity:
        """The folder's identity, made up at the first start. A folder stays with its first shard."""
        with self.explained():
            if not (identity := self.identity()):
                if self._identity_file.exists():
                    self.set_aside(self._identity_file, "unreadable, so a new client id is made up")
                # MQTT promises only that ids of up to 23 letters and digits are taken.
                identity = Identity(FORMAT, f"streameval{secrets.token_hex(6)}", shard)
                self.remember(identity)
        if identity.shard != shard:
            held, asked = (each or "no shard" for each in (identity.shard, shard))
            raise UserError(
                f"--state {self.path} was made for {held}, and the settings name {asked};"
                " choose another folder, or move its windows with streameval reshard"
            )
        return identity

    def remember(self, identity: Identity) -> None:
        if identity != self.identity():
            write_whole(self._identity_file, as_json(identity))

    def set_aside(self, path: Path, cause: str) -> None:
        kept = path.rename(self.damaged / f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{path.name}")
        log.error("%s is damaged (%s); it is kept as %s", path, cause, kept)

    def keep(self, name: str, content: bytes) -> Path:
        """Put evidence among the damaged files."""
        with create_private(self.damaged / name) as file:
            file.write(content)
        return self.damaged / name

    def damaged_count(self) -> int:
        return sum(1 for _ in self.damaged.glob("*"))

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.path).free

    def _wait_for_lock(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while True:
            try:
                return fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise FolderInUseError(
                        f"--state {self.path} is in use by another streameval; each needs its own folder"
                    ) from None
                time.sleep(0.02)

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(f"--state {error.filename or self.path}: {error.strerror}") from None


def as_json(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"
