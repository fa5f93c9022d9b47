"""Stores together the single events that were posted in one turn of the event loop.

Taking each step for all of them in turn keeps that step's code in the processor's caches, which makes a post a quarter
cheaper on a busy board. No post waits for another to arrive.
"""

import asyncio

from board.engine.ingest import Ingest, Receipt
from board.model.event import Event


class _Group:
    """At most one event for each session, and once they are stored, how it went for each."""

    def __init__(self) -> None:
        self.events: dict[str, Event] = {}
        self.results: dict[str, Receipt | Exception] = {}


class PostGroups:
    """The first post of a group to resume stores the whole group."""

    def __init__(self, ingest: Ingest) -> None:
        self._ingest = ingest
        self._waiting = _Group()

    async def post(self, event: Event) -> Receipt:
        """Like `Ingest.post`. It returns only once the event is in its log."""
        # An event's facts may send it to another session, or end another session's row.
        if "facts" in event:
            self.store_waiting()
            return self._ingest.post([event])
        session_id = event["session"]
        if session_id in self._waiting.events:
            self.store_waiting()
        group = self._waiting
        group.events[session_id] = event
        try:
            await asyncio.sleep(0)
        finally:
            if group is self._waiting:
                self.store_waiting()
        if isinstance(result := group.results[session_id], Exception):
            raise result
        return result

    def store_waiting(self) -> None:
        """Call it before storing posts in any other way, so that posts are stored in the order in which they came."""
        if self._waiting.events:
            group, self._waiting = self._waiting, _Group()
            try:
                group.results = dict(zip(group.events, self._ingest.post_each([*group.events.values()]), strict=True))
            except Exception as fault:
                group.results = dict.fromkeys(group.events, fault)
