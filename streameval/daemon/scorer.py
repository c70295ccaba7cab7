"""A desk that follows a state folder: the newest snapshot, and then the journal from there on."""

import logging
import time
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from pathlib import Path

import polars as pl

from streameval.daemon import memory
from streameval.daemon.archive import Archive
from streameval.daemon.budget import Budget
from streameval.daemon.logs import RefusalReporter
from streameval.daemon.orders import Orders
from streameval.daemon.quarantine import Quarantine
from streameval.engine.live import LiveDesk, engine_tables
from streameval.engine.rules import Limits, Rules
from streameval.engine.usage import stored_footprints
from streameval.inputs.messages import Decoder
from streameval.model.arrays import FOREVER, NEVER
from streameval.model.clock import Clock
from streameval.model.mqtt_message import Message
from streameval.model.refusals import RefusalLog
from streameval.outputs.prometheus import Renderer
from streameval.settings import Settings
from streameval.settings.definition import flag
from streameval.settings.inputs import InputSettings
from streameval.store import journal, recorded, snapshots
from streameval.store.folder import StateFolder
from streameval.store.history.reading import Reading
from streameval.store.history.upkeep import Policy
from streameval.store.routes import Routes

log = logging.getLogger(__name__)

# A chunk aims at this many records, which bounds memory. A record takes from a few bytes to a few hundred.
_CHUNK_RECORDS = 200_000
_LEAST_CHUNK_BYTES, _MOST_CHUNK_BYTES = 2**18, 2**23
_READING = {field.name for field in fields(InputSettings)}


def _rules(settings: Settings) -> dict[str, Rules]:
    return {market: Rules.of(own) for market, own in settings.by_market().items()}


