"""Records which sessions the owner has forgotten, and filters their old events out of whatever arrives later.

An entry holds none of the session's text: only when it was forgotten, its parent's id, and whether it was a person's.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from board.model.event import Event, only, without
from board.model.identity import HEADLESS, Identity
from board.store.log import SessionLog
from board.store.state_table import StateTable

_SESSION_FIELDS = ("agent", "name", "model", "parent", "source", "cwd", "branch")

LogOf = Callable[[str], SessionLog | None]


def entry(until: float, identity: Identity | None, parent: str | None) -> dict[str, Any]:
    who = "unknown" if identity is None else "agent" if identity.agent_id else "person"
    return {"until": until, "who": who, "parent": parent}


class Forgotten(StateTable):
    """The table `state/forgotten.jsonl`."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "forgotten")

    def unfinished(self) -> list[str]:
        """The sessions whose files may still be there, because a crash interrupted their deletion."""
        return [session_id for session_id in self if self.record(session_id).get("unfinished")]

    def blocks(self, session_id: str) -> bool:
        """Whether the session was forgotten, and has not been restored since."""
        return session_id in self and not self.record(session_id).get("restored")

    def restore(self, session_ids: Iterable[str]) -> list[str]:
        """Lets the sessions' old events in again, and returns those that were blocked. May raise OSError.

        The entries stay, so that a subagent is not forgotten anew with a parent that is still forgotten.
        """
        blocked = [session_id for session_id in dict.fromkeys(session_ids) if self.blocks(session_id)]
        self.update({session_id: self.record(session_id) | {"until": None, "restored": True} for session_id in blocked})
        return blocked

    def may_be_a_person(self, session_id: str) -> bool:
        """False for a forgotten session that was an agent's or unknown, so that a resume does not label it `You`."""
        return bool(self.record(session_id).get("who", "person") == "person")

    def drop_forgotten(self, events: Sequence[Event], log_of: LogOf) -> Sequence[Event]:
        """Drops the events that date from before their session was forgotten. May raise OSError."""
        if not self:
            return events
        self._forget_late_subagents(events, log_of)
        kept = []
        dropped_fields: dict[str, Event] = {}
        kept_ids: set[tuple[str, str | None]] = set()
        opened: set[str] = set()
        for event in events:
            session_id = event["session"]
            if not self.blocks(session_id):
                kept.append(event)
                continue
            key = session_id, event.get("id")
            if "ts" in event and self._is_past(session_id, event["ts"]):
                dropped_fields[session_id] = dropped_fields.get(session_id, {}) | only(event, _SESSION_FIELDS)
            # An event with no kind only adds to an earlier event, so it is kept only if that event is.
            elif (
                event.keys() & {"kind", "running"}
                or key in kept_ids
                or ((log := log_of(session_id)) and log.find(event.get("id", "")))
            ):
                # An agent makes its title from the forgotten part, and repeats it with every prompt.
                event = without(event, ["title"])
                if session_id not in opened and not log_of(session_id):
                    event = self._with_first_identity(dropped_fields.get(session_id, {}) | event)
                kept.append(event)
                kept_ids.add(key)
                opened.add(session_id)
        return kept

    def _is_past(self, session_id: str, ts: float) -> bool:
        until = self.record(session_id).get("until")
        return isinstance(until, int | float) and ts <= until

    def _with_first_identity(self, event: Event) -> Event:
        """Adds the session's original parent and opener to the event, because a resumed session does not show them."""
        record = self.record(event["session"])
        if type(record.get("parent")) is str:
            event = {"parent": record["parent"], **event}
        if "agent" in event or "name" in event:
            return event
        if record.get("who") == "agent":
            return event | {"agent": HEADLESS}
        return event | {"origin": "person"} if record.get("who") == "person" else event

    def _forget_late_subagents(self, events: Iterable[Event], log_of: LogOf) -> None:
        """Also forgets a subagent that had not been read yet when its parent was forgotten."""
        for event in events:
            session_id, parent = event["session"], event.get("parent", "")
            is_forgotten = parent in self and "ts" in event and self._is_past(parent, event["ts"])
            if is_forgotten and session_id not in self and not log_of(session_id):
                self.update({session_id: entry(self[parent]["until"], Identity(HEADLESS), parent)})
