"""The fold: what a row needs to know of a timeline, in a size that does not grow with the timeline.

The result depends only on which events the timeline holds, never on the order in which they came. That is why
late events, revisions, removals and a restart cannot make two readers disagree.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress, islice, repeat
from operator import contains, itemgetter
from typing import Any, Generic, Literal, TypedDict, TypeVar

import msgspec

from board.model.closing_question import closing_question
from board.model.context import LatestRequest, is_about_context, latest_request
from board.model.event import Event, Facts, LimitReading, Outcome, PlanStep, ProcessFact, WindowFact

T = TypeVar("T")

TURN_EDGES = frozenset({"prompt", "session", "idle", "report", "error", "end"})
PASSIVE = frozenset({"usage", "keys"})
"""The kinds that change no status. Only the agent can show what the owner's keys led to."""
BOOKKEEPING = PASSIVE | {"session", "idle", "end"}
_SESSION_FIELDS = frozenset({"title", "parent", "cwd", "branch", "source", "model", "task"})
_SESSION_FACTS = frozenset({"project", "repository", "host", "tty", "pane", "process", "plan", "window", "limits"})
_EARLIEST_WINS = frozenset({"first", "first_prompt"})
_ANSWERS = ("message", "report")
_ENDINGS = TURN_EDGES - {"prompt", "session"}
_NO_FACTS: Facts = {}
_FEW_EVENTS = 12
CLOSING_SUMMARIES = ("Session ended", "Cleared", "Ended")
"""How the board's own sources word the `end` of an agent that was shut down, whatever it was doing."""


class Entry(msgspec.Struct, Generic[T], array_like=True, gc=False):
    """A value, with the time and seq of the event that gave it."""

    ts: float
    seq: int
    value: T

    def is_after(self, other: "Entry[Any] | None") -> bool:
        return other is None or (self.ts, self.seq) > (other.ts, other.seq)


class OpenCall(msgspec.Struct, array_like=True, gc=False):
    """A tool call that is in the log and has no result yet."""

    ts: float
    seq: int
    summary: str
    started: float | None


class Line(TypedDict):
    kind: str
    summary: str


class TurnEdge(TypedDict, total=False):
    background: int | None
    outcome: Outcome | None


class Wait(TypedDict):
    summary: str
    call: str | None
    duration: float | None
    """How long the answer took, once that is known."""


class _EntryOf(Generic[T]):
    """An attribute of SessionState that gives the entry of the same name."""

    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    def __get__(self, state: "SessionState", _owner: type) -> Entry[T] | None:
        return state.entries.get(self._name)


class _ValueOf(Generic[T]):
    """An attribute of SessionState that gives an entry's value."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, state: "SessionState", _owner: type) -> T | None:
        entry = state.entries.get(self._name)
        return None if entry is None else entry.value


class _TimeOf:
    """An attribute of SessionState that gives an entry's time."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, state: "SessionState", _owner: type) -> float | None:
        entry = state.entries.get(self._name)
        return None if entry is None else entry.ts


