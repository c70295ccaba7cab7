"""What passes between the daemon and its receiver.

The receiver reads one pickled `Job` from standard input, and stops when that input closes: whether its parent
asked or was killed. On standard output it writes lines: a `Status` or `Note` as JSON, or an empty one to say
that the journal has grown.
"""

import mmap
import os
import tempfile
from dataclasses import dataclass

import msgspec

from streameval.settings import Settings

RESTART = os.EX_TEMPFAIL  # the receiver's exit status when it wants to be started again


@dataclass(frozen=True)
class Job:
    settings: Settings
    client_id: str
    subscriptions: list[tuple[str, int]]
    stale: list[str]  # filters that earlier settings left in the broker's session
    segment: int  # of the journal, to start with
    counter: int  # the descriptor of the shared count of messages


class Status(msgspec.Struct, frozen=True, tag=True):
    subscribed: bool = False
    problem: str = ""
    dropped: int | None = None  # the broker's own count, over all its clients
    room_needed: int | None = None  # set when the journal cannot be written: the free bytes to wait for


class Note(msgspec.Struct, tag=True):
    level: int
    text: str


def new_counter() -> int:
    """A descriptor for `map_counter`. It is in memory if it can be: a container's disks may be read-only."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("streameval")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.write(descriptor, bytes(8))
    return descriptor


def map_counter(descriptor: int) -> memoryview:
    """One integer that both processes see, so that a scrape knows of every message up to that instant."""
    return memoryview(mmap.mmap(descriptor, 8)).cast("q")
