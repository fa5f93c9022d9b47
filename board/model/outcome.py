"""How a session's last turn ended. Rows, pages, commands and alerts all take it from `outcome_of`."""

from typing import Literal, get_args

from board.model.state import Entry, Line, SessionState
from board.model.status import Status

TurnOutcome = Literal["done", "failed", "interrupted", "died"]

OUTCOMES: tuple[TurnOutcome, ...] = get_args(TurnOutcome)

_BY_KIND: dict[str, TurnOutcome] = {"error": "failed", "report": "done"}


def outcome_of(state: SessionState, status: Status) -> TurnOutcome | None:
    """None while the session works or waits, and where its events do not show how the turn ended.

    Only the last work and what follows it count. So closing or resuming a session does not change its outcome.
    """
    if status in ("working", "waiting"):
        return None
    work = state.doing
    stated, idle = state.stated_outcome, state.idle
    if stated and (work is None or not work.is_after(stated)):
        # A process is found gone before all of its transcript is read, which may then show that the turn had ended.
        is_disproved = stated.value == "died" and idle and idle.is_after(work) and idle.seq > stated.seq
        if not (is_disproved and stated.is_after(idle)):
            return next((outcome for outcome in OUTCOMES if outcome == stated.value), None)
    if work and work.value["kind"] in _BY_KIND:
        return _BY_KIND[work.value["kind"]]
    if idle and idle.is_after(work):
        return None if work is None and state.opened else "done"
    return _cut_short(state, work) if work else None


def open_question(state: SessionState, status: Status) -> str | None:
    """The question to the owner with which the last turn ended. A subagent's question is to its parent."""
    question, idle = state.question, state.idle
    if question is None or state.parent or state.doing is None or state.doing.is_after(question):
        return None
    if status in ("working", "waiting"):
        # A session whose own turn has ended still counts as working while a subagent does.
        has_ended = state.doing.value["kind"] == "report" or (idle is not None and idle.is_after(question))
        if not has_ended:
            return None
    return question.value if outcome_of(state, "idle") in ("done", None) else None


def _cut_short(state: SessionState, work: Entry[Line]) -> TurnOutcome | None:
    """The outcome of a turn that has no end of its own."""
    kind, gone, end, opened = work.value["kind"], state.gone, state.end, state.opened
    ending = gone if gone and gone.is_after(work) else end
    if ending is None or not ending.is_after(work) or (opened and opened.is_after(work) and ending.is_after(opened)):
        return None
    if ending is end and end.value == "finished":
        return None if kind == "wait" else "done"  # nothing shows that the wait was answered
    # A message may be the whole answer, since some agents do not record the end of a turn. A prompt or a note may be
    # a command such as /exit, which starts no turn.
    if kind in ("message", "prompt", "other"):
        return None
    return "died" if ending is gone else "interrupted"
