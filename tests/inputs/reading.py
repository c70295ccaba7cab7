"""Reading files and messages into plain tuples, and examples out of the docs."""

import json
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import streameval
from streameval.inputs.files.reader import read_inputs
from streameval.inputs.messages import Decoder
from streameval.model.mqtt_message import Message
from streameval.settings import from_keywords
from tests.needs import ROOT

SECOND, MINUTE, HOUR = 10**6, 60 * 10**6, 3600 * 10**6
ARRIVAL = 1_800_000_000 * SECOND


def at(text):
    """Microseconds, by the standard library. A time with no zone is UTC."""
    time = datetime.fromisoformat(text)
    since = time.replace(tzinfo=time.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
    return since // timedelta(microseconds=1)


def prices(batch):
    return batch.prices.select("symbol", "time", "price").rows()


def forecasts(batch):
    return batch.forecasts.select("symbol", "model", "issued", "target", "value").rows()


def refused(batch):
    counts = {}
    for refusal in batch.refusals:
        counts[refusal.reason] = counts.get(refusal.reason, 0) + refusal.count
    return counts


def read(file=None, prices=None, forecasts=None, **settings):
    return read_inputs(from_keywords("score", **settings), file, prices, forecasts)


def message(topic, payload, retained=False):
    """Bytes and text go as they are, and anything else as JSON."""
    if not isinstance(payload, bytes):
        payload = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
    return Message(topic, payload, ARRIVAL, retained)


def decode(*messages, **settings):
    return Decoder(from_keywords("run", **settings)).decode([message(*each) for each in messages])


def run(arguments, folder):
    done = subprocess.run(
        [sys.executable, "-m", "streameval", *arguments], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def section(page, heading):
    text = (ROOT / "docs" / page).read_text()
    return re.search(rf"^#+ {heading}\n(.*?)(?=^## |\Z)", text, re.M | re.S)[1]


def blocks(page, heading):
    return re.findall(r"```\w+\n(.*?)```", section(page, heading), re.S)


def saved(content, name="in.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def case(name):
    """The prices and the forecasts of a folder of `cases`, or its one file."""
    return sorted((Path(__file__).parent / "cases" / name).iterdir(), reverse=True)


def figures(*inputs, **settings):
    """The pairs and the MAE of each model."""
    scores = streameval.score(*inputs, windows="all", **settings).filter(horizon="latest")
    return [
        (pairs, round(mae, 6)) for pairs, mae in scores.sort("symbol", "model").select("pairs", "mae").rows()
    ]


def cures(text):
    """The flags that a message advises, as keywords, read as a shell would read them."""
    found = re.findall(r"--([a-z-]+)[ =]('[^']*'|[^\s;]*[^\s,.;])", str(text))
    return [{flag.replace("-", "_"): shlex.split(value)[0]} for flag, value in found]


def stop(*inputs, **settings):
    with pytest.raises(ValueError, match="--") as caught:
        figures(*inputs, **settings)
    return str(caught.value)
