"""Brokers that restart, drop, hang up, or want TLS and a login."""

import asyncio
import contextlib
import json
import socket
import subprocess
import threading
from pathlib import Path

import psutil
import pytest
import trustme

from streameval.model.errors import UserError
from streameval.mqtt import broker as connection
from streameval.settings import from_keywords
from tests.daemon.feeds import assert_scored, market, price
from tests.needs import ROOT, free_port, missing, program
from tests.servers import Daemon, Mosquitto

FEED = market(200)
HALF = len(FEED) // 2
SHIPPED = (ROOT / "deploy" / "mosquitto" / "mosquitto.conf").read_text()
LOGIN = ("desk", "hunter2")


@contextlib.contextmanager
def receiver_paused(daemon):
    [receiver] = psutil.Process(daemon.process.pid).children()
    receiver.suspend()
    try:
        yield
    finally:
        receiver.resume()


@pytest.mark.slow
def test_mosquittos_defaults_lose_nothing_in_a_burst(tmp_path):
    burst = market(5000)
    with Mosquitto(tmp_path) as broker, Daemon(tmp_path, "--broker", broker.url) as daemon:
        with receiver_paused(daemon):  # as if the burst came all in one instant
            broker.publish(burst)
        assert daemon.settled(20_000).value("records_total") == 20_000
        assert_scored(daemon, burst)


@pytest.mark.slow
def test_a_burst_at_qos_0_is_journaled_too(tmp_path, mosquitto):
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        with receiver_paused(daemon):
            mosquitto.publish(FEED[:HALF], qos=1)
            mosquitto.publish(FEED[HALF:], qos=0)
        assert daemon.settled(len(FEED)).value("messages_total") == len(FEED)
        daemon.kill()
        assert_scored(daemon.start(), FEED)


@pytest.mark.slow
def test_what_a_broker_drops_is_exported_and_logged(tmp_path):
    with (
        Mosquitto(tmp_path, "sys_interval 1") as broker,
        Daemon(tmp_path, "--broker", broker.url, "--protocol", "3.1.1") as daemon,
    ):
        daemon.until(lambda: daemon.scrape().value("broker_dropped_messages_total") == 0, "the count")
        with receiver_paused(daemon):
            broker.publish(market(500))
        daemon.until(lambda: daemon.scrape().value("broker_dropped_messages_total") >= 980, "the drops")
        daemon.logged("raise max_queued_messages")


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
@pytest.mark.slow
def test_the_shipped_configuration_keeps_a_backlog_over_a_restart_of_both(tmp_path, protocol):
    feed = market(1500)
    with (
        Mosquitto(tmp_path, SHIPPED) as broker,
        Daemon(tmp_path, "--broker", broker.url, "--protocol", protocol) as daemon,
    ):
        broker.publish(feed[:100])
        daemon.stop()
        broker.publish(feed[100:-100])
        broker.stop(), broker.start()
        daemon.start()
        broker.stop(), broker.start()
        broker.publish(feed[-100:])
        assert_scored(daemon, feed)
        assert f"MQTT {protocol}," in daemon.log()


@pytest.mark.slow
def test_a_broker_that_forgot_the_session_is_subscribed_to_again(tmp_path, mosquitto):
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        mosquitto.publish(FEED[:HALF])
        daemon.settled(HALF)
        mosquitto.kill(), mosquitto.start()
        daemon.until(lambda: daemon.scrape().value("broker_reconnects_total") == 1, "a new subscription")
        mosquitto.publish(FEED[HALF:])
        assert_scored(daemon, FEED)


class Cable:
    """A TCP relay that snaps, in the middle of a packet, each time it has carried so many bytes to the client."""

    def __init__(self, port, lasts):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self.listener.getsockname()[1]}"
        self.ends = []
        threading.Thread(target=self._accept, args=(port, iter(lasts)), daemon=True).start()

    def _accept(self, port, lasts):
        with contextlib.suppress(OSError):
            while True:
                self.ends = near, far = (
                    self.listener.accept()[0],
                    socket.create_connection(("127.0.0.1", port)),
                )
                for way in ((near, far, 2**60), (far, near, next(lasts, 2**60))):
                    threading.Thread(target=self._carry, args=way, daemon=True).start()

    def _carry(self, source, sink, left):
        with contextlib.suppress(OSError):
            while left and (data := source.recv(min(left, 4096))):
                sink.sendall(data)
                left -= len(data)
        self.cut([source, sink])

    def cut(self, ends=None):
        for end in ends or self.ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def close(self):
        self.cut([self.listener])


