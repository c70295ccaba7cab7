"""The settings that snapshots and the journal carry, so that a message is always read as it first was.

They are the ones that decide what is accepted and how it is scored. None of them is a secret.
"""

import dataclasses
from typing import Any

import msgspec

from streameval.model.benchmarks import NO_CHANGE
from streameval.model.durations import format_duration
from streameval.settings import Settings
from streameval.settings.daemon import HistorySettings
from streameval.settings.inputs import InputLimits, InputSettings
from streameval.settings.markets import MarketSettings
from streameval.settings.scoring import EngineLimits, ScoringSettings

Recorded = dict[str, Any]  # only what JSON holds

_TYPES = {
    field.name: field.type
    for group in (InputSettings, InputLimits, ScoringSettings, EngineLimits, HistorySettings, MarketSettings)
    for field in dataclasses.fields(group)
    if field.name != "market"
}


def record(settings: Settings) -> Recorded:
    values = {name: getattr(settings, name) for name in _TYPES}
    return msgspec.json.decode(msgspec.json.encode(values), type=Recorded)


def restore(recorded: Recorded) -> Settings:
    """Settings with the recorded values, and defaults for the rest."""
    if not isinstance(lag := recorded.get("benchmark", ""), str):  # format 1 has microseconds, or null
        recorded = recorded | {"benchmark": format_duration(lag) if lag else NO_CHANGE}
    return Settings(
        **{name: msgspec.convert(recorded[name], _TYPES[name]) for name in recorded.keys() & _TYPES}
    )
