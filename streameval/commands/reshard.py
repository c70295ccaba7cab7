"""Moves the symbols of stopped workers into the state folders of a new set.

The new folders are made by the new workers themselves, in a first short run. That run opens their sessions at
the broker, which from then on keeps their messages: so nothing is lost between one set and the next.
"""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from streameval.engine.columns.register import Tables
from streameval.engine.rules import Rules
from streameval.engine.storage import merge_tables, without
from streameval.model.errors import UserError
from streameval.model.shards import Shard, partition
from streameval.settings.definition import flag
from streameval.store import journal, recorded, snapshots
from streameval.store.folder import StateFolder
from streameval.store.snapshots import Manifest, Snapshot


def reshard(old: Sequence[Path], new: Sequence[Path]) -> list[str]:
    """The old folders are only read. Returns what was done, in sentences."""
    with contextlib.ExitStack() as locks:
        folders = [locks.enter_context(StateFolder.hold(path)) for path in _existing([*old, *new])]
        sources, targets = _whole_set(folders[: len(old)], "--from"), _whole_set(folders[len(old) :], "--to")
        if len(targets) > 1 and not all(folder.shard and folder.shard.total for folder in targets):
            raise UserError("--to: each new worker must have been started with --shard and --shards")
        states = {folder.path: state for folder in sources if (state := _final_snapshot(folder))}
        settings = _common_settings({path: state.manifest.settings for path, state in states.items()})
        blanks = [_blank_manifest(folder) for folder in targets]

        exports, duplicates = _one_copy_each({path: dict(state) for path, state in states.items()})
        shares, parted = _deal(exports, len(targets))
        report = [*duplicates, *parted]
        for folder, blank, symbols in zip(targets, blanks, shares, strict=True):
            manifest, tables = dataclasses.replace(blank, settings=settings), merge_tables(exports, symbols)
            try:
                # A folder keeps two snapshots, and the empty one is nothing to fall back on.
                for _ in range(2):
                    snapshots.write(folder, manifest, tables.items())
            except OSError as error:
                raise UserError(f"--to {folder.path}: {error.strerror or error}; run this again") from None
            report.append(f"{folder.path} now has {len(symbols):,} symbol{'s' * (len(symbols) != 1)}.")
        return report


def _existing(paths: list[Path]) -> list[Path]:
    for at, path in enumerate(paths):
        if not (path.is_dir() and StateFolder(path).identity()):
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
    if journal.has_messages(folder.journal, snapshot.manifest.position if snapshot else journal.Position()):
        raise UserError(
            f"{folder.path} has messages that are in no snapshot; start its worker and stop it with SIGTERM"
        )
    return snapshot


def _common_settings(settings: dict[Path, recorded.Recorded]) -> recorded.Recorded:
    if not settings:
        raise UserError("--from: these workers have stored nothing, so there is nothing to move")
    (first, model), *others = settings.items()
    for path, other in others:
        for field in dataclasses.fields(Rules):
            if other[field.name] != model[field.name]:
                raise UserError(
                    f"{first} and {path} differ in {flag(field.name)}; run both workers with one value first"
                )
    return model


def _blank_manifest(folder: StateFolder) -> Manifest:
    """What a new worker left, provided that replacing it loses nothing."""
    manifest = snapshot.manifest if (snapshot := _final_snapshot(folder)) else Manifest({})
    # Retained messages come again at every start.
    reader = journal.Reader(folder.journal, journal.Position(), on_damage=lambda *_: None)
    retained = 0
    while not (chunk := reader.read(2**20)).drained or chunk.messages:
        retained += sum(message.retained for message in chunk.messages)
    if manifest.totals.messages > retained:
        raise UserError(
            f"--to {folder.path} has already taken messages, which would be lost; a new worker must be"
            " stopped before the mapping changes"
        )
    return manifest


def _one_copy_each(exports: dict[Path, Tables]) -> tuple[list[Tables], list[str]]:
    """Two states of one symbol cannot be joined. The one with the newest price stays."""
    copies = pl.concat(
        tables["symbols"].select("symbol", "clock", folder=pl.lit(str(path)))
        for path, tables in exports.items()
    ).sort("clock", descending=True, maintain_order=True)
    stale = copies.filter(~pl.col("symbol").is_first_distinct())
    notes = [
        f"{symbol!r} was on several workers; its copy in {folder} has older prices, and is left behind."
        for symbol, _, folder in stale.rows()
    ]
    return [
        without(tables, stale.filter(folder=str(path))[["symbol"]]) for path, tables in exports.items()
    ], notes


def _deal(exports: list[Tables], total: int) -> tuple[list[list[str]], list[str]]:
    """Each new shard's symbols: those whose prices the cluster will send it."""
    shards: dict[str, dict[str, int]] = {}
    for tables in exports:
        for symbol, kind, name in tables["routes"].rows():
            shards.setdefault(symbol, {})[kind] = 0 if name is None else partition(name, total)
    shares: list[list[str]] = [[] for _ in range(total)]
    notes = []
    for symbol in pl.concat(tables["symbols"]["symbol"] for tables in exports):
        by_kind = shards[symbol]
        shares[by_kind["price" if "price" in by_kind else "forecast"]].append(symbol)
        if len(set(by_kind.values())) > 1:
            notes.append(
                f"{symbol!r} has one name in its price topic and another in its forecast topic, which lead to"
                " different shards; it goes with its prices, so give its forecasts that name too."
            )
    return shares, notes