class SessionState(msgspec.Struct, array_like=True):
    """The latest value of everything that a row shows. `_values_of` says which events give which."""

    count: int = 0
    entries: dict[str, Entry[Any]] = {}
    open_calls: dict[str, OpenCall] = {}
    models: dict[str, int] = {}
    """How often the events name each model."""

    title = _ValueOf[str]("title")
    parent = _ValueOf[str]("parent")
    cwd = _ValueOf[str]("cwd")
    branch = _ValueOf[str]("branch")
    source = _ValueOf[str]("source")
    model = _ValueOf[str]("model")
    task = _ValueOf[str]("task")
    project = _ValueOf[str]("project")
    repository = _ValueOf[str]("repository")
    host = _ValueOf[str]("host")
    tty = _ValueOf[str]("tty")
    pane = _ValueOf[str]("pane")
    process = _ValueOf[ProcessFact]("process")
    plan = _ValueOf[list[PlanStep]]("plan")
    window = _ValueOf[WindowFact]("window")
    limits = _ValueOf[list[LimitReading]]("limits")
    request = _ValueOf[LatestRequest]("request")
    """The latest request of the session's own conversation. None where the size of its context is not known."""

    last = _EntryOf[Line]()
    doing = _EntryOf[Line]()
    """The last event that was work, and not the start or end of a turn or session."""
    activity = _EntryOf[str]()
    """The kind of the last event that can change the status, which is any that is not `PASSIVE`."""
    turn = _EntryOf[TurnEdge]()
    """The last event that began or ended a turn."""
    wait = _EntryOf[Wait]()
    held_up = _EntryOf[str]()
    """The summary of the last event with `facts.heldUp`."""
    first_prompt = _EntryOf[str]()
    last_prompt = _EntryOf[None]()
    answer = _EntryOf[str]()
    """The summary of the last message or report."""
    question = _EntryOf[str]()
    """The question of the last message or report that ended with one."""
    opened = _EntryOf[None]()
    """The last `session` event, such as a start or a resumption."""
    idle = _EntryOf[None]()
    end = _EntryOf[Literal["finished", "closed"]]()
    """The last `end`: `finished` if its sender ended the work, `closed` if the agent was merely shut down."""
    gone = _EntryOf[None]()
    """The last `end` that the board stored because the agent's process was gone."""
    stated_outcome = _EntryOf[Outcome]()
    """The last `facts.outcome` of an event that ends a turn. Its `ok: false` states `failed`."""

    activity_kind = _ValueOf[str]("activity")
    first_prompt_summary = _ValueOf[str]("first_prompt")
    started_at = _TimeOf("first")
    last_at = _TimeOf("last")
    active_at = _TimeOf("activity")
    turn_at = _TimeOf("turn")
    usage_at = _TimeOf("usage")
    model_at = _TimeOf("model")

    def add(self, seq: int, event: Event) -> None:
        self.add_all({seq: event})

    def add_all(self, events: Mapping[int, Event]) -> None:
        """Takes events by their seqs."""
        self.count += len(events)
        for seq, event in events.items():
            if "model" in event or "usage" in event:
                self._count_models(event, 1)
            facts = None if "ok" in event else event.get("facts")
            if facts and facts.get("pending") and "id" in event and "outcome" not in facts:
                self.open_calls[event["id"]] = OpenCall(event["ts"], seq, event["summary"], facts.get("started"))
        entries = self.entries
        for seq in events if len(events) <= _FEW_EVENTS else _not_outdated(events):
            ts = events[seq]["ts"]
            for name, value in _values_of(events[seq]).items():
                held = entries.get(name)
                if held is None or (ts > held.ts or (ts == held.ts and seq > held.seq)) != (name in _EARLIEST_WINS):
                    entries[name] = Entry(ts, seq, value)

    def replace(self, seq: int, old: Event, new: Event | None) -> set[str]:
        """Takes `old` out and puts `new` in. Returns the names of the values that the caller must `recompute`."""
        self.count -= 1
        self._count_models(old, -1)
        self.open_calls.pop(old["id"], None)
        lost = {name for name, entry in self.entries.items() if entry.seq == seq}
        for name in lost:
            del self.entries[name]
        if new is not None:
            self.add(seq, new)
            if new["ts"] == old["ts"]:
                lost -= self.entries.keys()
        return lost

    def _count_models(self, event: Event, step: int) -> None:
        for model in (event.get("model"), event["usage"].get("model") if "usage" in event else None):
            if model:
                self.models[model] = self.models.get(model, 0) + step
                if not self.models[model]:
                    del self.models[model]

    def recompute(self, names: set[str], events: Iterable[tuple[int, Event]]) -> set[str]:
        """Takes each named value from the first (seq, event) pair that gives it. Returns the names that none gives."""
        for seq, event in events:
            values = _values_of(event)
            for name in names & values.keys():
                self.entries[name] = Entry(event["ts"], seq, values[name])
            names = names - values.keys()
            if not names:
                break
        return names


