"""Every setting, defined once: as a flag, a TOML key, a `STREAMEVAL_*` variable and a keyword of `score`."""

import dataclasses
import difflib
import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from streameval.model.durations import format_duration
from streameval.model.errors import UserError
from streameval.model.markets import DEFAULT_MARKET
from streameval.settings.daemon import BrokerSettings, DaemonSettings, HistorySettings
from streameval.settings.definition import DEMO, IMPORT, RUN, SCORE, Definition, flag
from streameval.settings.inputs import FileSettings, InputLimits, InputSettings
from streameval.settings.markets import MarketSettings
from streameval.settings.scoring import EngineLimits, ScoringSettings

PREFIX = "STREAMEVAL_"
# The demo makes 10,000 pairs in two minutes, so the usual rate of false alarms would show at once.
COMMAND_DEFAULTS = {SCORE: {"windows": "all"}, DEMO: {"windows": "20,2m,1h,1d", "false_alarms": "0.01"}}

# Kubernetes sets these in every pod that can see a Service whose name starts with ours. Its `_PORT` is a URL.
_SERVICE_LINK = re.compile(r"_SERVICE_(HOST|PORT)|_PORT(_\d+_\w+)?$")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(  # type: ignore[misc]  # each group has `commands` of its own
    BrokerSettings,
    DaemonSettings,
    HistorySettings,
    InputSettings,
    FileSettings,
    MarketSettings,
    ScoringSettings,
    InputLimits,
    EngineLimits,
):
    """Values that are read and checked. Durations are microseconds."""

    # The names that are not defaults, and those among them that came as a flag or a keyword.
    given: frozenset[str] = dataclasses.field(default=frozenset(), compare=False)
    flagged: frozenset[str] = dataclasses.field(default=frozenset(), compare=False)
    config: Path | None = dataclasses.field(default=None, compare=False)  # the file that some came from

    def overruling_markets(self, names: Collection[str]) -> "Settings":
        """With these settings the same in every market."""
        markets = {
            market: {k: v for k, v in own.items() if k not in names} for market, own in self.markets.items()
        }
        return dataclasses.replace(self, markets=markets)

    def by_market(self) -> dict[str, "Settings"]:
        """Each market's own settings over the shared ones. The default market comes last."""
        markets = {}
        for name, own in self.markets.items():
            values = {key: DEFINITIONS[key].read(text) for key, text in own.items() if key != "symbols"}
            markets[name] = dataclasses.replace(self, **values)
        return markets | {DEFAULT_MARKET: self}


DEFINITIONS: dict[str, Definition] = {
    field.name: field.metadata["definition"] for field in dataclasses.fields(Settings) if field.metadata
}
# What a market may set. Limits hold for all markets together.
_OF_A_MARKET = [
    field.name
    for group in (InputSettings, FileSettings, ScoringSettings)
    for field in dataclasses.fields(group)
    if field.name != "common_targets"
]

Given = tuple[str, str, object]  # a setting's name, how to refer to it in an error, and its raw value


# The groups in the order of `--help`, each with its heading.
_GROUPS: list[tuple[Any, str]] = [
    (BrokerSettings, "Broker"),
    (DaemonSettings, "Daemon"),
    (HistorySettings, "History and memory"),
    (InputSettings, "Messages and files"),
    (FileSettings, "Files"),
    (MarketSettings, "Files"),
    (ScoringSettings, "Scoring"),
    (InputLimits, "Limits"),
    (EngineLimits, "Limits"),
]


def headed(command: str) -> Iterator[tuple[str, str]]:
    """The heading and name of each setting that a command takes."""
    for group, heading in _GROUPS:
        for field in dataclasses.fields(group):
            if field.metadata and command in (DEFINITIONS[field.name].commands or group.commands):
                yield heading, field.name


def from_command_line(command: str, flags: Mapping[str, object], config: Path | None) -> Settings:
    """A flag beats a variable, which beats the file."""
    flagged = [(name, flag(name), value) for name, value in flags.items() if value is not None]
    settings = _build(command, [*(_from_file(config) if config else ()), *_from_environment(), *flagged])
    return dataclasses.replace(settings, config=config, flagged=frozenset(name for name, _, _ in flagged))


