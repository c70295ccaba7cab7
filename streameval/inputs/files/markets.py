"""Shares out the rows of files among markets that are read differently."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from streameval.inputs.cells.fields import FieldReader
from streameval.inputs.files.layout import symbol_column
from streameval.inputs.files.sheets import Sheet, Source, read_sheet
from streameval.model.arrays import Array
from streameval.model.errors import UserError
from streameval.model.markets import DEFAULT_MARKET
from streameval.model.paths import innermost
from streameval.model.refusals import KINDS, Kind
from streameval.settings import Settings
from streameval.settings.inputs import FileSettings, InputSettings

Kinds = tuple[Kind, ...]
Sheets = dict[Kinds, Sheet]

_READING = [
    each.name for group in (InputSettings, FileSettings) for each in fields(group) if "topic" not in each.name
]


@dataclass
class _Group:
    """Markets that are read alike."""

    settings: Settings
    markets: list[str]
    sheets: Sheets


class _Taken(NamedTuple):
    sheet: Sheet
    column: str | None  # of symbols
    rows: Array


def shares(settings: Settings, sources: Mapping[Kinds, "Source"]) -> list[tuple[Settings, Sheets]]:
    """The rows that each way of reading is for. Every row is in one share."""
    markets = settings.by_market()
    groups: dict[str, _Group] = {}
    for name in [settings.market] if settings.market else settings.sharing_topics():
        key = repr([getattr(markets[name], each) for each in _READING])
        group = groups.pop(key, None) or _Group(markets[name], [], {})
        group.markets.append(name)
        groups[key] = group  # so that the default market's group is last
    *others, last = groups.values()
    load = _loader()
    if not others:
        sheets = {
            part: load(source, part, last.settings)
            for kinds, source in sources.items()
            for part in _parts(kinds, last.settings)
        }
        return [(last.settings, sheets)]
    unnamed = {
        kinds: source
        for kinds, source in sources.items()
        if not _share_out(source, kinds, [*others, last], load)
    }
    used = [group for group in groups.values() if group.sheets] or [last]
    for kinds, source in unnamed.items():
        # A file with no symbols is about the symbol of the file beside it.
        if len(used) > 1:
            raise UserError(
                f"the file of {kinds[0]}s names no symbol, and the other has several;"
                f" set --{kinds[0]}-fields symbol=COLUMN"
            )
        used[0].sheets |= {
            part: load(source, part, used[0].settings) for part in _parts(kinds, used[0].settings)
        }
    return [(group.settings, dict(sorted(group.sheets.items(), reverse=True))) for group in used]


def _parts(kinds: Kinds, settings: Settings) -> list[Kinds]:
    """One file is read twice if its prices and forecasts lie in different arrays."""
    apart = any(innermost(settings.paths_of(kind)) for kind in KINDS)
    return [(kind,) for kind in kinds] if apart else [kinds]


Load = Callable[["Source", Kinds, Settings], Sheet]


def _loader() -> Load:
    """Reads a file once for all the markets that ask the same of it."""
    read: dict[object, Sheet] = {}

    def load(source: Source, kinds: Kinds, settings: Settings) -> Sheet:
        wanted = tuple(name for kind in kinds for name in settings.paths_of(kind))
        worksheet = settings.sheet[0 if "price" in kinds else -1] if settings.sheet else None
        if (key := (kinds, wanted, settings.encoding, worksheet)) not in read:
            role = " and ".join(f"{kind}s" for kind in kinds)
            read[key] = read_sheet(source, role, wanted, settings.encoding, worksheet)
        return read[key]

    return load


def _share_out(source: Source, kinds: Kinds, groups: list[_Group], load: Load) -> bool:
    """Gives each group its rows of one file. False if the file has no symbols to go by."""
    last = groups[-1]
    owners: dict[tuple[int, str | None], Array] = {}  # each row's group, for each sheet and column of symbols
    taken: list[_Taken] = []
    for number, group in enumerate(groups):
        for part in _parts(kinds, group.settings):
            try:
                sheet = load(source, part, group.settings)
            except UserError:
                # A market's encoding or worksheet need not fit a file of other markets.
                if group is last and not (taken and _elsewhere(taken[0].sheet, None, taken).all()):
                    raise
                continue
            column = symbol_column(sheet, part, group.settings) or symbol_column(sheet, part, last.settings)
            if column is None and not (group is last and taken):
                continue
            if (key := (id(sheet), column)) not in owners:
                owners[key] = _owners(sheet, column, groups)
            rows = owners[key] == number
            if group is last:
                rows &= ~_elsewhere(sheet, column, taken)
            if rows.any():
                named = ", ".join(group.markets)
                broken = [] if taken and len(part) == len(kinds) else sheet.broken
                group.sheets[part] = replace(
                    sheet.only(np.flatnonzero(rows)), broken=broken, label=f"{sheet.label} ({named})"
                )
                taken.append(_Taken(sheet, column, rows))
    return bool(taken)


def _owners(sheet: Sheet, column: str | None, groups: list[_Group]) -> Array:
    """Each row's group. In a table, a row with no symbol, such as a footer, goes with the row above it."""
    settings = groups[-1].settings
    if column is None:
        return np.full(len(sheet.table), len(groups) - 1)
    read, names = FieldReader(settings, True, None, None).names(sheet.table.columns[column])
    values = read.values
    if sheet.grid and read.faults.any():
        values = values[
            np.maximum.accumulate(np.where(read.faults, read.faults.argmin(), np.arange(len(values))))
        ]
    numbers = {market: number for number, group in enumerate(groups) for market in group.markets}
    market_of = settings.membership().market_of
    return np.array([numbers[market_of(name) if name else DEFAULT_MARKET] for name in names], np.int32)[
        values
    ]


def _elsewhere(sheet: Sheet, column: str | None, taken: list[_Taken]) -> Array:
    """The rows that groups have taken by another column of symbols. By the same, they cannot overlap."""
    origins = [each.sheet.table.origin[each.rows] for each in taken if each.column != column]
    return np.isin(sheet.table.origin, np.concatenate([np.zeros(0, np.int64), *origins]))
