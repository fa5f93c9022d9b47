"""The sessions that the owner had forgotten, and how their past is kept from coming back.

An entry holds no word of the session: only when it was forgotten, its parent's id, and whether it was a person's.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from board.model.event import Event, only, without
from board.model.identity import HEADLESS, Identity
from board.store.log import SessionLog
from board.store.state_table import StateTable

_SAID_ONCE = ("agent", "name", "model", "parent", "source", "cwd", "branch")

LogOf = Callable[[str], SessionLog | None]


def entry(until: float, identity: Identity | None, parent: str | None) -> dict[str, Any]:
    who = "unknown" if identity is None else "agent" if identity.agent_id else "person"
    return {"until": until, "who": who, "parent": parent}


class Forgotten(StateTable):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "forgotten")

    def unfinished(self) -> list[str]:
        """Those whose files may still be there, because a crash came first."""
        return [session_id for session_id in self if self.record(session_id).get("unfinished")]

    def may_be_a_person(self, session_id: str) -> bool:
        """A sender that goes on after its session was forgotten has not just opened it."""
        return bool(self.record(session_id).get("who", "person") == "person")

    def what_is_new(self, events: Sequence[Event], log_of: LogOf) -> Sequence[Event]:
        """A source's events, less those from before their session was forgotten. May raise OSError."""
        if not self:
            return events
        self._adopt_subagents(events, log_of)
        kept = []
        said: dict[str, Event] = {}
        taken: set[tuple[str, str | None]] = set()
        opened: set[str] = set()
        for event in events:
            session_id = event["session"]
            if session_id not in self:
                kept.append(event)
                continue
            key = session_id, event.get("id")
            if "ts" in event and self._is_past(session_id, event["ts"]):
                said[session_id] = said.get(session_id, {}) | only(event, _SAID_ONCE)
            # One with no kind only adds to an event, which may be a forgotten one.
            elif (
                event.keys() & {"kind", "running"}
                or key in taken
                or ((log := log_of(session_id)) and log.find(event.get("id", "")))
            ):
                # An agent makes its title from the forgotten part, and repeats it with every prompt.
                event = without(event, ["title"])
                if session_id not in opened and not log_of(session_id):
                    event = self._introduced(said.get(session_id, {}) | event)
                kept.append(event)
                taken.add(key)
                opened.add(session_id)
        return kept

    def _is_past(self, session_id: str, ts: float) -> bool:
        until = self.record(session_id).get("until")
        return isinstance(until, int | float) and ts <= until

    def _introduced(self, event: Event) -> Event:
        """How a session is resumed says nothing of who first opened it."""
        known = self.record(event["session"])
        if type(known.get("parent")) is str:
            event = {"parent": known["parent"], **event}
        if "agent" in event or "name" in event:
            return event
        if known.get("who") == "agent":
            return event | {"agent": HEADLESS}
        return event | {"origin": "person"} if known.get("who") == "person" else event

    def _adopt_subagents(self, events: Iterable[Event], log_of: LogOf) -> None:
        """For a subagent that had not been read yet when its parent was forgotten."""
        for event in events:
            session_id, parent = event["session"], event.get("parent", "")
            is_from_the_past = parent in self and "ts" in event and self._is_past(parent, event["ts"])
            if is_from_the_past and session_id not in self and not log_of(session_id):
                self.update({session_id: entry(self[parent]["until"], Identity(HEADLESS), parent)})