def from_keywords(command: str, **keywords: object) -> Settings:
    """Settings from Python, which heeds neither file nor environment."""
    taken = [name for _, name in headed(command)]
    for name in keywords.keys() - {*taken, "markets"}:
        raise UserError(f"{name} is not a setting of {command}{_suggestion(name, taken)}")
    settings = _build(command, [(name, name, value) for name, value in keywords.items() if value is not None])
    return dataclasses.replace(settings, flagged=settings.given)


def _from_file(path: Path) -> Iterator[Given]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"--config {path}: {getattr(error, 'strerror', None) or error}") from None
    for key, value in table.items():
        name = _name(key)
        if isinstance(value, dict) and name != "markets" and not name.endswith(("_fields", "_where")):
            under = ", ".join(value) or "nothing"
            raise UserError(f"{path}: [{key}] is not a heading that streameval has; move {under} above it")
        yield name, f"{key} in {path}", value


def _from_environment() -> Iterator[Given]:
    for variable, value in os.environ.items():
        name = variable.removeprefix(PREFIX).lower()
        is_link = _SERVICE_LINK.search(variable) and (name not in DEFINITIONS or "://" in value)
        if variable.startswith(PREFIX) and name != "config" and value and not is_link:
            yield name, variable, value


def _name(key: str) -> str:
    return key.lower().replace("-", "_")


def _read(name: str, origin: str, raw: object, known: list[str]) -> Any:
    if name not in known:
        raise UserError(f"{origin} is not a setting{_suggestion(name, known)}")
    try:
        return DEFINITIONS[name].read(_as_text(raw))
    except ValueError as error:
        raise UserError(f"{origin}: {error}") from None


def _markets(origin: str, raw: object) -> dict[str, dict[str, str]]:
    if not isinstance(raw, Mapping) or not all(isinstance(own, Mapping) for own in raw.values()):
        raise UserError(f"{origin}: each market is a table of its own, such as [markets.germany]")
    markets: dict[str, dict[str, str]] = {}
    for market, own in raw.items():
        markets[market] = {_name(key): _as_text(value) for key, value in own.items()}
        for name in markets[market].keys() - {"symbols"}:
            where = f"{name} of [markets.{market}]"
            if name in DEFINITIONS and name not in _OF_A_MARKET:
                raise UserError(f"{where} holds for all markets together; move it above the first of them")
            _read(name, where, markets[market][name], [*_OF_A_MARKET, "symbols"])
    return markets


def _build(command: str, given: list[Given]) -> Settings:
    # One file or environment may serve several commands: each checks all of it and takes what it knows.
    taken = {name for _, name in headed(command)}
    values: dict[str, Any] = {}
    defaults = [(name, name, text) for name, text in COMMAND_DEFAULTS.get(command, {}).items()]
    for name, origin, raw in [*defaults, *given]:
        if name == "markets":
            values[name] = _markets(origin, raw)
            continue
        value = _read(name, origin, raw, list(DEFINITIONS))
        if name in taken:
            values[name] = value
    settings = Settings(**values, given=frozenset(name for name, _, _ in given if name in values))
    settings.check_markets(vars(settings))
    if command != IMPORT:  # which may take its markets from the state folder
        settings.check_market()
    for own in settings.by_market().values():
        if command in (RUN, DEMO, IMPORT) and "all" in own.windows:
            raise UserError("--windows: 'all' would grow without end, so only score has it; try 30d")
    return settings


def _as_text(raw: object) -> str:
    """What one would type on the command line for a TOML or Python value."""
    match raw:
        case Mapping():
            return ",".join(_assignments(raw))
        case list() | tuple():
            return ",".join(map(_as_text, raw))
        case bool():
            return str(raw).lower()
        case timedelta():
            return format_duration(raw // timedelta(microseconds=1))
        case _:
            return str(raw)


def _assignments(table: Mapping[str, object], path: str = "") -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, Mapping):  # TOML reads data.k.x = true as nested tables
            yield from _assignments(value, f"{path}{key}.")
        else:
            yield f"{path}{key}={_as_text(value)}"


def _suggestion(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f"; did you mean {close[0]}?" if close else ""
