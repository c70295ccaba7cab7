"""Leaving an order in the state folder, and waiting until it shows in the figures.

If no daemon holds the folder, the command holds it and does the daemon's part itself.
"""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import click
import polars as pl

from streameval.commands.terminal import progress_bar
from streameval.daemon.scorer import Scorer
from streameval.inputs.period import Period
from streameval.model.errors import UserError
from streameval.model.text import printable
from streameval.settings import Settings
from streameval.store import stored
from streameval.store.folder import FolderInUseError, StateFolder
from streameval.store.inbox import Order, Reply, Retire, Retract, Ticket

_POLL_SECONDS = 0.05


def run_retract(
    given: Settings, symbol: str, model: str | None, time: str | None, start: str | None, end: str | None
) -> int:
    period = Period(start, end)
    if (time is None) == (not period):
        raise UserError("give --time, or a stretch with --from and --to")
    folder, settings = as_owner(given.state), stored.settings_with_history(given.state)
    zone = given.timezone or settings.by_market()[stored.market_of(folder, settings, symbol)].timezone
    first, last = period.bounds(zone) if time is None else (at := period.moment("--time", time, zone), at + 1)
    return carry_out(folder, settings, Retract(symbol, model, first, last))


def run_retire(given: Settings, symbol: str | None, model: str | None) -> int:
    if symbol is None and model is None:
        raise UserError("give --model, --symbol or both")
    return carry_out(as_owner(given.state), stored.settings_of(given.state), Retire(symbol, model))


def as_owner(path: Path) -> StateFolder:
    """Files that root made in another user's folder would lock its daemon out."""
    if os.geteuid() == 0 and path.is_dir() and (status := path.stat()).st_uid:
        os.setegid(status.st_gid)
        os.seteuid(status.st_uid)
    return StateFolder(path)


def carry_out(
    folder: StateFolder, settings: Settings, order: Order, parts: Iterable[pl.DataFrame] = ()
) -> int:
    logging.basicConfig(format="%(message)s", level=logging.ERROR)
    with folder.explained(), progress_bar("Working") as progress:
        if not folder.commands.is_dir():  # an older format, which holding it brings up to date
            with StateFolder.hold(folder.path):
                pass
        ticket, most = Ticket.submit(folder, order, parts), 0

        def finished() -> Reply | None:
            nonlocal most
            if reply := ticket.reply():
                most = max(most, reply.left)
                progress(most - reply.left, most)
            elif not ticket.path.exists():
                raise UserError(f"something has removed the order from {folder.commands}")
            return reply if reply and not reply.left else None

        try:
            while not (reply := finished()):
                with contextlib.suppress(FolderInUseError):
                    _stand_in(folder.path, settings, finished)
                time.sleep(_POLL_SECONDS)
        except (KeyboardInterrupt, OSError):
            click.echo("The order stands: the daemon carries it out, or finishes it, when it can.", err=True)
            raise
        ticket.remove()
    if reply.refused:
        raise UserError(reply.text)
    click.echo(printable(reply.text))
    return 0


def _stand_in(path: Path, settings: Settings, finished: Callable[[], object]) -> None:
    """Do as the daemon would, under its settings."""
    with StateFolder.hold(path, wait=False) as folder, contextlib.closing(Scorer(folder, settings)) as scorer:
        while not finished():
            drained = scorer.advance().drained
            if drained and scorer.can_rebuild:
                scorer.rebuild_some()
                if not scorer.can_rebuild:
                    scorer.save()
            scorer.attend(drained)
