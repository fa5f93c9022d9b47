"""The sessions that may have something to send, in the order in which they go. No session is in two batches at once."""

import asyncio
import contextlib
import time
from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

_CROWDED = 50
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 2, 600


class Refusal(NamedTuple):
    reason: str
    pause: float
    retry_at: float


class Queues:
    """Holds only ids, so however long the link is down, it holds each session at most once in each queue."""

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self.refused: dict[str, Refusal] = {}
        self._live: OrderedDict[str, None] = OrderedDict()
        self._backlog: OrderedDict[str, None] = OrderedDict()
        self._unchecked: OrderedDict[str, None] = OrderedDict()
        """The sessions that are probably up to date."""
        self._postponed: set[str] = set()
        self._due_since: dict[str, float] = {}
        self._waiting: set[asyncio.Event] = set()

    @property
    def behind(self) -> int:
        return len(self._due_since)

    @property
    def lag(self) -> float:
        """For how many seconds the oldest change has waited."""
        now = time.monotonic()
        return now - min(self._due_since.values(), default=now)

    @property
    def is_checking(self) -> bool:
        return bool(self._unchecked or self._postponed or self.taken)

    def add_live(self, session_id: str) -> None:
        self._live[session_id] = None
        self._live.move_to_end(session_id)
        self._note_due(session_id)

    def add_to_backlog(self, session_id: str, *, is_first: bool = False) -> None:
        self._backlog[session_id] = None
        if is_first:
            self._backlog.move_to_end(session_id, last=False)
        self._note_due(session_id)

    def add_unchecked(self, session_id: str) -> None:
        self._unchecked[session_id] = None
        self._wake()

    def take_live(self) -> str | None:
        """The latest change first, so that a new line never waits for a crowd of others."""
        return self._take(reversed(self._live))

    def take_from_backlog(self, *, with_unchecked: bool) -> str | None:
        """A crowd of live sessions is backlog too, and goes oldest change first, so that none starves."""
        crowd = self._live if len(self._live) > _CROWDED else ()
        return self._take(crowd) or self._take(self._backlog) or self._take(self._unchecked if with_unchecked else ())

    def release(self, session_id: str) -> None:
        """Ends the turn of a session that was taken. Add it to a queue first if it has more to send."""
        self.taken.discard(session_id)
        if session_id in self._live or session_id in self._backlog or session_id in self._unchecked:
            self._wake()
        if session_id in self._live and session_id not in self._backlog:
            self._due_since[session_id] = time.monotonic()
        elif session_id not in self._backlog and session_id not in self._postponed:
            self._due_since.pop(session_id, None)

    def postpone(self, session_id: str) -> None:
        self._postponed.add(session_id)

    def refuse(self, session_id: str, reason: str) -> None:
        earlier = self.refused.get(session_id)
        pause = min(2 * earlier.pause, _LAST_RETRY_SECONDS) if earlier else _FIRST_RETRY_SECONDS
        self.refused[session_id] = Refusal(reason, pause, time.monotonic() + pause)

    def to_try_again(self) -> list[str]:
        now, postponed, self._postponed = time.monotonic(), self._postponed, set()
        for session_id in postponed:
            self.add_unchecked(session_id)
        return [one for one, refusal in self.refused.items() if refusal.retry_at <= now and one not in self._due_since]

    async def wait(self, seconds: float | None = None) -> None:
        """Returns when a session may be ready to take, or after the time."""
        self._waiting.add(event := asyncio.Event())
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await event.wait()
        finally:
            self._waiting.remove(event)

    def _take(self, ids: Iterable[str]) -> str | None:
        session_id = next((one for one in ids if one not in self.taken), None)
        if session_id is not None:
            self.taken.add(session_id)
            for queue in (self._live, self._backlog, self._unchecked):
                queue.pop(session_id, None)
        return session_id

    def _note_due(self, session_id: str) -> None:
        self._due_since.setdefault(session_id, time.monotonic())
        self._wake()

    def _wake(self) -> None:
        for event in self._waiting:
            event.set()
