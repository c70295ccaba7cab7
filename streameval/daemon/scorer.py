"""An engine that follows a state folder: the newest snapshot, and then the journal from there on."""

import logging
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path

import polars as pl

from streameval.daemon.logs import RefusalReporter
from streameval.daemon.suspects import Suspects
from streameval.engine.core import Engine
from streameval.engine.rules import Rules
from streameval.inputs.messages import Decoder
from streameval.inputs.records import Batch
from streameval.model.mqtt_message import Message
from streameval.model.refusals import Refusal, RefusalLog
from streameval.outputs.prometheus import Renderer
from streameval.settings import Settings
from streameval.settings.definition import flag
from streameval.settings.inputs import InputSettings
from streameval.store import journal, recorded, snapshots
from streameval.store.folder import StateFolder
from streameval.store.routes import Routes

log = logging.getLogger(__name__)

FAULTS = (Exception, pl.exceptions.PanicException)

# A chunk aims at this many records, which bounds memory. A record takes from a few bytes to a few hundred.
_CHUNK_RECORDS = 200_000
_LEAST_CHUNK_BYTES, _MOST_CHUNK_BYTES = 2**18, 2**23
_READING = {field.name for field in fields(InputSettings)}


def wall_clock() -> int:
    return time.time_ns() // 1000


