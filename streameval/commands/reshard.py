"""Moves the symbols of stopped workers into the state folders of a new set.

The new folders are made by the new workers themselves, in a first short run. That run opens their sessions at
the broker, which from then on keeps their messages: so nothing is lost between one set and the next.
"""

import contextlib
import dataclasses
import heapq
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from streameval.engine import storage
from streameval.engine.columns.register import Tables
from streameval.engine.live import desk_tables, engine_tables, named_tables
from streameval.engine.rules import Rules
from streameval.model.durations import DAY
from streameval.model.errors import UserError
from streameval.model.frames import symbols_in
from streameval.model.lazy import LazyTables
from streameval.model.shards import Shard, partition
from streameval.model.text import counted
from streameval.settings.definition import flag
from streameval.store import inbox, journal, recorded, snapshots
from streameval.store.folder import StateFolder
from streameval.store.history import files
from streameval.store.history.extent import Extent
from streameval.store.history.reading import Reading
from streameval.store.history.upkeep import Policy
from streameval.store.history.writer import History
from streameval.store.snapshots import Manifest, Snapshot


def reshard(old: Sequence[Path], new: Sequence[Path]) -> list[str]:
    """The old folders are only read. Returns what was done, in sentences."""
    with contextlib.ExitStack() as locks:
        folders = [
            locks.enter_context(StateFolder.hold(path, only_to_read=path in old))
            for path in _existing([*old, *new])
        ]
        sources, targets = _whole_set(folders[: len(old)], "--from"), _whole_set(folders[len(old) :], "--to")
        if len(targets) > 1 and not all(folder.shard and folder.shard.total for folder in targets):
            raise UserError("--to: each new worker must have been started with --shard and --shards")
        states = {folder.path: state for folder in sources if (state := _final_snapshot(folder))}
        settings = _common_settings(
            {
                path: recorded.record(recorded.restore(state.manifest.settings))
                for path, state in states.items()
            }
        )
        blanks = [_blank_manifest(folder) for folder in targets]

        if len({state.manifest.history is None for state in states.values()}) > 1:
            raise UserError("--from: only some of these workers keep a history; run them all alike first")
        markets = list(recorded.restore(settings).by_market())
        owners, duplicates = _one_copy_each(states, markets)
        histories = {folder.path: _history(folder) for folder in sources}
        in_history = [
            reading.between(None).select("symbol").unique().collect(engine="streaming")
            for reading in histories.values()
        ]
        shares, parted = _deal(states.values(), {*owners, *symbols_in(*in_history)}, len(targets))
        report = [*duplicates, *parted]
        for folder, blank, symbols in zip(targets, blanks, shares, strict=True):
            try:
                extents = _copy_history(histories.values(), symbols, folder, blank.position)
                kept_history = next(iter(states.values())).manifest.history is not None
                manifest = Manifest(settings, blank.position, blank.totals, extents if kept_history else None)
                # A folder keeps two snapshots, and the empty one is nothing to fall back on.
                for _ in range(2):
                    snapshots.write(folder, manifest, _share(states, markets, owners, symbols))
            except OSError as error:
                raise UserError(f"--to {folder.path}: {error.strerror or error}; run this again") from None
            report.append(f"{folder.path} now has {counted(len(symbols), 'symbol')}.")
        return report


def _history(folder: StateFolder) -> Reading:
    def refuse(path: Path, cause: str = "") -> None:
        raise UserError(f"{path} is damaged; move it away, and run this again")

    return Reading(files.listed(folder.history, refuse)[0], on_damage=refuse)


def _copy_history(
    sources: Iterable[Reading], symbols: list[str], folder: StateFolder, position: journal.Position
) -> tuple[Extent, ...]:
    """In order of arrival, so that the oldest still goes first. What an earlier try left is replaced."""
    for path in folder.history.iterdir():
        path.unlink()
    each_file = ([replace(source, files=[file]) for file in source.files] for source in sources)
    with contextlib.closing(History(folder, Policy(), (), position)) as history:
        day = None
        for source in heapq.merge(*each_file, key=lambda reading: reading.files[0].extent.last_arrival):
            # A file is dropped as a whole, so none may span a long time.
            if source.files[0].extent.last_arrival // DAY != day:
                history.flush()
            day = source.files[0].extent.last_arrival // DAY
            history.append(source.between(symbols).collect())
            history.advance(position)
        history.flush()
        return history.extents()


def _share(
    states: dict[Path, Snapshot], markets: list[str], owners: dict[str, Path], symbols: list[str]
) -> snapshots.NamedTables:
    """One new worker's snapshot. Counters cannot be split, so they start anew."""

    def gathered(part: Callable[[Snapshot], Tables]) -> Tables:
        return storage.joined(
            [
                storage.only(
                    part(state), "symbol", [name for name in symbols if owners.get(name, path) == path]
                )
                for path, state in states.items()
            ]
        )

    engines = {
        market: storage.without_counters(gathered(partial(_of_market, markets, market))).items()
        for market in markets
    }
    return named_tables(engines, LazyTables.of(gathered(desk_tables)).without("gate", "full").items())


