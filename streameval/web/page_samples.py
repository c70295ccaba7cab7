"""Messages to try, which the page offers until there is a pair. They follow the user's topics and fields."""

import json
import shlex
from datetime import UTC, datetime
from typing import Any

from streameval.model.conditions import Condition
from streameval.model.paths import ARRIVAL, Step, steps
from streameval.model.topics import Template
from streameval.settings import Settings

_NAMES = {"symbol": "TEST", "model": "trial"}


def sample_commands(settings: Settings, broker: str, now: int) -> list[str]:
    """A price, a forecast, and the price that scores it. `now` is in seconds."""
    # Rounded, so that the text stands still while the reader selects it.
    target = now - now % 600
    issued, due = (f"{datetime.fromtimestamp(time, UTC):%FT%TZ}" for time in (target - 60, target))
    price = settings.price_topic, settings.price_fields, settings.where_of("price")
    forecast = settings.forecast_topic, settings.forecast_fields, settings.where_of("forecast")
    aim = {"horizon": "1m"} if ARRIVAL in settings.forecast_fields.values() else {"target": due}
    node = broker.partition(",")[0]
    return [
        _command(node, *price, {"time": issued, "price": 100.0}),
        _command(node, *forecast, {"issued": issued, **aim, "value": 100.4}),
        _command(node, *price, {"time": due, "price": 100.5}),
    ]


def _command(
    broker: str, topic: str, fields: dict[str, str], where: list[Condition], record: dict[str, Any]
) -> str:
    record |= {name: text for name, text in _NAMES.items() if name in fields}
    if fields.keys() & {"bid", "ask"}:
        record |= dict.fromkeys(("bid", "ask"), record.pop("price"))
    values = {fields.get(name, name): value for name, value in record.items()}
    for condition in where:
        if condition.operator == "=" and not condition.of_length:
            values[condition.path] = condition.choices[0]
        elif condition.compares:
            values.setdefault(
                condition.path, float(condition.value) + (1 if ">" in condition.operator else -1)
            )
    payload = None
    for path, value in values.items():
        if path != ARRIVAL:
            payload = _placed(payload, steps(path), value)
    url = f"{broker}/{Template(topic).fill(**_NAMES)}"
    return shlex.join(["mosquitto_pub", "-L", url, "-m", json.dumps(payload)])


def _placed(holder: Any, path: tuple[Step, ...], value: object) -> object:
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(step, str):
        keys = holder if isinstance(holder, dict) else {}
        return keys | {step: _placed(keys.get(step), rest, value)}
    at, elements = step or 0, holder if isinstance(holder, list) else []
    elements += [None] * (at + 1 - len(elements))
    elements[at] = _placed(elements[at], rest, value)
    return elements
