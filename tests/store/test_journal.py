import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streameval.model.mqtt_message import Message
from streameval.store import journal
from streameval.store.journal import Position, Reader, Writer

MESSAGES = [Message(f"prices/{n}", b"\xffJ%d" % n * (n % 7), n, n % 2 == 0) for n in range(40)]


def write(folder, messages, segment=1):
    writer = Writer(folder, segment, {"run": segment})
    for message in messages:
        writer.append(message)
    writer.sync()
    return journal.segment_path(folder, segment)


def drain(reader, limit=2**20):
    messages = []
    while True:
        chunk = reader.read(limit)
        messages += chunk.messages
        if chunk.drained:
            return messages


def read(folder, limit=2**20):
    damage = []
    return drain(Reader(folder, Position(), lambda path, _: damage.append(path)), limit), damage


@pytest.mark.parametrize("limit", [1, 11, 100, 2**20])
def test_messages_come_back_in_order_over_segments_at_any_chunk_size(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 200)
    write(tmp_path, MESSAGES)
    assert len(journal.segments(tmp_path)) > 5
    assert read(tmp_path, limit) == (MESSAGES, [])


def test_a_chunk_is_bounded_and_a_new_reader_goes_on_from_its_position(tmp_path):
    write(tmp_path, MESSAGES)
    reader = Reader(tmp_path, Position(1, 0), None)
    assert reader.read(100).settings == {"run": 1}
    chunk = reader.read(100)
    assert chunk.size <= 100
    assert not chunk.drained
    assert chunk.messages + drain(Reader(tmp_path, reader.position, None)) == MESSAGES


def test_a_reader_waits_for_a_frame_that_is_still_being_written(tmp_path):
    path = write(tmp_path, MESSAGES)
    whole = path.read_bytes()
    reader, messages = Reader(tmp_path, Position(), None), []
    for end in range(len(whole) + 1):
        path.write_bytes(whole[:end])
        messages += drain(reader)
    assert messages == MESSAGES


@pytest.mark.parametrize("cut", [1, 5, 24, 30])
def test_a_torn_tail_costs_only_its_own_message_and_is_not_damage(tmp_path, cut):
    path = write(tmp_path, MESSAGES[:20])
    path.write_bytes(path.read_bytes()[:-cut])
    write(tmp_path, MESSAGES[20:], segment=2)
    assert read(tmp_path) == (MESSAGES[:19] + MESSAGES[20:], [])


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.data())
def test_one_wrong_byte_is_reported_and_costs_at_most_one_message(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("journal")
    path = write(folder, MESSAGES[:20])
    write(folder, MESSAGES[20:], segment=2)
    content = bytearray(path.read_bytes())
    # A wrong length in the very last frame cannot be told from a torn tail.
    content[data.draw(st.integers(0, len(content) - 45))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    messages, damage = read(folder)
    assert damage == [path]
    assert len(messages) >= len(MESSAGES) - 1
    assert messages == [message for message in MESSAGES if message in messages]


def test_a_tail_of_zeros_as_a_power_cut_leaves_is_reported(tmp_path):
    path = write(tmp_path, MESSAGES[:20])
    path.write_bytes(path.read_bytes() + bytes(4096))
    write(tmp_path, MESSAGES[20:], segment=2)
    assert read(tmp_path) == (MESSAGES, [path])


def test_a_missing_segment_is_reported(tmp_path, caplog):
    write(tmp_path, MESSAGES[:20])
    write(tmp_path, MESSAGES[20:], segment=3)
    assert read(tmp_path) == (MESSAGES, [])
    assert "is missing" in caplog.text


def test_settings_alone_are_not_messages(tmp_path):
    end = Position(1, write(tmp_path, MESSAGES).stat().st_size)
    write(tmp_path, [], segment=2)
    assert any(chunk.messages for chunk in journal.chunks(tmp_path, Position()))
    assert not any(chunk.messages for chunk in journal.chunks(tmp_path, end))
