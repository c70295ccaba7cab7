"""Carrying out `import`, `retract` and `retire`, a step at a time between chunks of the feed.

Each step can be repeated after a crash to no further effect: the history's mark says which parts of an order are in.
"""

import contextlib
import logging
from collections.abc import Callable

import msgspec
import polars as pl

from streameval.daemon.archive import Archive
from streameval.engine.live import LiveDesk
from streameval.engine.pairing.horizons import LATEST_NUMBER
from streameval.model.arrays import NEVER
from streameval.model.errors import UserError
from streameval.model.frames import PAYLOAD
from streameval.model.text import counted
from streameval.store import inbox, journal
from streameval.store.folder import StateFolder
from streameval.store.history.reading import Reading
from streameval.store.history.records import KEY, as_frames, is_price, stamp, standing
from streameval.store.inbox import Import, Reply, Retire, Retract, Ticket

log = logging.getLogger(__name__)

_Done = tuple[str, list[str]]  # what was done in words, and the symbols that must be rebuilt before it shows


class Orders:
    def __init__(
        self, folder: StateFolder, desk: LiveDesk, archive: Archive | None, save: Callable[[], object]
    ) -> None:
        self._folder, self._desk, self._archive, self._save = folder, desk, archive, save
        self._next: tuple[Ticket, journal.Position] | None = (
            None  # and the end of the journal when it was seen
        )
        inbox.sweep(folder)
        self._showing = {
            ticket: (reply, list(desk.absences.stale))
            for ticket in inbox.tickets(folder)
            if (reply := ticket.reply()) and reply.left
        }

    @property
    def busy(self) -> bool:
        return self._next is not None or bool(self._showing)

    def step(self, position: journal.Position, drained: bool, now: int) -> bool:
        """Get on with the oldest order, once all messages from before it are in. True if anything changed."""
        self._report_progress()
        if not self._next and (waiting := [each for each in inbox.tickets(self._folder) if not each.reply()]):
            begun = [
                each for each in waiting if self._archive and each.name == self._archive.history.mark.command
            ]
            self._next = (begun or waiting)[0], journal.end(self._folder.journal)
            drained = False  # that was before the order was seen
        if not self._next or not (drained or position >= self._next[1]):
            return False
        ticket = self._next[0]
        try:
            if not (done := self._carry_out(ticket, now)):
                return False
        except (UserError, msgspec.DecodeError, pl.exceptions.PolarsError) as error:
            with contextlib.suppress(FileNotFoundError):
                ticket.answer(Reply(str(error), refused=True))
        else:
            # Twice, since a start may fall back on the older snapshot.
            self._save()
            self._save()
            log.info("%s", done[0])
            # One more, which goes at the next step: by then a view has been made.
            ticket.answer(reply := Reply(done[0], left=len(done[1]) + 1))
            self._showing[ticket] = reply, done[1]
        self._next = None
        return True

    def _report_progress(self) -> None:
        for ticket, (reply, symbols) in list(self._showing.items()):
            left = [symbol for symbol in symbols if symbol in self._desk.absences.stale]
            if len(left) != reply.left:
                text = reply.text
                if not left and self._desk.absences.shelved:
                    text += f" The daemon has no memory to score {counted(len(self._desk.absences.shelved), 'symbol')}."
                reply = Reply(text, left=len(left))
                self._showing[ticket] = reply, symbols
                with contextlib.suppress(FileNotFoundError):
                    ticket.answer(reply)
            if not left:
                del self._showing[ticket]

    def _carry_out(self, ticket: Ticket, now: int) -> _Done | None:
        order = ticket.order()
        if isinstance(order, Retire):
            return self._retire(ticket, order, now)
        if not self._archive:
            raise UserError("the daemon runs with --keep 0, so there is no history to change")
        mark = self._archive.history.mark
        parts_in = mark.parts if mark.command == ticket.name else 0
        self._archive.history.flush()  # a part that could not be written at the last try
        if isinstance(order, Retract):
            return self._retract(self._archive, ticket, order, parts_in, now)
        return self._import(self._archive, ticket, order, parts_in)

    def _retire(self, ticket: Ticket, order: Retire, now: int) -> _Done:
        desk, shelved = self._desk, self._desk.absences.shelved
        named = {
            column: name
            for column, name in (("symbol", order.symbol), ("model", order.model))
            if name is not None
        }
        # What retired after the order was made did so at a try that a crash cut short.
        streams = pl.concat([desk.streams(), desk.absences.retired_since(ticket.committed_at)]).filter(
            **named
        )
        # Which models a shelved symbol has is not known.
        in_shelved = [symbol for symbol in shelved if order.symbol in (None, symbol)]
        whole = order.symbol if order.model is None else None
        what = " and ".join(f"the {column} {name!r}" for column, name in named.items())
        if streams.is_empty() and not in_shelved and not (whole and whole in desk.engine_of(whole)):
            raise UserError(f"nothing in the live view has {what}; nothing was changed")
        streams = streams.drop_nulls()
        desk.retire([whole] if whole else [], streams, now)
        if order.model is not None:
            desk.absences.retire([], [(symbol, order.model) for symbol in in_shelved], now)
        extent = (
            f"with {counted(streams.height, 'model')}" if whole else f"on {counted(streams.height, 'symbol')}"
        )
        return f"Retired {what}, {extent}. The history stays, and it returns if it sends again.", []

    def _retract(self, archive: Archive, ticket: Ticket, order: Retract, parts_in: int, now: int) -> _Done:
        noun, of_model = (
            ("price", is_price) if order.model is None else ("forecast", pl.col("model") == order.model)
        )
        chosen = of_model & pl.col("time").is_between(order.start, order.end, closed="left")

        def matching(reading: Reading) -> pl.DataFrame:
            return reading.with_times([order.symbol], order.start, order.end).filter(chosen).collect()

        found = archive.read(matching)
        if not parts_in:
            taken = standing(found).unique(KEY, maintain_order=True)
            if taken.is_empty():
                raise UserError(f"the history has no such {noun} of {order.symbol!r}; nothing was changed")
            blank = {name: pl.lit(None, kind) for name, kind in PAYLOAD.items()}
            archive.history.add_part(ticket.name, taken.with_columns(**blank, arrival=pl.lit(now, pl.Int64)))
        desk, engine = self._desk, self._desk.engine_of(order.symbol)
        desk.mark_stale({order.symbol: found.select(stamp.min()).item() or NEVER})
        # A window that counts over a whole market now reaches back to products that had left it.
        counts = [window.size for window in engine.rules.parsed_windows if window.kind == "count"]
        products = desk.absences.expired() if engine.rules.expiring else []
        desk.recall_expired(desk.market_of(order.symbol), most=2 * max(counts, default=0) + 10)
        text = f"Took back {counted(archive.history.mark.records, noun)} of {order.symbol!r}."
        if found["time"].is_between(*engine.gone().get(order.symbol, (0, 0)), closed="left").any():
            text += (
                " Some lie where the history has a hole, and the live windows keep the pairs that they made."
            )
        return text, [order.symbol, *products]

    def _import(self, archive: Archive, ticket: Ticket, order: Import, parts_in: int) -> _Done | None:
        desk = self._desk
        if not parts_in:
            self._check_limits(ticket, order)
        if parts_in < order.parts:
            archive.history.add_part(ticket.name, ticket.part(parts_in))
            return None
        archive.recover(order.price_spans)
        desk.claim(order.claims)
        symbols = pl.DataFrame({"symbol": list(order.first_stamps)})
        desk.welcome_back(symbols, pl.DataFrame(order.streams, {"symbol": str, "model": str}, orient="row"))
        desk.mark_stale(order.first_stamps, whole=True)
        records = counted(archive.history.mark.records, "record")
        return f"Imported {records} of {counted(symbols.height, 'symbol')}.", list(order.first_stamps)

    def _check_limits(self, ticket: Ticket, order: Import) -> None:
        """An import is taken whole or not at all."""
        desk, gate = self._desk, self._desk.gate
        shelved = desk.absences.shelved
        new_symbols = sum(
            name not in desk.engine_of(name) and name not in shelved for name in order.first_stamps
        )
        needed = pl.concat(
            gate.new_series(as_frames(ticket.part(number))[1])
            .select("symbol", "model", "horizon", "new_stream")
            .unique()
            for number in range(order.parts)
        )
        with_latest = pl.concat(
            [needed, needed.filter("new_stream").with_columns(horizon=pl.lit(LATEST_NUMBER, pl.Int64))]
        )
        for what, count, free in (
            ("symbols", new_symbols, gate.free_symbols()),
            ("series", with_latest.n_unique(), gate.free_series()),
        ):
            if count > max(free, 0):
                raise UserError(
                    f"the input has {count:,} new {what}, and there is room for {max(free, 0):,};"
                    f" raise the daemon's --max-{what}. Nothing was imported"
                )
