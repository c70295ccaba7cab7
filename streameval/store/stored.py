"""Reading a state folder that a daemon may be writing to. Nothing here changes it."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from streameval.engine.desk import claims_in
from streameval.engine.refusing import refuse_far_ahead
from streameval.inputs.messages import Decoder
from streameval.model.errors import UserError
from streameval.model.refusals import KINDS
from streameval.settings import Settings
from streameval.store import inbox, journal, recorded, snapshots
from streameval.store.folder import StateFolder
from streameval.store.history import files
from streameval.store.history.extent import Mark
from streameval.store.history.reading import Reading
from streameval.store.history.records import as_records


def last_settings(folder: StateFolder) -> Settings | None:
    """Those of the daemon's latest start, or else of the import that made the folder."""
    written = journal.settings_of(folder.journal, journal.end(folder.journal).segment)
    if not written and (manifest := snapshots.last_manifest(folder)):
        written = manifest.settings
    return replace(recorded.restore(written), state=folder.path) if written else None


def settings_of(path: Path) -> Settings:
    folder = StateFolder(path)
    with folder.explained():
        folder.identity()  # refuses a newer format
        if not (folder.snapshots.is_dir() and (settings := last_settings(folder))):
            raise UserError(f"--state {path} is not a state folder; streameval run or import makes one")
    return settings


def settings_with_history(path: Path) -> Settings:
    if not (settings := settings_of(path)).keep:
        raise UserError(f"--state {path} has no history, as its daemon runs with --keep 0")
    return settings


def market_of(folder: StateFolder, settings: Settings, symbol: str) -> str:
    claims = {}
    if any(map(settings.has_own_topics, settings.markets)):
        with whole_history(folder.path, lambda _: None) as history:
            claims = claims_in(
                settings.markets, history.between([symbol]).select("symbol", "market").unique().collect()
            )
    return settings.membership().market_of(symbol, claims.get(symbol))


@contextlib.contextmanager
def whole_history(path: Path, on_damage: Callable[[Path], None]) -> Iterator[Reading]:
    """All that has been acknowledged or imported, even if it is not in a file of the history yet."""
    folder = StateFolder(path)
    with contextlib.ExitStack() as stack:
        with folder.explained():
            manifest = snapshots.last_manifest(folder)
            if not folder.history.is_dir():
                raise UserError(f"--state {path} has no history yet; start this version's daemon on it once")
            stack.enter_context(files.locked(folder.history))
            while True:
                listed, _ = files.listed(folder.history, lambda file, _: on_damage(file))
                mark = listed[-1].extent.mark if listed else Mark()
                start = max(mark.position, manifest.position) if manifest else mark.position
                recent = _recent(folder, Reading(listed, on_damage=on_damage), mark, start)
                # A daemon can move on so far that the journal no longer joins up with the files just listed.
                before, manifest = manifest, snapshots.last_manifest(folder)
                if manifest == before or journal.holds(
                    folder.journal, start, max(start, journal.Position(1, 0))
                ):
                    break
        yield Reading(listed, recent, on_damage)


def _recent(folder: StateFolder, written: Reading, mark: Mark, start: journal.Position) -> list[pl.DataFrame]:
    recent: list[pl.DataFrame] = []
    seq = written.files[-1].extent.end_seq if written.files else 0

    def add(records: pl.DataFrame) -> None:
        nonlocal seq
        if records.height:
            recent.append(records.with_columns(seq=pl.int_range(seq, seq + records.height)))
            seq += records.height

    settings = recorded.restore(journal.settings_of(folder.journal, start.segment) or {})
    decoder = Decoder(settings)
    for chunk in journal.chunks(folder.journal, start):
        if chunk.settings:
            decoder = Decoder(settings := recorded.restore(chunk.settings))
        if chunk.messages:
            batch = decoder.decode(chunk.messages)
            for kind, frame in zip(KINDS, (batch.prices, batch.forecasts), strict=True):
                frame = refuse_far_ahead(kind, frame, settings.max_ahead, [])
                add(as_records(replace(written, unwritten=recent).without_repeats(frame)))
    # An import that was cut short is finished at the next start, and is whole for readers meanwhile.
    for ticket in inbox.tickets(folder):
        if ticket.name == mark.command:
            with contextlib.suppress(inbox.IncompleteOrderError):
                if isinstance(order := ticket.order(), inbox.Import):
                    for number in range(mark.parts, order.parts):
                        add(ticket.part(number))
    return recent
