"""The batches that an in-process board would forward, for tests of either side, with no network."""

import msgspec

from board.forward.packing import Packer
from board.forward.settings import Sharing, home_id, own_key
from board.forward.updates import Source, Updates
from board.model.forwarding import Reply, Update
from board.model.masking import Masker
from board.model.receiving import accept, unpack
from tests.inprocess import at_once


class Forwarding:
    """Wraps a `tests.inprocess.Engine`. Make a new one after the engine restarts, and pass it the old one's `held`."""

    def __init__(self, engine, share="all", projects=(), host="buildbox", held=None, most_bytes=1 << 20):
        self.engine, self.most_bytes = engine, most_bytes
        self.held = {} if held is None else held
        """What the receiver has, by the session's id at home."""
        key = own_key(engine.home)
        self.home = home_id(key)
        self.updates = Updates(Source(engine.parts, engine.queries.summaries(), lambda: True), Sharing(share, projects))
        self.packer = Packer(self.home, host, share, key, engine.config.masking, {})

    def heartbeat(self):
        return self.packer.pack([])[0]

    def batches(self):
        """The bodies that bring a receiver up to date since the last call, assuming that it stores them all."""
        bodies = []
        self.send_to(bodies.append)
        return bodies

    def send_to(self, post):
        """Calls `post` with each body. It may return the receiver's `Reply`, or its JSON, which then decides what goes
        next."""
        pending = list({**dict.fromkeys(one.id for one in self.engine.registry.newest_first()), **self.held})
        while pending:
            drafts = []
            while pending and len(drafts) < 100 and sum(draft.size for draft in drafts) < self.most_bytes:
                session_id = pending.pop(0)
                drafting = self.updates.draft(session_id, self.held.get(session_id), self.most_bytes)
                drafts += filter(None, [at_once(drafting)])
            if not drafts:
                return
            body = self.packer.pack(drafts)[0]
            reply = post(body)
            now_held = self._assumed(body) if reply is None else _held_in(reply)
            for draft in drafts:
                session_id = draft.update.session
                before, held = self.held.pop(session_id, None), now_held[session_id]
                self.held.update({session_id: held} if held else {})
                self.updates.note_stored(draft.update, held)
                pending += [session_id] * (held != before)

    def _assumed(self, body):
        updates = [msgspec.json.decode(raw, type=Update) for raw in unpack(body, Masker()).updates]
        return {one.session: None if one.is_gone else accept(self.held.get(one.session), one).held for one in updates}


def _held_in(reply):
    reply = reply if isinstance(reply, Reply) else msgspec.convert(reply, Reply)
    assert [receipt.refused for receipt in reply.receipts if receipt.refused] == []
    return {receipt.session: receipt.held for receipt in reply.receipts}
