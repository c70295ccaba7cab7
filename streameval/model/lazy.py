"""Tables that are read only when asked for, since all of them at once would take as much memory as the engine."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl


class LazyTables(Mapping[str, "pl.DataFrame"]):
    def __init__(self, readers: Mapping[str, Callable[[], "pl.DataFrame"]]) -> None:
        self.readers = dict(readers)

    @staticmethod
    def of(tables: Mapping[str, "pl.DataFrame"], prefix: str = "") -> "LazyTables":
        """Those whose name has the prefix, without it."""
        chosen = [name for name in tables if name.startswith(prefix)]
        return LazyTables({name.removeprefix(prefix): partial(tables.__getitem__, name) for name in chosen})

    def replacing(self, tables: Mapping[str, "pl.DataFrame"]) -> "LazyTables":
        return LazyTables(self.readers | LazyTables.of(tables).readers)

    def without(self, *names: str) -> "LazyTables":
        return LazyTables({name: read for name, read in self.readers.items() if name not in names})

    def __getitem__(self, name: str) -> "pl.DataFrame":
        return self.readers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self.readers

    def __iter__(self) -> Iterator[str]:
        return iter(self.readers)

    def __len__(self) -> int:
        return len(self.readers)
