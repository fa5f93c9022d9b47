"""A member of a team, who stores batches through a connection, with no server."""

import gzip

import msgspec

from board.model.forwarding import VERSION
from board.model.receiving import Origin
from board.team import senders, tokens
from board.team.storing import store_batch
from tests.forwarding import Forwarding

NOW = 1_800_000_000.0


class Member:
    """With an in-process `engine`, `forward` stores what is new in it. `send` stores updates that a test writes."""

    def __init__(self, sql, name, engine=None, **sharing):
        self.sql, self.name, self.engine = sql, name, engine
        self.secret = tokens.create(sql, name, ["post"])
        self.token = tokens.find(sql, self.secret)
        self.forwarding = engine and Forwarding(engine, **sharing)
        self.home = self.forwarding.home if engine else "a" * 32

    def id_of(self, session_id):
        return Origin(self.name, self.home, "").id_of(session_id)

    def store(self, body, now=None):
        return store_batch(self.sql, self.token, body, now or (self.engine.now if self.engine else NOW))

    def forward(self):
        self.forwarding.send_to(self.store)

    def batch(self, *updates):
        return gzip.compress(
            msgspec.json.encode({"version": VERSION, "home": self.home, "host": "buildbox", "updates": updates})
        )

    def send(self, *updates, now=None):
        return self.store(self.batch(*updates), now)

    def holdings(self, after=""):
        return senders.holdings(self.sql, self.name, self.home, after, NOW)


def update(session, *lines, first_line=1, generation="g1", requests=None, **summary):
    """A line may be only an event's summary. Each request is its seq, model, time, input tokens and cost."""
    fields = {
        "session": session,
        "generation": generation,
        "firstLine": first_line,
        "lines": [{"ts": NOW, "kind": "message", "summary": line} if type(line) is str else line for line in lines],
        "summary": {"label": "You · Nell", "status": "idle", "lastActive": NOW, **summary},
    }
    if requests is not None:
        items = [[seq, model, ts, tokens, 0, 0, 0, cost, False] for seq, model, ts, tokens, cost in requests]
        fields["requests"] = {"checksum": "c", "items": items}
    return fields
