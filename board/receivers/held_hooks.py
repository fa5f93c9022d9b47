"""Keeps in memory the hook payloads that the disk refused, since the hook's spool is usually on the same disk."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from board.engine.ingest import NotStored
from board.engine.outages import Outages
from board.model.event import Event

_MOST_BYTES = 32 << 20
_BYTES_A_PAYLOAD_COSTS = 2048
_MOST_REFUSALS = 20


class Payload(NamedTuple):
    """A delivery as it came, with its time in `context_query`."""

    agent: str
    body: bytes
    context_query: str
    is_remote: bool

    @property
    def size(self) -> int:
        return len(self.body) + _BYTES_A_PAYLOAD_COSTS


class HeldHooks:
    """A held payload was answered with 507, so its hook may have spooled it too. A second delivery stores nothing."""

    def __init__(self, outages: Outages) -> None:
        self._outages = outages
        self._held: dict[Payload, list[Event]] = {}
        """Each payload's refused events, with nothing but their ids."""
        self._size = 0

    def add(self, payload: Payload, refused: Sequence[Event]) -> None:
        """The events count as lost until they are stored, because the daemon may be stopped before that."""
        if payload not in self._held:
            self._outages.note_refused(refused)
            if self._size + payload.size <= _MOST_BYTES:
                self._held[payload] = [{"session": one["session"], "id": one["id"]} for one in refused if "id" in one]
                self._size += payload.size

    async def deliver_all(self, deliver: Callable[[Payload], Awaitable[object]]) -> None:
        """One log that cannot be written holds up no other. Many refusals point to the disk, and end the round."""
        refusals, unwritable = 0, set[str]()
        for payload, events in list(self._held.items()):
            sessions = {event["session"] for event in events}
            if not unwritable.isdisjoint(sessions):
                continue
            try:
                await deliver(payload)
            except NotStored:
                unwritable |= sessions
                if (refusals := refusals + 1) >= _MOST_REFUSALS:
                    return
            except Exception:
                self._release(payload)  # its events stay on record as lost
                raise
            else:
                self._outages.strike_off(self._release(payload))

    def _release(self, payload: Payload) -> list[Event]:
        self._size -= payload.size
        return self._held.pop(payload)
