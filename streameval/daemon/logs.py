"""Logs on standard error: one line an event, whatever users' text it quotes."""

import json
import logging
import time
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import asdict
from datetime import UTC, datetime

from streameval.model.refusals import Refusal
from streameval.model.text import printable
from streameval.settings import Settings

log = logging.getLogger(__name__)


def _time(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"{_time(record)} {record.levelname.lower():7} {printable(record.message)}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        event = {"time": _time(record), "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info:
            event["traceback"] = self.formatException(record.exc_info)
        return json.dumps(event | getattr(record, "fields", {}))


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if settings.log_format == "json" else TextFormatter())
    handler.setLevel(settings.log_level.upper())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("streameval").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)


class Throttle:
    """Lets each key through once in so many seconds."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._closed_until: dict[Hashable, float] = {}

    def allows(self, key: Hashable) -> bool:
        now = time.monotonic()
        if self._closed_until.get(key, now) > now:
            return False
        self._closed_until = {other: until for other, until in self._closed_until.items() if until > now}
        self._closed_until[key] = now + self._seconds
        return True


class RefusalReporter:
    """Logs each kind of refusal at once, and then no more often than a person can read."""

    def __init__(self, seconds: float = 10) -> None:
        self._throttle = Throttle(seconds)
        self._unreported: Counter[tuple[str, str]] = Counter()

    def report(self, refusals: Iterable[Refusal]) -> None:
        for refusal in refusals:
            key = refusal.kind, refusal.reason
            if not self._throttle.allows(key):
                self._unreported[key] += refusal.count
                continue
            others = self._unreported.pop(key, 0)
            more = f" (and {others:,} more since the last such line)" if others else ""
            log.warning("%s%s", refusal, more, extra={"fields": asdict(refusal)})
