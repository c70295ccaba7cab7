"""A daemon's scorer on a real state folder, driven step by step with no broker and no threads of its own."""

import contextlib
import json
import time
from collections import Counter

from streameval.daemon.scorer import Scorer
from streameval.judge import rows
from streameval.model.mqtt_message import Message
from streameval.settings import from_keywords
from streameval.store import journal, recorded, snapshots
from streameval.store.folder import StateFolder
from streameval.store.inbox import Ticket


def message(record, arrival=None, retained=False):
    """From a price or forecast as `tests.reference` takes it."""
    if len(record) == 3:
        topic, body = f"prices/{record[0]}", {"time": record[1], "price": record[2]}
    else:
        topic, body = (
            "forecasts/{}/{}".format(*record),
            dict(zip(("issued", "target", "value"), record[2:], strict=True)),
        )
    return Message(topic, json.dumps(body).encode(), arrival or time.time_ns() // 1000, retained)


class Stepper(contextlib.ExitStack):
    def __init__(self, path, **settings):
        super().__init__()
        self.folder = self.enter_context(StateFolder.hold(path))
        self.given, self.scorer = {}, None
        self.callback(lambda: self.scorer.close())
        self.restart(**settings)

    def restart(self, **changed):
        """As after kill -9: whatever was not saved is gone."""
        if self.scorer:
            self.scorer.close()
        self.given |= changed
        self.settings, segment = from_keywords("run", **self.given), snapshots.next_segment(self.folder)
        self.writer = journal.Writer(self.folder.journal, segment, recorded.record(self.settings))
        self.scorer = Scorer(self.folder, self.settings, resident=lambda: 0)

    def send(self, records, **options):
        if records:
            self.writer.append(*(message(record, **options) for record in records))

    def read(self):
        while not self.scorer.advance().drained:
            pass

    def settle(self):
        self.read()
        self.scorer.attend(True)
        while self.scorer.can_rebuild:
            self.scorer.rebuild_some()

    def save(self):
        """A snapshot, and all the upkeep that follows one."""
        self.read()
        self.scorer.save()
        self.scorer.tidy()
        if self.scorer.archive:
            self.scorer.archive.history.flush()

    def order(self, order, parts=()):
        ticket = Ticket.submit(self.folder, order, parts)
        while not (reply := ticket.reply()) or reply.left:
            self.settle()
        ticket.remove()
        return reply

    def rows(self):
        self.settle()
        return rows.scores(self.scorer.desk).to_dicts()

    @property
    def refused(self):
        return Counter(reason for _, reason in self.scorer.refusals.counts.elements())
