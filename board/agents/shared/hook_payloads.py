"""The interface for an agent that has hooks: the handler's input, and the stored data that the handler may read."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol

from board.engine.approvals import Answer
from board.engine.session import Session
from board.model.event import Event, JSONObject, LimitReading, RawEvent, WindowFact
from board.model.permission import Proposal

LONGEST_DELAY_SECONDS = 5
"""Hooks run concurrently, and go through the spool when the board is slow. So a live payload can be this late."""


class Delivery(NamedTuple):
    """One hook payload, with its time and the context that the board's own hook sent along."""

    payload: JSONObject
    at: float
    context: Mapping[str, str]
    """The agent's process, terminal and labels. Empty for a payload that was posted without the board's hook."""
    arrival: float | None = None
    """When it arrived, if it came live. None for a payload that waited in a spool for longer than a moment."""
    has_clock_gone_back: bool = False
    """Whether its time is well before that of the session's earlier payloads."""
    is_remote: bool = False
    """Whether it comes from another machine, whose folders and processes are not this one's."""

    @property
    def key(self) -> str:
        """Identifies the payload, even if it arrives twice: once live and once from the spool."""
        return f"{self.at:.6f}"


class StatusLine(NamedTuple):
    """What the input of an agent's status line says, and no hook or transcript does."""

    session_id: str
    window: WindowFact | None
    limits: list[LimitReading]


class SessionLookup(Protocol):
    """Gives a hook handler read access to the stored sessions."""

    def session(self, session_id: str) -> Session | None: ...

    def event(self, session_id: str, event_id: str) -> Event | None: ...

    def family(self, session_id: str) -> list[Session]:
        """Returns the session, then its subagents at every depth."""

    def cleaned(self, event: RawEvent) -> Event: ...


class PermissionDialog(Protocol):
    """A permission dialog in an agent's terminal, which the owner may answer on the board instead."""

    proposal: Proposal

    def is_closed(self, session: Session, now: float) -> bool:
        """Whether the dialog has gone from the terminal, so that the board must withdraw its question."""

    def hook_output(self, answer: Answer) -> JSONObject:
        """What the waiting hook prints to give the agent the owner's answer."""


PermissionHandler = Callable[[Delivery, Event], PermissionDialog | None]
"""Takes a delivery and the `wait` event made of it. Returns None to leave the request to the terminal."""

HookHandler = Callable[[Delivery], Iterable[RawEvent]]