class Scorer:
    """Not thread-safe. The folder must be held.

    A `careful` one can undo each chunk, and so finds and leaves out any message that the engine fails on.
    """

    def __init__(self, folder: StateFolder, settings: Settings, *, careful: bool = False) -> None:
        self._folder = folder
        self._wanted = recorded.record(settings)
        self.careful = careful
        self._reporter = RefusalReporter()
        self._chunk_bytes = 2 * _LEAST_CHUNK_BYTES
        self._now = 0  # the wall clock, as of the place that has been reached in the journal
        self._suspects = Suspects(folder.in_hand)
        self._replaying = True
        self.unsaved_bytes = 0
        self.changed = False  # since the last snapshot

        snapshot = snapshots.newest(folder, folder.set_aside)
        manifest = snapshot.manifest if snapshot else snapshots.Manifest(self._wanted)
        self._use(manifest.settings)
        self._restore(snapshot or {})
        self._reader = journal.Reader(folder.journal, manifest.position, self._on_damage)
        self.messages, self.filtered = manifest.totals.messages, manifest.totals.filtered
        self.refusals = RefusalLog()
        self.refusals.add(manifest.totals.refused)
        self.refusals.latest.clear()

    @property
    def position(self) -> journal.Position:
        return self._reader.position

    def advance(self) -> journal.Chunk:
        """Feed the engine the journal's next chunk."""
        start = self.position
        chunk = self._reader.read(self._suspects.chunk_bytes(start, self._chunk_bytes))
        if chunk.settings:
            self._adopt(chunk.settings)
        if chunk.messages:
            self._now = wall_clock() if chunk.drained else chunk.messages[-1].arrival
            self.messages += len(chunk.messages)
            self.unsaved_bytes += chunk.size
            self.changed = True
            if len(chunk.messages) == 1 and self._suspects.guilty(start, chunk.size):
                self._leave_out(chunk.messages[0])
                self.save()  # so that no restart meets it again
            else:
                with self._suspects.in_hand(start, chunk.size) if self._replaying else nullcontext():
                    records = (self._take_carefully if self.careful else self._take)(chunk.messages)
                fitting = _CHUNK_RECORDS * chunk.size // max(records, len(chunk.messages))
                self._chunk_bytes = min(max(fitting, _LEAST_CHUNK_BYTES), _MOST_CHUNK_BYTES)
        if chunk.drained:
            self._adopt(self._wanted)
            self._now, self._replaying = wall_clock(), False
        return chunk

    def release_held(self) -> bool:
        """Give the engine the held prices whose time has come. True if there were any."""
        if (due := self.engine.next_release) is None or due > self._now:
            return False
        self._take([])
        self.changed = True
        return True

    def save(self) -> int:
        """Drop old rows and write a snapshot, and give its size. After OSError, nothing has been lost."""
        self.unsaved_bytes = 0
        # Only here does the reach move, so reading the journal again accepts all that was accepted before.
        self.engine.prune(self._now)
        totals = snapshots.Totals(self.messages, self.filtered, self.refusals.totals())
        manifest = snapshots.Manifest(self._recorded, self.position, totals)
        size = snapshots.write(self._folder, manifest, self._export())
        self.changed = False
        return size

    def _use(self, settings: recorded.Recorded) -> None:
        self._recorded, self._settings = settings, recorded.restore(settings)
        self._decoder = Decoder(self._settings)

    def _adopt(self, settings: recorded.Recorded) -> None:
        if settings == self._recorded:
            return
        differing = [name for name, value in settings.items() if value != self._recorded.get(name)]
        log.info("the settings have changed: %s", ", ".join(map(flag, differing)))
        if self.messages and (reading := [flag(name) for name in differing if name in _READING]):
            log.warning(
                "%s: for new messages only; stored records stay as they were read", ", ".join(reading)
            )
        routes = self._export_routes()
        self._use(settings)
        self._routes = Routes(self._settings, routes)
        for sentence in self.engine.change_rules(Rules.of(self._settings)):
            log.warning("%s", sentence)
        self.changed = True

    def _export_routes(self) -> pl.DataFrame:
        return self._routes.export(self.engine.results().symbols["symbol"])

    def _export(self) -> snapshots.NamedTables:
        yield "routes", self._export_routes()
        yield from self.engine.export()

    def _restore(self, tables: Mapping[str, pl.DataFrame]) -> None:
        rules = Rules.of(self._settings)
        self._routes = Routes(self._settings, tables.get("routes"))
        self.engine = Engine.restore(rules, tables) if tables else Engine(rules)

    def _ingest(self, messages: list[Message]) -> tuple[Batch, list[Refusal]]:
        batch = self._decoder.decode(messages)
        self._routes.note(batch.prices, batch.forecasts)
        # The system's clock can be set back, and the engine needs arrivals in order.
        prices, forecasts = (
            frame if frame["arrival"].is_sorted() else frame.with_columns(pl.col("arrival").cum_max())
            for frame in (batch.prices, batch.forecasts)
        )
        return batch, batch.refusals + self.engine.ingest(prices, forecasts, self._now)

    def _count(self, batch: Batch, refusals: list[Refusal]) -> int:
        self.filtered += batch.filtered
        self.refusals.add(refusals)
        self._reporter.report(refusals)
        return batch.prices.height + batch.forecasts.height

    def _take(self, messages: list[Message]) -> int:
        return self._count(*self._ingest(messages))

    def _take_carefully(self, messages: list[Message]) -> int:
        before = dict(self._export())
        try:
            outcome = self._ingest(messages)
            Renderer().render(self.engine.results())
        except FAULTS:
            self._restore(before)
        else:
            return self._count(*outcome)
        if half := len(messages) // 2:
            return self._take_carefully(messages[:half]) + self._take_carefully(messages[half:])
        self._ingest([])  # if even this fails, the message is not to blame
        Renderer().render(self.engine.results())
        self._leave_out(messages[0])
        return 0

    def _leave_out(self, message: Message) -> None:
        content = b"%s\n%s" % (message.topic.encode(), message.payload)
        kept = self._folder.keep(f"message-{message.arrival}", content)
        log.error("streameval fails on a message on %s; it is left out, and kept as %s", message.topic, kept)

    def _on_damage(self, segment: Path, skipped: int) -> None:
        kept = self._folder.keep(segment.name, segment.read_bytes())
        log.error(
            "%s is damaged: %d bytes of messages are left out; it is kept as %s", segment, skipped, kept
        )