def test_a_cut_connection_loses_nothing(tmp_path, mosquitto):
    with (
        contextlib.closing(Cable(mosquitto.port, lasts=[10_001, 10_001])) as cable,
        Daemon(tmp_path, "--broker", cable.url) as daemon,
    ):
        mosquitto.publish(FEED)
        assert_scored(daemon, FEED)
        assert "lost the connection" in daemon.log()


def test_a_retained_price_and_three_reconnects_are_one_observation(tmp_path, mosquitto):
    mosquitto.publish([price("A", 0)], retain=True)
    with (
        contextlib.closing(Cable(mosquitto.port, lasts=[])) as cable,
        Daemon(tmp_path, "--broker", cable.url) as daemon,
    ):
        for reconnects in range(3):
            daemon.settled(messages=reconnects + 1)
            cable.cut()
        scrape = daemon.settled(messages=4)
        assert (scrape.value("records_total"), scrape.value("stored_rows")) == (1, 1)


@pytest.mark.slow
def test_a_stolen_client_id_is_named(tmp_path, mosquitto):
    flags = ("--broker", mosquitto.url, "--client-id", "twin")
    with Daemon(tmp_path / "one", *flags) as one, Daemon(tmp_path / "other", *flags, ready=False):
        one.logged("using the client id twin")


