"""An MQTT broker inside this process, on loopback only, since it asks for no login."""

import contextlib
import logging
import socket
from collections.abc import AsyncIterator
from importlib.util import find_spec

from streameval.model.errors import UserError

HOST = "127.0.0.1"


@contextlib.asynccontextmanager
async def embedded_broker(port: int) -> AsyncIterator[int]:
    """Gives the port that it listens on: `port`, or a free one where that is taken or 0."""
    if not find_spec("amqtt"):
        raise UserError(
            "the demo needs its extra: run pip install '.[demo]' in a checkout of streameval,"
            " or pip install 'streameval[demo] @ URL' with the URL of its wheel or git repository"
        )
    from amqtt.broker import Broker

    # It reports every client's coming and going as a warning or an error.
    for library in ("amqtt", "transitions"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    port = _usable(port)
    broker = Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    await broker.start()
    try:
        yield port
    finally:
        await broker.shutdown()


def _usable(port: int) -> int:
    try:
        probe = socket.create_server((HOST, port))
    except OSError:
        probe = socket.create_server((HOST, 0))
    with probe:
        return int(probe.getsockname()[1])
