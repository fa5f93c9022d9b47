"""The fold: all that a row needs to know of a timeline, in a size that does not grow with it.

The result depends only on which events the timeline holds, never on the order in which they came. That is why
late events, revisions, removals and a restart cannot make two readers disagree.
"""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from board.core.event import Event

TURN_EDGES = frozenset({"prompt", "session", "idle", "report", "error", "end"})

_BOOKKEEPING = frozenset({"usage", "session", "idle", "end"})
_SESSION_FIELDS = frozenset({"title", "parent", "cwd", "branch", "source", "model", "task"})
_SESSION_FACTS = frozenset({"project", "host", "tty", "pane", "process", "plan"})
_EARLIEST_WINS = frozenset({"first", "asked"})

Walk = Callable[[bool], Iterable[tuple[int, Event]]]
"""Gives a timeline's (seq, event) pairs, newest first if its argument is true."""


class Mark(msgspec.Struct, array_like=True, gc=False):
    """A value, and the place in the timeline of the event that gave it."""

    ts: float
    seq: int
    value: Any

    def is_after(self, other: "Mark | None") -> bool:
        return other is None or (self.ts, self.seq) > (other.ts, other.seq)


class OpenCall(msgspec.Struct, array_like=True, gc=False):
    """A tool call that is in the log and has no result yet."""

    ts: float
    seq: int
    summary: str
    started: float | None


class Digest(msgspec.Struct, array_like=True):
    count: int = 0
    marks: dict[str, Mark] = {}
    open_calls: dict[str, OpenCall] = {}

    def value(self, name: str) -> Any:
        mark = self.marks.get(name)
        return mark and mark.value

    def time_of(self, name: str) -> float | None:
        mark = self.marks.get(name)
        return None if mark is None else mark.ts

    def add(self, seq: int, event: Event) -> None:
        self.count += 1
        self._offer(seq, event["ts"], _marks_of(event))
        facts = event.get("facts")
        if facts and facts.get("pending") and "id" in event and "ok" not in event and "outcome" not in facts:
            self.open_calls[event["id"]] = OpenCall(event["ts"], seq, event["summary"], facts.get("started"))

    def replace(self, seq: int, old: Event, new: Event | None, walk: Walk) -> None:
        """Takes `old` out and puts `new` in. `walk` must already show the change."""
        self.count -= 1
        self.open_calls.pop(old["id"], None)
        vacated = {name for name, mark in self.marks.items() if mark.seq == seq}
        for name in vacated:
            del self.marks[name]
        if new is not None:
            self.add(seq, new)
            if new["ts"] == old["ts"]:
                vacated -= self.marks.keys()
        self._refill(vacated & _EARLIEST_WINS, walk(False))
        self._refill(vacated - _EARLIEST_WINS, walk(True))

    def _offer(self, seq: int, ts: float, values: dict[str, Any]) -> None:
        marks = self.marks
        for name, value in values.items():
            held = marks.get(name)
            if held is None or (ts > held.ts or (ts == held.ts and seq > held.seq)) != (name in _EARLIEST_WINS):
                marks[name] = Mark(ts, seq, value)

    def _refill(self, names: set[str], events: Iterable[tuple[int, Event]]) -> None:
        if not names:
            return
        for seq, event in events:
            values = _marks_of(event)
            for name in names & values.keys():
                self.marks[name] = Mark(event["ts"], seq, values[name])
            names = names - values.keys()
            if not names:
                return


def _marks_of(event: Event) -> dict[str, Any]:
    kind, summary = event["kind"], event["summary"]
    facts = event.get("facts")
    marks: dict[str, Any] = {"first": None, "last": [kind, summary]}
    if kind != "usage":
        marks["activity"] = kind
    if kind not in _BOOKKEEPING:
        marks["doing"] = marks["last"]
    if kind in TURN_EDGES:
        marks["turn"] = {"background": facts.get("background"), "outcome": facts.get("outcome")} if facts else {}
    if kind == "prompt":
        marks["asked"] = summary
        marks["prompted"] = None
    elif kind in ("message", "report"):
        marks["answer"] = summary
    elif kind == "wait":
        marks["wait"] = {"summary": summary, "call": facts.get("call") if facts else None}
    for name in _SESSION_FIELDS.intersection(event):
        marks[name] = event[name]
    if facts:
        for name in _SESSION_FACTS.intersection(facts):
            marks[name] = facts[name]
    return marks