def test_a_refused_subscription_is_named(tmp_path):
    plugin = next(Path("/usr/lib").glob("**/mosquitto_dynamic_security.so"), None)
    plugin or missing("Mosquitto's dynamic security plugin is not installed")
    rules = tmp_path / "rules.json"
    role = {"rolename": "r", "acls": [{"acltype": "subscribePattern", "topic": "prices/#", "allow": True}]}
    group = {"groupname": "g", "roles": [{"rolename": "r"}]}
    access = {"subscribe": False, "publishClientReceive": True}
    rules.write_text(
        json.dumps(
            {
                "defaultACLAccess": access,
                "clients": [],
                "roles": [role],
                "groups": [group],
                "anonymousGroup": "g",
            }
        )
    )
    with (
        Mosquitto(tmp_path, f"plugin {plugin}\nplugin_opt_config_file {rules}") as broker,
        Daemon(tmp_path, "--broker", broker.url, ready=False) as daemon,
    ):
        daemon.logged("refused the subscription to forecasts/#;")
        assert daemon.status("/readyz") == 503


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A broker that wants a login, with listeners for TLS, TLS with a client certificate, and WebSockets."""
    folder = tmp_path_factory.mktemp("secured")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    client = authority.issue_cert("desk")
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    client.private_key_pem.write_to_path(folder / "client.key")
    (folder / "password").write_text(f"{LOGIN[1]}\n")
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", folder / "users", *LOGIN], check=True)
    tls = f"cafile {folder}/ca.pem\ncertfile {folder}/server.pem\nkeyfile {folder}/server.pem"
    listeners = {
        "tls": tls,
        "mutual": f"{tls}\nrequire_certificate true",
        "ws": "protocol websockets\nsocket_domain ipv4",
        "wss": f"protocol websockets\nsocket_domain ipv4\n{tls}",
    }
    ports = {name: free_port() for name in listeners}
    config = "".join(f"listener {ports[name]} 127.0.0.1\n{lines}\n" for name, lines in listeners.items())
    with Mosquitto(folder, f"password_file {folder}/users\n{config}", anonymous=False) as broker:
        broker.names = ports | {"plain": broker.port, "folder": folder}
        yield broker


@pytest.mark.parametrize(
    ("flags", "env"),
    [
        ("--broker mqtts://127.0.0.1:{tls} --ca-file {folder}/ca.pem --username desk", "hunter2"),
        (
            "--broker mqtts://127.0.0.1:{mutual} --ca-file {folder}/ca.pem --cert-file {folder}/client.pem"
            " --key-file {folder}/client.key --username desk --password-file {folder}/password",
            "",
        ),
        ("--broker ws://desk:hunter2@127.0.0.1:{ws}", ""),
        ("--broker wss://desk:hunter2@127.0.0.1:{wss}/mqtt --ca-file {folder}/ca.pem", ""),
    ],
)
@pytest.mark.slow
def test_a_secured_broker_is_read_and_no_secret_gets_out(tmp_path, secured, flags, env):
    flags = [*flags.format(**secured.names).split(), "--log-level", "debug"]
    with Daemon(tmp_path, *flags, env={"STREAMEVAL_PASSWORD": env}) as daemon:
        secured.publish(FEED, login=LOGIN)
        assert_scored(daemon, FEED)
        served = [daemon.get(path) for path in ("/", "/metrics", "/api/scores", "/readyz")]
        [receiver] = psutil.Process(daemon.process.pid).children()
        served.append(" ".join(receiver.cmdline()).encode())
        assert daemon.stop() == 0
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not [content for content in served + written if b"hunter2" in content]


def test_a_wrong_password_is_named_and_a_mended_file_is_taken_up(tmp_path, secured):
    password = tmp_path / "password"
    password.write_text("hunter3")
    flags = ("--broker", secured.url, "--username", "desk", "--password-file", password)
    with Daemon(tmp_path, *flags, ready=False) as daemon:
        daemon.logged("refused the login")
        daemon.scrape()
        assert "refused the login" in daemon.get("/readyz").decode()
        password.write_text("hunter2")
        daemon.wait_until_ready()
        assert "hunter" not in daemon.log()


def connect(secured, **given):
    async def attempt():
        async with connection.connect(settings) as client:
            return client.address.port

    settings = from_keywords("run", **{name: text.format(**secured.names) for name, text in given.items()})
    connection.check(settings)
    return asyncio.run(attempt())


@pytest.mark.parametrize(
    ("url", "given", "cause"),
    [
        ("mqtts://127.0.0.1:{tls}", {}, "certificate .* is not trusted"),
        ("mqtts://127.0.0.1:{tls}", {"ca_file": "{folder}/other-ca.pem"}, "certificate .* is not trusted"),
        ("wss://127.0.0.1:{wss}", {"ca_file": "{folder}/other-ca.pem"}, "certificate .* is not trusted"),
        ("mqtts://localhost:{tls}", {"ca_file": "{folder}/ca.pem"}, "Hostname mismatch"),
        ("mqtts://127.0.0.1:{mutual}", {"ca_file": "{folder}/ca.pem"}, "may need --cert-file"),
        ("mqtt://127.0.0.1:{tls}", {}, "needs TLS"),
        ("mqtt://desk:wrong@127.0.0.1:{plain}", {"protocol": "3.1.1"}, "refused the login"),
        ("mqtt://127.0.0.1:{plain}", {"ca_file": "{folder}/ca.pem"}, "not encrypted"),
        ("mqtt://127.0.0.1:{plain}", {"password": "x"}, "needs --username"),
        (
            "mqtt://desk@127.0.0.1:{plain}",
            {"password_file": "{folder}/none"},
            "--password-file .* No such file",
        ),
        ("mqtts://127.0.0.1:{tls}", {"ca_file": "{folder}/users"}, "--ca-file .* not a PEM certificate"),
        ("mqtts://127.0.0.1:{tls}", {"cert_file": "{folder}/client.pem"}, "--cert-file .* unencrypted key"),
    ],
)
def test_each_way_to_fail_has_its_own_message(secured, monkeypatch, url, given, cause):
    if cause in ("may need --cert-file", "needs TLS"):  # these end in a time-out
        monkeypatch.setattr(connection, "_LOGIN_SECONDS", 0.2)
    with pytest.raises(UserError, match=cause):
        connect(secured, broker=url, **given)


def test_the_next_node_is_tried_when_one_is_down(secured):
    nodes = f"mqtt://127.0.0.1:{free_port()},mqtt://127.0.0.1:{{plain}}"
    assert connect(secured, broker=nodes, username="desk", password="hunter2") == secured.port


@pytest.mark.slow
async def test_a_broker_without_mqtt_5_is_spoken_to_in_3_1_1():
    from amqtt.broker import Broker

    address = f"127.0.0.1:{free_port()}"
    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    broker = Broker({"listeners": {"default": {"type": "tcp", "bind": address}}, "plugins": plugins})
    await broker.start()
    try:
        async with connection.connect(
            from_keywords("run", broker=f"mqtt://{address}"), session="s"
        ) as client:
            assert client.protocol == "3.1.1"
    finally:
        await broker.shutdown()
