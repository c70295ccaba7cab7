"""Reading the snapshots of older formats.

A snapshot names its format, and is brought up to date in memory as it is read. No file is rewritten, so a crash
can leave nothing half-migrated: old snapshots go in the usual way, once two new ones have been written.

A new column needs no step here if its default suits old data. For any other change, add a step to `_STEPS`, raise
`folder.FORMAT`, and check in a folder of the old format for the tests.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

# A function that reads each table, since all of them at once would take as much memory as the engine.
Readers = dict[str, Callable[[], "pl.DataFrame"]]


def _from_1(tables: Readers) -> Readers:
    import polars as pl  # late: the receiver is started before Polars has loaded

    from streameval.model.arrays import NEVER

    symbols, feeds = tables.pop("symbols"), tables.pop("feeds")
    return tables | {
        "symbols": lambda: symbols().rename({"idle": "symbol_idle"}).with_columns(waiting_from="floor"),
        "streams": lambda: (
            feeds()
            .rename({"idle": "stream_idle"})
            .with_columns(first_issued=pl.lit(NEVER, pl.Int64), heard_issued="last_issued")
        ),
    }


_STEPS = {1: _from_1}


def migrate(tables: Readers, written_in: int) -> Readers:
    for format, step in _STEPS.items():
        if format >= written_in:
            tables = step(dict(tables))
    return tables
