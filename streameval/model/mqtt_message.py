"""A message as it came from the broker."""

import msgspec


class Message(msgspec.Struct, array_like=True, gc=False):
    topic: str
    payload: bytes
    arrival: int  # wall clock, in microseconds
    retained: bool
    size: int = 0  # the real length of a payload that was too large to keep
