"""A connection to the broker, with TLS, a login, WebSockets and the choice of protocol."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator
from typing import Any

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streameval.model.addresses import Address, broker_addresses
from streameval.model.errors import UserError
from streameval.settings import Settings

SESSION_EXPIRY_SECONDS = 14 * 24 * 3600
_KEEPALIVE_SECONDS = 30
_LOGIN_SECONDS = 5
_REPLY_SECONDS = 30

_UNSUPPORTED_PROTOCOL, _BAD_CLIENT_ID, _BAD_LOGIN, _NOT_AUTHORISED = 132, 133, 134, 135


class BrokerError(UserError):
    """No connection could be made. The text gives the cause, and holds no secret."""


class _WrongProtocolError(BrokerError):
    """The broker may not speak the version of MQTT that was tried."""


class Client(aiomqtt.Client):
    address: Address
    protocol: str


class _LibraryLog(logging.Logger):
    """Keeps the library's last complaint: the only trace of a TLS alert that follows the handshake."""

    complaint = ""

    def handle(self, record: logging.LogRecord) -> None:
        self.complaint = record.getMessage()


def describe(settings: Settings) -> str:
    """The broker's address, with no secret in it."""
    return ", ".join(map(str, broker_addresses(settings.broker)))


def check(settings: Settings) -> None:
    """Raise UserError for a login or TLS file that could never work."""
    for address in broker_addresses(settings.broker):
        _login(settings, address)
        _tls(settings, address)


@contextlib.asynccontextmanager
async def connect(settings: Settings, *, session: str | None = None, **options: Any) -> AsyncIterator[Client]:
    """A client connected to the first of the broker's nodes that takes it, or BrokerError.

    `session` is a client id under which the broker keeps messages while we are away. `options` go to
    `aiomqtt.Client`.
    """
    client = await _first_to_answer(settings, session, options)
    try:
        yield client
    finally:
        client.timeout = _LOGIN_SECONDS
        with contextlib.suppress(aiomqtt.MqttError):
            await client.__aexit__(None, None, None)


async def _first_to_answer(settings: Settings, session: str | None, options: dict[str, Any]) -> Client:
    failures = {}
    for address in broker_addresses(settings.broker):
        for protocol in ("5", "3.1.1") if settings.protocol == "auto" else (settings.protocol,):
            try:
                return await _open(settings, address, protocol, session, options)
            except BrokerError as error:
                failures[address] = str(error)
                if not isinstance(error, _WrongProtocolError):
                    break
    raise BrokerError("; ".join(failures.values()))


async def _open(
    settings: Settings, address: Address, protocol: str, session: str | None, options: dict[str, Any]
) -> Client:
    log = _LibraryLog("mqtt", logging.ERROR)
    username, password = _login(settings, address)
    client = Client(
        address.host,
        address.port,
        username=username,
        password=password,
        identifier=session,
        protocol=aiomqtt.ProtocolVersion.V5 if protocol == "5" else aiomqtt.ProtocolVersion.V311,
        transport="websockets" if address.websockets else "tcp",
        websocket_path=address.path if address.websockets else None,
        tls_context=await asyncio.to_thread(_tls, settings, address),
        keepalive=_KEEPALIVE_SECONDS,
        timeout=_LOGIN_SECONDS,
        logger=log,
        **(_persistence(settings, protocol) if session else {}),
        **options,
    )
    try:
        await client.__aenter__()
    except aiomqtt.MqttError as error:
        raise _explain(error, log.complaint, settings, address, protocol) from None
    client.address, client.protocol, client.timeout = address, protocol, _REPLY_SECONDS
    return client


def _persistence(settings: Settings, protocol: str) -> dict[str, Any]:
    if protocol != "5":
        return {"clean_session": False}
    properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
    properties.SessionExpiryInterval = SESSION_EXPIRY_SECONDS
    # Mosquitto drops what does not fit in flight or in its queue of 1,000, so a burst has to fit in flight.
    properties.ReceiveMaximum = 65535
    # An oversized message is received so that it can be refused aloud. One large enough to exhaust our memory
    # would come again after each crash, so the broker must not send it.
    properties.MaximumPacketSize = min(max(16 * settings.max_message_size, 2**26) + 2**17, 2**28 - 1)
    return {"clean_start": False, "properties": properties}


def _login(settings: Settings, address: Address) -> tuple[str | None, str | None]:
    username, password = settings.username or address.username, settings.password or address.password
    if settings.password_file:
        if settings.password:
            raise UserError("--password and --password-file are both set; keep one")
        try:
            password = settings.password_file.read_text(encoding="utf-8-sig").rstrip("\r\n")
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", "it is not UTF-8 text")
            raise UserError(f"--password-file {settings.password_file}: {cause}") from None
    if password and not username:
        raise UserError("a password for the broker needs --username too")
    return username, password


def _tls(settings: Settings, address: Address) -> ssl.SSLContext | None:
    if settings.key_file and not settings.cert_file:
        raise UserError("--key-file needs --cert-file too")
    if not address.tls:
        if settings.ca_file or settings.cert_file:
            flag = "--ca-file" if settings.ca_file else "--cert-file"
            raise UserError(f"{flag} is set, but {address} is not encrypted; use mqtts:// or wss://")
        return None
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise UserError(f"--ca-file {settings.ca_file}: {_cause(error, 'a PEM certificate')}") from None
    if settings.cert_file:
        try:
            # With no password at all, OpenSSL would stop and ask for one at the terminal.
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
        except OSError as error:
            key = f" with --key-file {settings.key_file}" if settings.key_file else ""
            cause = _cause(error, "a PEM certificate with its own unencrypted key")
            raise UserError(f"--cert-file {settings.cert_file}{key}: {cause}") from None
    return context


def _cause(error: OSError, expected: str) -> str | None:
    return f"not {expected}" if isinstance(error, ssl.SSLError) else error.strerror


def _explain(
    error: aiomqtt.MqttError, complaint: str, settings: Settings, address: Address, protocol: str
) -> BrokerError:
    if isinstance(error, aiomqtt.MqttCodeError):
        if error.rc == _UNSUPPORTED_PROTOCOL:
            return _WrongProtocolError(f"{address} does not speak MQTT {protocol}; set --protocol auto")
        if error.rc in (_BAD_LOGIN, _NOT_AUTHORISED):
            return BrokerError(f"{address} refused the login ({error.rc}); check --username and the password")
        if error.rc == _BAD_CLIENT_ID:
            return BrokerError(f"{address} refused the client id; set --client-id to one that it allows")
        return BrokerError(f"{address} refused the connection ({error.rc})")
    # aiomqtt hides the error that it wraps, but leaves it as the context.
    wrapped = error.__context__
    if isinstance(wrapped, ssl.SSLCertVerificationError):
        return BrokerError(
            f"the certificate of {address} is not trusted ({wrapped.verify_message.rstrip('.')});"
            " check the host's name, or give the broker's authority as --ca-file"
        )
    if str(error) != "Operation timed out":
        hint = "; check that this port takes TLS" if isinstance(wrapped, ssl.SSLError) else ""
        return BrokerError(f"cannot reach {address} ({getattr(wrapped, 'strerror', None) or error}){hint}")
    # A broker that hangs up on a login shows only as this time-out.
    if not address.tls:
        hint = "check whether this port needs TLS or WebSockets"
    else:
        hint = "it may not accept --cert-file" if settings.cert_file else "it may need --cert-file"
    detail = f" ({complaint})" if complaint else ""
    return _WrongProtocolError(f"{address} did not answer a login with MQTT {protocol}{detail}; {hint}")
