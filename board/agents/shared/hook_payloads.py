"""The interface for an agent that has hooks: what its handler is given, and what the handler may look up."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol

from board.engine.session import Session
from board.model.event import Event, JSONObject, RawEvent


class Delivery(NamedTuple):
    """One hook payload, and what the board's own hook saw beside it."""

    payload: JSONObject
    at: float
    context: Mapping[str, str]

    @property
    def key(self) -> str:
        """The same for a payload that arrives twice, once live and once from the spool."""
        return f"{self.at:.6f}"


class SessionLookup(Protocol):
    """What the board already holds."""

    def session(self, session_id: str) -> Session | None: ...

    def event(self, session_id: str, event_id: str) -> Event | None: ...

    def family(self, session_id: str) -> list[Session]:
        """The session, then its subagents at every depth."""

    def cleaned(self, event: RawEvent) -> Event: ...


HookHandler = Callable[[Delivery], Iterable[RawEvent]]
