"""Settings for the broker and the daemon."""

import re
from dataclasses import dataclass
from pathlib import Path

from streameval.model.addresses import broker_addresses, listen_address
from streameval.model.shards import Shard, read_shard
from streameval.settings.definition import (
    DEMO,
    IMPORT,
    REPLAY,
    RETIRE,
    RETRACT,
    RUN,
    duration,
    items,
    one_of,
    positive_duration,
    setting,
    size,
    whole_number,
)


def _broker(text: str) -> str:
    broker_addresses(text)
    return text


def _listen(text: str) -> str:
    listen_address(text)
    return text


def _path(text: str) -> Path:
    if not text:
        raise ValueError("the path is empty")
    return Path(text).expanduser()


def _client_id(text: str) -> str:
    if not re.fullmatch(r"[!-~]{1,200}", text):
        raise ValueError(f"{text!r} is not 1 to 200 ASCII characters without a space")
    return text


def _figures(text: str) -> tuple[str, ...] | None:
    if text.lower() == "all":
        return None
    from streameval.model.figures import FIGURES  # late: it loads Polars

    for key in items(text):
        if key not in FIGURES:
            raise ValueError(f"{key!r} is not one of {', '.join(FIGURES)}")
    return items(text)


@dataclass(frozen=True, kw_only=True)
class BrokerSettings:
    commands = (RUN, REPLAY)

    broker: str = setting(
        _broker,
        "mqtt://localhost:1883",
        "URL",
        "The MQTT broker: mqtt://, mqtts:// (TLS), ws:// or wss://. For a cluster, list its nodes.",
        secret=True,
    )
    protocol: str = setting(
        one_of("auto", "5", "3.1.1"),
        "auto",
        "VERSION",
        "The MQTT version: 5, 3.1.1, or auto for 5 where the broker has it.",
    )
    username: str | None = setting(str, None, "NAME", "The user to log in to the broker as.")
    password: str | None = setting(
        str,
        None,
        "TEXT",
        "That user's password. Others on the machine can see a flag, so prefer STREAMEVAL_PASSWORD.",
        secret=True,
    )
    password_file: Path | None = setting(
        _path, None, "FILE", "A file that holds the password. It is read again at each connection."
    )
    ca_file: Path | None = setting(
        _path, None, "FILE", "The certificates (PEM) to check the broker's against, in place of the system's."
    )
    cert_file: Path | None = setting(
        _path, None, "FILE", "A client certificate (PEM), for a broker that asks for one."
    )
    key_file: Path | None = setting(
        _path, None, "FILE", "The key of the client certificate, if it is not in the same file."
    )
    client_id: str | None = setting(
        _client_id,
        None,
        "ID",
        "The name of the daemon's session on the broker. By default one is made up and kept in --state.",
        commands=(RUN,),
    )
    shard: int | None = setting(
        read_shard,
        None,
        "N",
        "Take only this shard's topics from a NATS cluster: a number, or a pod name that ends in one.",
        commands=(RUN,),
    )
    shards: int | None = setting(
        whole_number(), None, "N", "How many shards the cluster's mapping has.", commands=(RUN,)
    )

    def own_shard(self) -> Shard | None:
        return Shard.of(self.shard, self.shards)


@dataclass(frozen=True, kw_only=True)
class HistorySettings:
    commands = (RUN, DEMO)

    keep: int = setting(
        duration,
        "90d",
        "DURATION",
        "How long after its arrival the history keeps a record. 0 keeps no history.",
    )
    max_history: int = setting(
        size, "10GiB", "SIZE", "The most disk for the history. Past it, the oldest goes."
    )
    min_free_disk: int = setting(
        size,
        "256MiB",
        "SIZE",
        "Take no messages while the disk of --state has less than this free. The history shrinks at twice this.",
    )
    max_memory: int | None = setting(
        size,
        None,
        "SIZE",
        "The most resident memory; by default 80% of the container's limit, or of the machine's. Symbols that do"
        " not fit go to the history only.",
    )


@dataclass(frozen=True, kw_only=True)
class DaemonSettings:
    commands = (RUN, DEMO)

    listen: str = setting(
        _listen,
        "127.0.0.1:10477",
        "HOST:PORT",
        "The address of the page, /metrics and /api, which ask for no login. Port 0 takes a free one.",
    )
    allowed_hosts: tuple[str, ...] = setting(
        lambda text: items(text.lower()),
        "",
        "LIST",
        "The domain names that requests may use, such as a proxy's. On loopback, or if any is given, others"
        " are refused.",
    )
    broker_port: int = setting(
        whole_number(0, 65535),
        "1883",
        "PORT",
        "The port of the demo's own broker, on loopback. If it is taken, or 0, a free one is used.",
        commands=(DEMO,),
    )
    state: Path = setting(
        _path,
        "./streameval-data",
        "FOLDER",
        "The folder that holds the history, and carries the windows over a restart.",
        commands=(RUN, IMPORT, RETRACT, RETIRE),
    )
    figures: tuple[str, ...] | None = setting(_figures, "all", "LIST", "The figures that /metrics carries.")
    snapshot_every: int = setting(
        positive_duration,
        "5m",
        "DURATION",
        "How often to write the history and save the windows. Nothing is lost in between: the journal has it.",
    )
    log_format: str = setting(one_of("text", "json"), "text", "FORMAT", "Logs as text, or as json lines.")
    log_level: str = setting(
        one_of("debug", "info", "warning", "error"),
        "info",
        "LEVEL",
        "The least that is logged: debug, info, warning or error.",
    )
