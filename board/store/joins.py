"""Maps a driven agent's own session id to the board's row, so that the agent's transcript makes no second row.

The board records a driven conversation itself, so from the agent's own transcript it takes only the tokens. Those are
exact, and replace the counts that the agent reported over ACP. Events from after the driven session was closed are not
in the board's record, so they are taken whole.
"""

import itertools
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from board.model.event import Event, only, without
from board.store.forgotten import LogOf
from board.store.log import SessionLog
from board.store.state_table import StateTable

_REPORTED_USAGE = "told-usage-{}"  # stored in logs, so it cannot be renamed
_IDENTITY_FIELDS = ("agent", "name", "task", "origin", "source")


class Joins(StateTable):
    """The table `state/joins.jsonl`: for an agent's own session id, the `row`, its `agent`, and `until` once closed."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "joins")

    def row_of(self, session_id: str) -> str:
        return str(self.record(session_id).get("row", session_id))

    def joined_to(self, rows: Collection[str]) -> list[str]:
        return [own_id for own_id in self if self.row_of(own_id) in rows]

    def add(self, own_id: str, row: str, agent_id: str) -> None:
        """Joins `own_id` to the row.

        Any earlier id of the row is marked as unused, because a row gets a new id only if the agent was never prompted
        under the old one.
        """
        unused = {former: {"row": row, "unused": True} for former in self.joined_to({row})}
        self.update({**unused, own_id: {"row": row, "agent": agent_id}})

    def close(self, row: str, until: float) -> None:
        self.update({own_id: self[own_id] | {"until": until} for own_id in self.joined_to({row})})

    def joined(self, events: Sequence[Event], log_of: LogOf) -> tuple[Sequence[Event], list[Event]]:
        """Moves an agent's events to the rows that they are joined to.

        Also returns removals for the usage that was reported over ACP, which the caller must store first. May raise
        OSError.
        """
        if not self:
            return events, []
        kept = []
        after_close: set[tuple[str, str | None]] = set()
        counted: set[str] = set()
        for event in events:
            if event.get("parent") in self:
                event = event | {"parent": self.row_of(event["parent"])}
            if event["session"] not in self:
                if not self._is_unused_session(event, log_of):
                    kept.append(event)
                continue
            if self.record(event["session"]).get("unused"):
                continue
            row, until = self.row_of(event["session"]), self.record(event["session"]).get("until")
            key = row, event.get("id")
            if event.get("removed") or key in after_close or _is_after_close(event, until, log_of(row)):
                after_close.add(key)
                kept.append(without(event, _IDENTITY_FIELDS) | {"session": row})
            elif "usage" in event:
                kept.append(_tokens_of(event) | {"session": row})
                counted.add(row)
        return kept, [removal for row in counted for removal in _reported_usage_removals(row, log_of(row))]

    def _is_unused_session(self, event: Event, log_of: LogOf) -> bool:
        """A driven process may open and end a session that it never uses."""
        if event.get("kind") not in ("session", "end") or "agent" not in event:
            return False
        is_driven = any(self.record(own_id).get("agent") == event["agent"] for own_id in self)
        return is_driven and log_of(event["session"]) is None


def next_reported_usage_id(log: SessionLog) -> str | None:
    """The id for the next usage that an agent reports over ACP. None once the agent's transcript supplies usage."""
    if _has_own_usage(log):
        return None
    return _REPORTED_USAGE.format(_reported_count(log) + 1)


def _has_own_usage(log: SessionLog) -> bool:
    return bool((log.find(_REPORTED_USAGE.format(1)) or {}).get("removed"))


def _reported_count(log: SessionLog) -> int:
    timeline = log.timeline()
    return next(count for count in itertools.count() if timeline.seq_of(_REPORTED_USAGE.format(count + 1)) is None)


def _reported_usage_removals(row: str, log: SessionLog | None) -> Iterable[Event]:
    """Events that remove the usage which was reported over ACP.

    The first id is removed even if it was never stored, because `_has_own_usage` reads that removal as the sign that
    the transcript has taken over.
    """
    if log is None or _has_own_usage(log):
        return []
    numbers = range(max(1, _reported_count(log)), 0, -1)
    return [{"session": row, "id": _REPORTED_USAGE.format(n), "kind": "usage", "removed": True} for n in numbers]


def _is_after_close(event: Event, until: object, log: SessionLog | None) -> bool:
    if not isinstance(until, int | float):
        return False
    # An event with no kind only adds to an earlier event, so that event's time decides.
    if "kind" not in event:
        stored = log and log.find(event.get("id", ""))
        return bool(stored and stored["ts"] > until)
    return bool(event.get("ts", until + 1) > until)


def _tokens_of(event: Event) -> Event:
    if event.get("kind") == "usage":
        return without(event, _IDENTITY_FIELDS)
    tokens = only(event, ("id", "ts", "usage")) | {"kind": "usage"}
    if event.get("facts", {}).get("copied"):
        tokens["facts"] = {"copied": True}
    # The usage came with a reply, so its model is the model that the session is using.
    return tokens | {"model": event["usage"]["model"]} if "model" in event["usage"] else tokens
