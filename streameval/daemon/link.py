"""What passes between the daemon and its receiver.

The receiver reads one pickled `Job` from standard input, and stops when that input closes: whether its parent
asked or was killed. On standard output it writes lines: a `Status` or `Note` as JSON, or an empty one to say
that the journal has grown.
"""

import mmap
import os
import tempfile
from dataclasses import dataclass

from streameval.mqtt.session import Plan
from streameval.settings import Settings

RESTART = os.EX_TEMPFAIL  # the receiver's exit status when it wants to be started again


@dataclass(frozen=True)
class Job:
    settings: Settings
    plan: Plan
    segment: int  # of the journal, to start with
    counter: int  # the descriptor of the shared count of messages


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
