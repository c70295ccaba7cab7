"""How `import`, `retract` and `retire` reach whoever holds the state folder: as folders in `commands/`.

An order is made under a draft name and then renamed, which commits it: from then on it will be carried out, by the
running daemon, by the command itself, or at the next start. The holder answers by writing a reply into it.
"""

import contextlib
import re
import secrets
import shutil
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
import polars as pl

from streameval.model.errors import UserError
from streameval.store.folder import StateFolder, as_json, create_private, sync, write_whole

_NAME = re.compile(r"[0-9]+-[0-9a-f]+")  # when it was committed, in nanoseconds, and a random part
_ABANDONED_SECONDS = 24 * 3600


class Import(msgspec.Struct, tag="import"):
    parts: int
    first_stamps: dict[str, int]  # of each symbol
    streams: list[tuple[str, str]]
    claims: dict[str, str]
    price_spans: dict[str, tuple[int, int]]  # each symbol's first and last time


class Retract(msgspec.Struct, tag="retract"):
    symbol: str
    model: str | None
    start: int
    end: int


class Retire(msgspec.Struct, tag="retire"):
    symbol: str | None
    model: str | None


Order = Import | Retract | Retire


class IncompleteOrderError(UserError):
    pass


class Reply(msgspec.Struct):
    text: str
    refused: bool = False  # then nothing was changed
    left: int = 0  # symbols whose figures do not show it yet


@dataclass(frozen=True)
class Ticket:
    path: Path

    @classmethod
    def submit(cls, folder: StateFolder, order: Order, parts: Iterable[pl.DataFrame] = ()) -> Self:
        draft = folder.commands / f"{secrets.token_hex(8)}.draft"
        try:
            draft.mkdir(mode=0o700)
            for number, records in enumerate(parts):
                with create_private(path := cls(draft)._part_path(number)) as file:
                    records.write_ipc(file, compression="lz4")
                sync(path)
            write_whole(draft / "order.json", as_json(order))
            ticket = cls(draft.rename(folder.commands / f"{time.time_ns()}-{draft.stem}"))
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        sync(folder.commands)
        return ticket

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def committed_at(self) -> int:
        return int(self.name.partition("-")[0]) // 1000

    def order(self) -> Order:
        order: Order = msgspec.json.decode(self._read(self.path / "order.json"), type=Order)
        return order

    def part(self, number: int) -> pl.DataFrame:
        return pl.read_ipc(self._read(self._part_path(number)))

    def _read(self, path: Path) -> bytes:
        try:
            return path.read_bytes()
        except FileNotFoundError:
            raise IncompleteOrderError(f"{path} is missing") from None

    def _part_path(self, number: int) -> Path:
        return self.path / f"{number}.arrow"

    def reply(self) -> Reply | None:
        try:
            return msgspec.json.decode((self.path / "reply.json").read_bytes(), type=Reply)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError:
            return Reply("its reply is damaged", refused=True)

    def answer(self, reply: Reply) -> None:
        write_whole(self.path / "reply.json", as_json(reply))
        for part in self.path.glob("*.arrow"):
            part.unlink()

    def remove(self) -> None:
        # Renamed first, or without its reply it would look like an order still to be carried out.
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self.path.rename(self.path.with_suffix(".draft")))


def tickets(folder: StateFolder) -> list[Ticket]:
    """The committed ones, oldest first."""
    return [
        Ticket(path)
        for path in sorted(folder.commands.glob("[0-9]*-*"))
        if _NAME.fullmatch(path.name) and path.is_dir()
    ]


def sweep(folder: StateFolder) -> None:
    """Remove the drafts and replies of commands that were killed."""
    for path in folder.commands.glob("*"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS and (
                path.suffix or Ticket(path).reply()
            ):
                shutil.rmtree(path)
