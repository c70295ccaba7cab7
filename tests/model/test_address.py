import pytest

from streameval.model.addresses import broker_addresses, listen_address
from streameval.model.errors import UserError
from streameval.settings import from_keywords


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("mqtt://host", ["mqtt://host:1883"]),
        ("MQTTS://me:se,cret@Host", ["mqtts://host:8883"]),
        ("wss://[::1]/feed?token=secret", ["wss://[::1]:443"]),
        ("mqtt://a:1, mqtt://me:secret@b:2", ["mqtt://a:1", "mqtt://b:2"]),
    ],
)
def test_a_broker_is_shown_without_its_secrets(text, shown):
    addresses = broker_addresses(text)
    assert list(map(str, addresses)) == shown
    assert "cret" not in repr(addresses) + repr(from_keywords("run", broker=text, password="secret"))


def test_a_url_gives_its_login_and_path():
    [address] = broker_addresses("ws://m%40e:p%2Fw@host:9001/feed?token=t")
    assert (address.username, address.password, address.path) == ("m@e", "p/w", "/feed?token=t")


@pytest.mark.parametrize(
    "text",
    [
        "http://me:hunter2@host",
        "me:hunter2@host",
        "mqtt://me:hunter2",
        "mqtt://me:hunter2@",
        "mqtt://me:hunter2@host:99999",
        "mqtt://me:hunter2/x@host",
        "mqtt://me:123#hunter2@host",
        "mqtt://me:[hunter2]@[host",
        "mqtt://me:hunter2@a..b",
        "",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(text):
    with pytest.raises(UserError, match="broker: not a URL") as refusal:
        from_keywords("run", broker=text)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("localhost:0", ("localhost", 0)),
        ("[::1]:80", ("::1", 80)),
        (":80", ("0.0.0.0", 80)),
        ("80", ("127.0.0.1", 80)),
    ],
)
def test_listen_addresses(text, address):
    assert listen_address(text) == address


@pytest.mark.parametrize("text", ["localhost", "host:65536", "http://host:80", ""])
def test_a_bad_listen_address_is_refused(text):
    with pytest.raises(UserError, match="listen"):
        from_keywords("run", listen=text)
