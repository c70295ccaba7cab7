"""The paths that some JSON documents offer, to show to the user or to look for what tells records apart."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice

import msgspec

from streameval.inputs.documents import UNREADABLE, as_json
from streameval.model.paths import EACH, Step, innermost, path_of, starts_with_index, steps

_MOST_PATHS = 100
_MOST_ELEMENTS = 1000  # of the records in an array
_MOST_INDEXES = 10
_DEEPEST = 10


def leaves(documents: Iterable[bytes], wanted: Collection[str], *, any_array: bool = False) -> list[str]:
    """The paths to plain values. Unless `any_array`, only those that can stand beside `wanted` in a record."""
    whole, array = starts_with_index(wanted), None if any_array else innermost(wanted)
    found: dict[tuple[Step, ...], None] = {}
    for document in documents:
        with suppress(*UNREADABLE):
            value = msgspec.json.decode(as_json(document.rstrip(b"\0")))
            for record in value[:_MOST_ELEMENTS] if isinstance(value, list) and not whole else [value]:
                if isinstance(record, list if whole else dict):
                    found |= dict.fromkeys(_below(record, (), array))
    # A key such as "a[0]" cannot be written as a path.
    return list(islice((path_of(each) for each in found if steps(path_of(each)) == each), _MOST_PATHS))


def _below(value: object, at: tuple[Step, ...], array: tuple[Step, ...] | None) -> Iterator[tuple[Step, ...]]:
    children: Iterable[tuple[Step, object]]
    if isinstance(value, dict):
        children = islice(value.items(), _MOST_PATHS)
    elif not isinstance(value, list):
        yield at
        return
    elif (
        all(isinstance(each, dict | list) for each in value)
        if array is None
        else array[: len(at) + 1] == (*at, EACH)
    ):
        children = ((EACH, each) for each in value[:_MOST_ELEMENTS])
    else:
        children = enumerate(value[:_MOST_INDEXES])
    if len(at) < _DEEPEST:
        for step, child in children:
            yield from _below(child, (*at, step), array)
