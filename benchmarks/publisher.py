"""A publisher that costs next to nothing, so that the benchmarks measure the subscriber.

A client library would take a whole core at these rates. This one sends MQTT 3.1.1 packets made beforehand.
"""

import contextlib
import socket
import struct
import threading


def _packet(first_byte, body):
    length, header = len(body), bytearray([first_byte])
    while length > 127:
        length, digit = divmod(length, 128)
        header.append(digit | 128)
    return bytes(header) + bytes([length]) + body


def _text(text):
    return struct.pack("!H", len(text.encode())) + text.encode()


def encode(messages, qos=0):
    return b"".join(
        _packet(0x30 | qos << 1, _text(topic) + struct.pack("!H", number % 65535 + 1) * qos + payload)
        for number, (topic, payload) in enumerate(messages)
    )


@contextlib.contextmanager
def publisher(port):
    """Yields a function that sends encoded packets."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(_packet(0x10, _text("MQTT") + b"\x04\x02\x00\x00" + _text("")))
        assert connection.recv(4) == b"\x20\x02\x00\x00", "the broker refused the publisher"

        def discard_acknowledgements():
            with contextlib.suppress(OSError):
                while connection.recv(1 << 20):
                    threading.Event().wait(0.005)

        threading.Thread(target=discard_acknowledgements, daemon=True).start()
        yield connection.sendall
        connection.shutdown(socket.SHUT_RDWR)
