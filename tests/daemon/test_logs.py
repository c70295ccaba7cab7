import json
import logging

from streameval.daemon import logs
from streameval.model.refusals import Refusal


def test_users_text_cannot_forge_a_line_or_steer_the_terminal():
    record = logging.makeLogRecord({"msg": "on prices/Zürich\n\x1b[2J\u2028", "levelname": "WARNING"})
    assert logs.TextFormatter().format(record).endswith(r"warning on prices/Zürich\n\x1b[2J\u2028")
    line = logs.JsonFormatter().format(record)
    assert line.isprintable()
    assert json.loads(line)["message"] == record.msg


def test_a_flood_of_one_refusal_is_logged_once_and_counted_in_the_next_line(caplog, monkeypatch):
    flood, other = (
        Refusal("price", "bad_value", "prices/A", "'n/a'"),
        Refusal("price", "bad_time", "prices/B", ""),
    )
    reporter = logs.RefusalReporter()
    monkeypatch.setattr(logs.time, "monotonic", lambda: 0)
    reporter.report([flood] * 1000 + [other])
    assert caplog.messages == [str(flood), str(other)]
    monkeypatch.setattr(logs.time, "monotonic", lambda: 11)
    reporter.report([flood])
    assert "and 999 more" in caplog.messages[2]
