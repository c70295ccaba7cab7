"""Settings for reading messages and files."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from streameval.engine.durations import parse_duration
from streameval.settings.definition import (
    DEMO,
    REPLAY,
    RUN,
    SCORE,
    items,
    optional,
    positive_duration,
    positive_number,
    setting,
    size,
    whole_number,
)


def _zone(text: str) -> str:
    try:
        return ZoneInfo(text).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{text!r} is not a time zone such as UTC or Europe/Berlin") from None


def _assignments(text: str) -> dict[str, str]:
    return {name.strip(): value.strip() for name, _, value in (item.partition("=") for item in items(text))}


@dataclass(frozen=True, kw_only=True)
class InputSettings:
    """Messages and files"""

    commands = (RUN, DEMO, SCORE, REPLAY)

    price_topic: str = setting(
        str, "prices/{symbol}", "TOPIC", "Where prices are published.", commands=(RUN, DEMO, REPLAY)
    )
    forecast_topic: str = setting(
        str, "forecasts/{symbol}/{model}", "TOPIC", "Where forecasts are.", commands=(RUN, DEMO, REPLAY)
    )
    price_fields: dict[str, str] = setting(_assignments, "", "LIST", "Your names for symbol, time and price.")
    forecast_fields: dict[str, str] = setting(_assignments, "", "LIST", "Your names for a forecast's fields.")
    price_where: dict[str, str] = setting(_assignments, "", "LIST", "Keep only prices with these values.")
    forecast_where: dict[str, str] = setting(
        _assignments, "", "LIST", "Keep only forecasts with these values."
    )
    timezone: str | None = setting(
        optional(_zone), None, "ZONE", "The zone of times that carry none, and of the window today."
    )
    price_shift: int = setting(parse_duration, "0s", "DURATION", "Added to each price's time.")
    issued_shift: int = setting(parse_duration, "0s", "DURATION", "Added to each forecast's issue time.")
    target_shift: int = setting(parse_duration, "0s", "DURATION", "Added to each forecast's target.")


@dataclass(frozen=True, kw_only=True)
class FileSettings:
    """Files"""

    commands = (SCORE, REPLAY)

    models: tuple[str, ...] = setting(items, "", "LIST", "The columns of a wide file that hold forecasts.")
    lead: int | None = setting(
        optional(positive_duration), None, "DURATION", "The lead of forecasts that have no issue time."
    )


@dataclass(frozen=True, kw_only=True)
class InputLimits:
    """Limits"""

    commands = (RUN, DEMO, SCORE, REPLAY)

    max_message_size: int = setting(
        size, "4MiB", "SIZE", "The largest message.", commands=(RUN, DEMO, REPLAY)
    )
    max_name_length: int = setting(whole_number(), "200", "N", "The longest name of a symbol or model.")
    max_value: float = setting(positive_number, "1e15", "N", "Prices and forecasts must be smaller in size.")
    max_lead: int = setting(positive_duration, "400d", "DURATION", "The longest lead.")
