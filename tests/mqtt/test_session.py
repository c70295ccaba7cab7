"""Brokers that do what Mosquitto will not, played from a script."""

import contextlib
import json
import socketserver
import threading

from tests.daemon.feeds import price
from tests.servers import Daemon

SUBSCRIBE = 0x82


def packet(kind, body):
    return bytes([kind, len(body)]) + body


def publish(topic):
    return packet(0x30, len(topic).to_bytes(2) + topic + b"\0" + json.dumps(price("A", 0)[1]).encode())


@contextlib.contextmanager
def scripted(*connections, granted=1):
    """An MQTT 5 broker's URL. Each connection is granted its first subscription, and then sent its bytes."""
    scripts = iter(connections)

    class Connection(socketserver.StreamRequestHandler):
        def handle(self):
            self.next_packet()
            self.wfile.write(packet(0x20, bytes(3)))
            kind, body = self.next_packet()
            assert kind == SUBSCRIBE
            self.wfile.write(packet(0x90, body[:2] + bytes([0, granted, granted])) + next(scripts, b""))
            with contextlib.suppress(ConnectionError):
                self.rfile.read()

        def next_packet(self):
            kind, length = self.rfile.read(2)
            return kind, self.rfile.read(length)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Connection) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"mqtt://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def test_a_topic_that_the_mqtt_library_chokes_on_does_not_stop_the_feed(tmp_path):
    script = publish(b"prices/A+B"), publish(b"prices/A")
    with scripted(*script) as url, Daemon(tmp_path, "--broker", url, ready=False) as daemon:
        assert daemon.settled(1).value("records_total") == 1
        assert "Invalid topic: prices/A+B" in daemon.log()


def test_a_takeover_that_the_broker_announces_is_named_at_once(tmp_path):
    taken_over = packet(0xE0, bytes([142, 0]))
    with scripted(taken_over) as url, Daemon(tmp_path, "--broker", url, ready=False) as daemon:
        daemon.logged("another client is using the client id")


def test_a_broker_that_will_keep_no_backlog_is_warned_of(tmp_path):
    with scripted(granted=0) as url, Daemon(tmp_path, "--broker", url) as daemon:
        daemon.logged("grants only QoS 0 on prices/#")
