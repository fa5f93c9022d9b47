"""The ids under which driven agents keep their own records, and how those records join the driven row.

The board hears a driven conversation at first hand, so of the agent's own copy only the tokens are taken. They are
exact, and replace those that the agent told the board. What follows the closing was not heard, and is taken whole.
"""

import itertools
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from board.model.event import Event, only, without
from board.store.forgotten import LogOf
from board.store.log import SessionLog
from board.store.state_table import StateTable

_TOLD_USAGE = "told-usage-{}"
_OF_THE_OPENER = ("agent", "name", "task", "origin", "source")


class Joins(StateTable):
    """An agent's own session id gives `row`, the row's `agent` id, and `until` once that is closed."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "joins")

    def row_of(self, session_id: str) -> str:
        return str(self.record(session_id).get("row", session_id))

    def joined_to(self, rows: Collection[str]) -> list[str]:
        return [own_id for own_id in self if self.row_of(own_id) in rows]

    def add(self, own_id: str, row: str, agent_id: str) -> None:
        """A row gets another id only where the former was never prompted. That one has nothing to add, or to remove."""
        unused = {former: {"row": row, "unused": True} for former in self.joined_to({row})}
        self.update({**unused, own_id: {"row": row, "agent": agent_id}})

    def close(self, row: str, until: float) -> None:
        self.update({own_id: self[own_id] | {"until": until} for own_id in self.joined_to({row})})

    def joined(self, events: Sequence[Event], log_of: LogOf) -> tuple[Sequence[Event], list[Event]]:
        """A source's events as the rows take them, and the removals to store first. May raise OSError."""
        if not self:
            return events, []
        kept = []
        unheard: set[tuple[str, str | None]] = set()
        counted: set[str] = set()
        for event in events:
            if event.get("parent") in self:
                event = event | {"parent": self.row_of(event["parent"])}
            if event["session"] not in self:
                if not self._is_an_empty_shell(event, log_of):
                    kept.append(event)
                continue
            if self.record(event["session"]).get("unused"):
                continue
            row, until = self.row_of(event["session"]), self.record(event["session"]).get("until")
            key = row, event.get("id")
            if event.get("removed") or key in unheard or _is_unheard(event, until, log_of(row)):
                unheard.add(key)
                kept.append(without(event, _OF_THE_OPENER) | {"session": row})
            elif "usage" in event:
                kept.append(_tokens_of(event) | {"session": row})
                counted.add(row)
        return kept, [removal for row in counted for removal in _told_usage_removed(row, log_of(row))]

    def _is_an_empty_shell(self, event: Event, log_of: LogOf) -> bool:
        """A driven process may open and end a session that it never uses, as Gemini CLI does."""
        if event.get("kind") not in ("session", "end") or "agent" not in event:
            return False
        is_driven = any(self.record(own_id).get("agent") == event["agent"] for own_id in self)
        return is_driven and log_of(event["session"]) is None


def next_told_usage(log: SessionLog) -> str | None:
    """The id for the tokens that an agent tells of a turn. None once its own records count instead."""
    if _has_own_usage(log):
        return None
    return _TOLD_USAGE.format(_told_count(log) + 1)


def _has_own_usage(log: SessionLog) -> bool:
    return bool((log.find(_TOLD_USAGE.format(1)) or {}).get("removed"))


def _told_count(log: SessionLog) -> int:
    timeline = log.timeline()
    return next(count for count in itertools.count() if timeline.seq_of(_TOLD_USAGE.format(count + 1)) is None)


def _told_usage_removed(row: str, log: SessionLog | None) -> Iterable[Event]:
    """The first is removed even where there is none yet, so that the log itself says that no more are wanted."""
    if log is None or _has_own_usage(log):
        return []
    numbers = range(max(1, _told_count(log)), 0, -1)
    return [{"session": row, "id": _TOLD_USAGE.format(n), "kind": "usage", "removed": True} for n in numbers]


def _is_unheard(event: Event, until: object, log: SessionLog | None) -> bool:
    if not isinstance(until, int | float):
        return False
    # One with no kind only adds to an event, and goes where that went.
    if "kind" not in event:
        stored = log and log.find(event.get("id", ""))
        return bool(stored and stored["ts"] > until)
    return bool(event.get("ts", until + 1) > until)


def _tokens_of(event: Event) -> Event:
    if event.get("kind") == "usage":
        return without(event, _OF_THE_OPENER)
    tokens = only(event, ("id", "ts", "usage")) | {"kind": "usage"}
    if event.get("facts", {}).get("copied"):
        tokens["facts"] = {"copied": True}
    # It rode on a part of the conversation, so its model is the one that is really answering.
    return tokens | {"model": event["usage"]["model"]} if "model" in event["usage"] else tokens