def scans_for(names: set[str], order: Sequence[int]) -> Iterator[tuple[set[str], Iterator[int]]]:
    """Splits the names by the end of the timeline from which `recompute` must scan, and gives each part its seqs."""
    for sought, seqs in ((names & _EARLIEST_WINS, iter(order)), (names - _EARLIEST_WINS, reversed(order))):
        if sought:
            yield sought, seqs


def _not_outdated(events: Mapping[int, Event]) -> set[int]:
    """The seqs of the few events that may give a value which none of the others replaces.

    Each condition in `_values_of` needs its counterpart here.
    """
    seqs = [seq for _, seq in sorted(zip(map(itemgetter("ts"), events.values()), events, strict=True), reverse=True)]
    newest_first = [events[seq] for seq in seqs]
    kinds = [event["kind"] for event in newest_first]
    facts = [event.get("facts", _NO_FACTS) for event in newest_first]
    fields_given, facts_given = set[str]().union(*newest_first), set[str]().union(*facts)
    conditions: list[Iterable[object]] = [
        map(is_about_context, newest_first),
        (kind in _ANSWERS and _question_in(event) for kind, event in zip(kinds, newest_first, strict=True)),
        (one.get("heldUp") for one in facts) if "heldUp" in facts_given else (),
        *(map(contains, newest_first, repeat(name)) for name in fields_given & {*_SESSION_FIELDS, "usage"}),
        *(map(contains, facts, repeat(name)) for name in facts_given & _SESSION_FACTS),
    ]
    chosen = {seq for condition in conditions for seq in islice(compress(seqs, condition), 1)}
    chosen.update(seqs[kinds.index(kind)] for kind in set(kinds))
    chosen.update(compress(seqs, map(_ENDINGS.__contains__, kinds)))
    prompts = list(compress(seqs, map("prompt".__eq__, kinds)))
    return {*chosen, seqs[-1], *prompts[-1:]}


def _question_in(event: Event) -> str | None:
    return closing_question(event.get("detail") or event["summary"])


def _values_of(event: Event) -> dict[str, object]:
    kind, summary = event["kind"], event["summary"]
    facts = event.get("facts")
    line: Line = {"kind": kind, "summary": summary}
    values: dict[str, object] = {"first": None, "last": line}
    if kind not in PASSIVE:
        values["activity"] = kind
    if kind not in BOOKKEEPING:
        values["doing"] = line
    if kind in TURN_EDGES:
        values["turn"] = TurnEdge(background=facts.get("background"), outcome=facts.get("outcome")) if facts else {}
        values |= _ending_values(event)
    if kind == "prompt":
        values["first_prompt"] = summary
        values["last_prompt"] = None
    elif kind in _ANSWERS:
        values["answer"] = summary
        if question := _question_in(event):
            values["question"] = question
    elif kind == "wait":
        values["wait"] = Wait(
            summary=summary, call=facts.get("call") if facts else None, duration=event.get("duration")
        )
    if "usage" in event:
        values["usage"] = None
    if is_about_context(event):
        values["request"] = latest_request(event)
    fields: Mapping[str, object] = event
    for name in _SESSION_FIELDS.intersection(fields):
        values[name] = fields[name]
    if facts:
        if facts.get("heldUp"):
            values["held_up"] = summary
        fact_values: Mapping[str, object] = facts
        for name in _SESSION_FACTS.intersection(fact_values):
            values[name] = fact_values[name]
    return values


def _ending_values(event: Event) -> dict[str, object]:
    """What an event at the edge of a turn contributes to `outcome_of`."""
    kind, event_id = event["kind"], event.get("id", "")
    if kind == "prompt":
        return {}
    if kind == "session":
        return {"opened": None}
    values: dict[str, object] = {}
    if outcome := event.get("facts", {}).get("outcome"):
        values["stated_outcome"] = outcome
    elif event.get("ok") is False:
        values["stated_outcome"] = "failed"
    if kind == "idle":
        values["idle"] = None
    elif kind == "end" and event_id.startswith("gone-"):
        values["gone"] = None
    elif kind == "end":
        is_closed = event_id.startswith("end") and event["summary"].startswith(CLOSING_SUMMARIES)
        values["end"] = "closed" if is_closed else "finished"
    return values
