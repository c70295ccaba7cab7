"""Our fields, and the paths by which users point at theirs: `data.p`, `points[].end`, `names[0]`."""

import re
from collections.abc import Iterable, Mapping

from streameval.model.refusals import Kind

ARRIVAL = "@arrival"
FIELDS: dict[Kind, tuple[str, ...]] = {
    "price": ("symbol", "time", "price", "bid", "ask"),
    "forecast": ("symbol", "model", "issued", "target", "horizon", "step", "value", "values"),
}
STAMP: dict[Kind, str] = {"price": "time", "forecast": "issued"}  # when a record was made
AIM: dict[Kind, str] = {"price": "time", "forecast": "target"}  # the time that it is about

Step = str | int | None  # a key of an object, an element of an array, or each element of an array
EACH = None

_PART = re.compile(r"(.*?)((?:\[\d{0,6}\])*)", re.DOTALL)


def steps(path: str) -> tuple[Step, ...]:
    """`a.b[].c[0]` is "a", "b", EACH, "c", 0. A backslash keeps a dot in a key."""
    found: list[Step] = []
    for part in re.split(r"(?<!\\)\.", path):
        key, brackets = _PART.fullmatch(part).groups()  # type: ignore[union-attr]
        if key or not brackets:
            found.append(key.replace("\\.", "."))
        found += [int(index) if index else EACH for index in re.findall(r"\[(\d*)\]", brackets)]
    # An array of objects at the top is a record for each element already.
    return tuple(
        found[1:] if found[0] is EACH and all(isinstance(step, str) for step in found[1:2]) else found
    )


def path_of(found: Iterable[Step]) -> str:
    """The inverse of `steps`."""
    parts = (
        "." + step.replace(".", "\\.") if isinstance(step, str) else "[]" if step is EACH else f"[{step}]"
        for step in found
    )
    return "".join(parts).removeprefix(".")


def starts_with_index(paths: Iterable[str]) -> bool:
    """Whether a document is one record that is an array, as for `[3]` or `[][0]`."""
    return any(not isinstance(step, str) for path in paths for step in steps(path)[:1])


def array_of(path: str) -> tuple[Step, ...]:
    """The steps to the innermost array whose elements the path visits."""
    found = steps(path)
    return found[: max((at + 1 for at, step in enumerate(found) if step is EACH), default=0)]


def innermost(paths: Iterable[str]) -> tuple[Step, ...]:
    """The array whose elements are the records. All other arrays must lie on the way to it."""
    arrays = {path: array_of(path) for path in paths}
    deepest = max(arrays, key=lambda path: len(arrays[path]), default="")
    for path, array in arrays.items():
        if arrays[deepest][: len(array)] != array:
            raise ValueError(f"{deepest} and {path} go through different arrays, and a record has only one")
    return arrays.get(deepest, ())


def columns_of(fields: Mapping[str, str]) -> dict[str, str]:
    """The path to each field's cells. Those of `values` are the elements of its array."""
    paths = {field: path for field, path in fields.items() if path != ARRIVAL}
    if "values" in paths:
        paths["values"] = paths["values"].removesuffix("[]") + "[]"
    return paths
