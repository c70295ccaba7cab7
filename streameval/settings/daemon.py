"""Settings for the broker and the daemon."""

from dataclasses import dataclass
from pathlib import Path

from streameval.settings.definition import DEMO, REPLAY, RUN, items, setting


def _figures(text: str) -> tuple[str, ...] | None:
    if text.lower() == "all":
        return None
    from streameval.engine.figures import FIGURES  # late: it loads Polars

    for key in items(text):
        if key not in FIGURES:
            raise ValueError(f"{key!r} is not one of {', '.join(FIGURES)}")
    return items(text)


@dataclass(frozen=True, kw_only=True)
class BrokerSettings:
    """Broker"""

    commands = (RUN, REPLAY)

    broker: str = setting(str, "mqtt://localhost:1883", "URL", "The MQTT broker.")


@dataclass(frozen=True, kw_only=True)
class DaemonSettings:
    """Daemon"""

    commands = (RUN, DEMO)

    listen: str = setting(str, "127.0.0.1:10477", "HOST:PORT", "The address of the page, /metrics and /api.")
    state: Path = setting(Path, "./streameval-data", "FOLDER", "What survives a restart.", commands=(RUN,))
    figures: tuple[str, ...] | None = setting(_figures, "all", "LIST", "The figures that /metrics carries.")