def _of_market(markets: list[str], market: str, state: Snapshot) -> Tables:
    return engine_tables(state, markets)[market]


def _existing(paths: list[Path]) -> list[Path]:
    for at, path in enumerate(paths):
        if not (path.is_dir() and (StateFolder(path).identity() or StateFolder(path).history.is_dir())):
            raise UserError(f"{path} is not a state folder; a worker makes its own when it first starts")
        if any(map(path.samefile, paths[:at])):
            raise UserError(f"{path} is named twice")
    return paths


def _whole_set(folders: list[StateFolder], option: str) -> list[StateFolder]:
    """In the order of their shards. With one left out, its symbols would silently start from nothing."""
    by_shard = {folder.shard: folder for folder in folders}
    total = max((shard.total or 0 for shard in by_shard if shard), default=0)
    if not total:
        return folders
    wanted = [Shard(index, total) for index in range(total)]
    if len(folders) != total or by_shard.keys() != set(wanted):
        given = ", ".join(f"{folder.path} is {folder.shard or 'no shard'}" for folder in folders)
        raise UserError(f"{option} needs one folder for each of {total} shards, but {given}")
    return [by_shard[shard] for shard in wanted]


def _final_snapshot(folder: StateFolder) -> Snapshot | None:
    snapshot = snapshots.newest(folder)
    if any(not ticket.reply() for ticket in inbox.tickets(folder)):
        raise UserError(
            f"{folder.path} has an order that is not carried out yet; start its worker, and then stop it"
        )
    start = snapshot.manifest.position if snapshot else journal.Position()
    if any(chunk.messages for chunk in journal.chunks(folder.journal, start)):
        raise UserError(
            f"{folder.path} has messages that are in no snapshot; start its worker and stop it with SIGTERM"
        )
    return snapshot


def _common_settings(settings: dict[Path, recorded.Recorded]) -> recorded.Recorded:
    if not settings:
        raise UserError("--from: these workers have stored nothing, so there is nothing to move")
    (first, model), *others = settings.items()
    for path, other in others:
        for name in ("markets", *(field.name for field in dataclasses.fields(Rules))):
            if other[name] != model[name]:
                raise UserError(
                    f"{first} and {path} differ in {flag(name)}; run both workers with one value first"
                )
    return model


def _blank_manifest(folder: StateFolder) -> Manifest:
    """What a new worker left, provided that replacing it loses nothing."""
    manifest = snapshot.manifest if (snapshot := _final_snapshot(folder)) else Manifest({})
    # Retained messages come again at every start.
    chunks = journal.chunks(folder.journal, journal.Position())
    retained = sum(message.retained for chunk in chunks for message in chunk.messages)
    imported = any(extent.mark.command for extent in manifest.history or ())
    if manifest.totals.messages > retained or imported:
        raise UserError(
            f"--to {folder.path} has already taken messages, which would be lost; a new worker must be"
            " stopped before the mapping changes"
        )
    return replace(manifest, position=journal.end(folder.journal))


def _one_copy_each(states: dict[Path, Snapshot], markets: list[str]) -> tuple[dict[str, Path], list[str]]:
    """The folder whose windows each symbol keeps. Two states of one symbol cannot be joined, so the newer wins."""
    copies = pl.concat(
        tables["symbols"].select("symbol", "clock", folder=pl.lit(str(path)))
        for path, state in states.items()
        for tables in engine_tables(state, markets).values()
    ).sort("clock", descending=True, maintain_order=True)
    first = pl.col("symbol").is_first_distinct()
    notes = [
        f"{symbol!r} was on several workers; its copy in {folder} has older prices, and is left behind."
        for symbol, _, folder in copies.filter(~first).rows()
    ]
    return {symbol: Path(folder) for symbol, _, folder in copies.filter(first).rows()}, notes


def _deal(states: Iterable[Snapshot], symbols: set[str], total: int) -> tuple[list[list[str]], list[str]]:
    """Each new shard's symbols: those whose prices the cluster will send it."""
    shards: dict[str, dict[str, int]] = {}
    for state in states:
        for symbol, kind, name in state["routes"].rows():
            shards.setdefault(symbol, {})[kind] = 0 if name is None else partition(name, total)
    shares: list[list[str]] = [[] for _ in range(total)]
    notes = []
    for symbol in sorted(symbols):
        by_kind = shards.get(symbol) or {
            "price": partition(symbol, total)
        }  # an imported one has had no topic
        shares[by_kind["price" if "price" in by_kind else "forecast"]].append(symbol)
        if len(set(by_kind.values())) > 1:
            notes.append(
                f"{symbol!r} has one name in its price topic and another in its forecast topic, which lead to"
                " different shards; it goes with its prices, so give its forecasts that name too."
            )
    return shares, notes
