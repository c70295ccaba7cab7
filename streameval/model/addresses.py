"""Where the broker is, and where the daemon listens. No error quotes a URL, which may hold a password."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str = field(repr=False)  # for WebSockets; it may carry a token
    username: str | None = field(repr=False)
    password: str | None = field(repr=False)

    @property
    def tls(self) -> bool:
        return self.scheme in ("mqtts", "wss")

    @property
    def websockets(self) -> bool:
        return self.scheme in ("ws", "wss")

    def __str__(self) -> str:
        return url(self.scheme, self.host, self.port)


def url(scheme: str, host: str, port: int) -> str:
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def broker_addresses(text: str) -> list[Address]:
    """One URL, or those of several nodes of one cluster with commas between them."""
    return [_address(item.strip()) for item in re.split(r",(?=\s*\w+://)", text)]


def _address(text: str) -> Address:
    malformed = ValueError(
        "not a URL such as mqtt://host:1883, mqtts://host, ws://host:9001 or wss://host/mqtt"
        " (percent-encode any / ? or # in a password, or use --password-file)"
    )
    try:
        parts = urlsplit(text)
        port = _PORTS[parts.scheme] if parts.port is None else parts.port
        host = (parts.hostname or "").encode("idna").decode()
    except (ValueError, KeyError):
        raise malformed from None
    # An @ past the host means that a password was cut in two, and its first half taken for the port.
    if not re.fullmatch(r"[\w.:%-]+", host) or not port or "@" in parts.path + parts.query + parts.fragment:
        raise malformed
    return Address(
        parts.scheme,
        host,
        port,
        path=(parts.path or "/mqtt") + (f"?{parts.query}" if parts.query else ""),
        username=parts.username and unquote(parts.username),
        password=parts.password and unquote(parts.password),
    )


def listen_address(text: str) -> tuple[str, int]:
    """`127.0.0.1:10477`, `[::1]:10477`, `:10477` for every interface, or a port alone for loopback."""
    match = re.fullmatch(r"(?:(\[[\w:.%]+\]|[\w.-]*):)?([0-9]{1,5})", text)
    if not match or int(match[2]) > 65535:
        raise ValueError(f"{text!r} is not an address such as 127.0.0.1:10477")
    return "127.0.0.1" if match[1] is None else match[1].strip("[]") or "0.0.0.0", int(match[2])