class Scorer:
    """Not thread-safe. The folder must be held."""

    def __init__(
        self,
        folder: StateFolder,
        settings: Settings,
        *,
        resident: Callable[[], int] = memory.resident,
        after_fault: bool = False,
    ) -> None:
        self._folder = folder
        self._wanted = recorded.record(settings)
        self._after_fault = after_fault
        self._reporter = RefusalReporter()
        self._chunk_bytes = 2 * _LEAST_CHUNK_BYTES
        self.clock = Clock()
        self._now = 0  # the wall clock, as of the place that has been reached in the journal
        self.quarantine = Quarantine(folder)
        self.replaying = True  # until the journal has been read to its end once
        self.unsaved_bytes = 0
        self.unsaved = False  # whether anything has changed since the last snapshot
        self.revision = 0  # grows with every change that a view could show
        self.budget = Budget(
            settings.max_memory or memory.default_limit(), resident, self.quarantine.shortages
        )

        snapshot = snapshots.newest(folder, folder.set_aside)
        manifest = snapshot.manifest if snapshot else snapshots.Manifest(self._wanted)
        self._use(manifest.settings, snapshot["routes"] if snapshot else None)
        self.desk = self._load(snapshot, has_history=bool(settings.keep))
        self._reader = journal.Reader(folder.journal, manifest.position, self._on_damage)
        self._saved_to = manifest.position
        self.messages, self.filtered = manifest.totals.messages, manifest.totals.filtered
        self.refusals = RefusalLog()
        self.refusals.add(manifest.totals.refused)
        self.refusals.latest.clear()
        self.clash = ""  # the decoder's last word on records that replace one another
        self.clash_at = 0.0

        self.archive: Archive | None = None
        if settings.keep:
            policy = Policy(settings.keep, settings.max_history, settings.min_free_disk)
            self.archive = Archive(folder, self.desk, policy, manifest, self.clock)
            self.unsaved = bool(snapshot) and manifest.history is None
        else:
            self._drop_history()
        self.orders = Orders(folder, self.desk, self.archive, self.save)

    def close(self) -> None:
        self._reader.close()
        if self.archive:
            self.archive.history.close()

    def _load(self, snapshot: snapshots.Snapshot | None, has_history: bool) -> LiveDesk:
        markets = _rules(self.settings)
        desk = LiveDesk(
            markets, self.settings.membership(), Limits.of(self.settings), has_history=has_history
        )
        if not snapshot:
            return desk
        sizes: dict[str, int] = {}
        for market, tables in engine_tables(snapshot, markets).items():
            sizes |= stored_footprints(tables, len(markets[market].windows))
        # The limit may be lower than it was, and what does not fit must never be loaded.
        return desk.load(
            snapshot, self.budget.to_shelve(sizes) if sum(sizes.values()) > self.budget.allowance else {}
        )

    def _drop_history(self) -> None:
        if stored := list(self._folder.history.glob("*.parquet")):
            log.warning("--keep is 0, so the history in %s is deleted", self._folder.history)
            for path in stored:
                path.unlink()
        self.desk.absences.mark_fresh(list(self.desk.absences.stale))
        self.desk.lose(NEVER, FOREVER)

    @property
    def position(self) -> journal.Position:
        return self._reader.position

    @property
    def journal_was_removed(self) -> bool:
        """Whether messages that are in no snapshot are no longer in the journal either."""
        start = max(self._saved_to, journal.Position(1, 0))
        return (
            bool(self.unsaved_bytes)
            and not journal.segment_path(self._folder.journal, start.segment).exists()
        )

    def _changed(self) -> None:
        self.unsaved = True
        self.revision += 1

    # The feed

    def advance(self) -> journal.Chunk:
        """Feed the desk the journal's next chunk."""
        start = self.position
        limit = self.quarantine.chunk_bytes(start, self._chunk_bytes)
        if self.archive and start.segment == (stored_to := self.archive.history.mark.position).segment:
            # A chunk is in the history either wholly or not at all.
            limit = min(limit, stored_to.offset - start.offset) if start < stored_to else limit
        chunk = self._reader.read(limit)
        if chunk.settings:
            self._adopt(chunk.settings)
        if chunk.messages:
            self._now = min(self.clock.earliest(), FOREVER if chunk.drained else chunk.messages[-1].arrival)
            self.messages += len(chunk.messages)
            self.unsaved_bytes += chunk.size
            self._take_chunk(start, chunk)
        if chunk.drained:
            self._adopt(self._wanted)
            self._now = self.clock.earliest()
            if self.replaying:
                self.replaying = False
                self.quarantine.acquit()
                self.budget.refill(self.desk)
        if self.desk.next_release <= self._now:
            self._take([], self.position)
        return chunk

    def _take_chunk(self, start: journal.Position, chunk: journal.Chunk) -> None:
        if not self.replaying:
            records = self._take(chunk.messages, start)
        elif self.quarantine.convict(start, chunk.size, chunk.messages):
            self._take([], start)
            self.save()  # so that no restart meets it again
            return
        else:
            with self.quarantine.in_hand(start, chunk.size, short_of_memory=self.budget.is_short()):
                records = self._take(chunk.messages, start, check=self._after_fault)
        fitting = _CHUNK_RECORDS * chunk.size // max(records, len(chunk.messages))
        self._chunk_bytes = min(max(fitting, _LEAST_CHUNK_BYTES), _MOST_CHUNK_BYTES)

    def _take(self, messages: list[Message], start: journal.Position, *, check: bool = False) -> int:
        batch = self._decoder.decode(messages)
        self._routes.note(batch.prices, batch.forecasts)
        frames = []
        for frame in (batch.prices, batch.forecasts):
            if self.archive and frame["retained"].any():
                frame = self.archive.read(partial(Reading.without_repeats, frame=frame))
            # The system's clock can be set back, and the engine needs arrivals in order.
            frames.append(
                frame if frame["arrival"].is_sorted() else frame.with_columns(pl.col("arrival").cum_max())
            )
        accepted, refusals = self.desk.ingest(frames[0], frames[1], self._now)
        self.budget.enforce(self.desk, self._prune)
        if check:
            Renderer().render(self.desk.results())
        if self.archive:
            self.archive.store(accepted, start, self.position)
        self.filtered += batch.filtered
        self.refusals.add(batch.refusals + refusals)
        self._reporter.report(batch.refusals + refusals)
        if batch.notes:
            self.clash, self.clash_at = batch.notes[-1], time.monotonic()
        self._changed()
        return batch.prices.height + batch.forecasts.height

    def check_health(self) -> None:
        """Fails if the engine fails with no message at all, in which case no message is to blame."""
        nothing = self._decoder.decode([])
        for engine in self.desk.engines.values():
            engine.ingest(nothing.prices, nothing.forecasts)
        Renderer().render(self.desk.results())

    # Between chunks

    @property
    def can_rebuild(self) -> bool:
        """Not while the journal is still to bring messages that the history has already."""
        if not self.archive or not self.desk.absences.stale:
            return False
        return not (self.replaying and self.archive.is_ahead_of(self.position))

    def rebuild_some(self) -> None:
        assert self.archive
        self.archive.rebuild_some(self.budget, self._now)
        self.budget.enforce(self.desk, self._prune)
        self._changed()

    def attend(self, drained: bool) -> None:
        """Get on with the orders in the inbox, and follow the history's upkeep. Raises OSError if it cannot write."""
        if self.archive and self.archive.note_losses():
            self._changed()
        if not self.replaying and self.budget.enforce(self.desk, self._prune):
            self._changed()
        if self.orders.step(self.position, drained, self.clock.latest()):
            self.revision += 1

    def _prune(self) -> None:
        # With no history, a higher floor would refuse records that were accepted before the restart.
        if self.archive or not self.replaying:
            self.desk.prune(self._now)

    def save(self) -> int:
        """Write the history and a snapshot, and give the snapshot's size. After OSError, nothing has been lost."""
        self._prune()
        self.revision += 1
        if self.archive:
            self.archive.history.flush()
            self.archive.note_losses()
            self.archive.history.flush()  # what memory had of those losses
        self.desk.check_windows()
        totals = snapshots.Totals(self.messages, self.filtered, self.refusals.totals())
        extents = self.archive.history.extents() if self.archive else None
        manifest = snapshots.Manifest(self._recorded, self.position, totals, extents)
        size = snapshots.write(self._folder, manifest, self._export())
        self._saved_to, self.unsaved_bytes, self.unsaved = self.position, 0, False
        return size

    def tidy(self) -> None:
        """What is due after a snapshot, but is no part of it."""
        if self.archive:
            self.archive.tend(self.clock.earliest())
        self.budget.refill(self.desk)

    def _export(self) -> snapshots.NamedTables:
        yield "routes", self._export_routes()
        yield from self.desk.export()

    def _export_routes(self) -> pl.DataFrame:
        return self._routes.export(
            pl.Series([*self.desk.symbols(), *self.desk.absences.symbols()], dtype=pl.String)
        )

    # Settings

    def _use(self, settings: recorded.Recorded, routes: pl.DataFrame | None) -> None:
        self.settings = recorded.restore(settings)
        self._recorded = recorded.record(self.settings)  # an older format lacks the newer settings
        self._decoder = Decoder(self.settings)
        self._routes = Routes(self.settings, routes)

    def _adopt(self, settings: recorded.Recorded) -> None:
        if (
            settings == self._recorded
            or (settings := recorded.record(recorded.restore(settings))) == self._recorded
        ):
            return
        differing = [name for name, value in settings.items() if value != self._recorded[name]]
        log.info("the settings have changed: %s", ", ".join(map(flag, differing)))
        if self.messages and (reading := [flag(name) for name in differing if name in _READING]):
            log.warning(
                "%s: for new messages only; stored records stay as they were read", ", ".join(reading)
            )
        self._use(settings, self._export_routes())
        self.desk.gate.limits = Limits.of(self.settings)
        if self.desk.change(_rules(self.settings), self.settings.membership()):
            log.warning(
                "pairs that are older than the history stay as they were scored, until they leave the windows"
            )
        self._changed()

    def _on_damage(self, segment: Path, skipped: int) -> None:
        kept = self._folder.keep(segment.name, segment.read_bytes())
        log.error(
            "%s is damaged: %d bytes of messages are left out; it is kept as %s", segment, skipped, kept
        )
