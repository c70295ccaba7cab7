"""What a session tells the one who runs it."""

import msgspec


class Status(msgspec.Struct, frozen=True, tag=True):
    subscribed: bool = False
    problem: str = ""
    dropped: int | None = None  # the broker's own count, over all its clients
    room_needed: int | None = None  # set when the journal cannot be written: the free bytes to wait for


class Note(msgspec.Struct, tag=True):
    level: int
    text: str
