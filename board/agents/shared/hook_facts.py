"""What hook handlers work out from a delivery and the stored session: ids, labels and the calls left open."""

import itertools
import socket
from collections.abc import Iterable, Iterator, Sequence

from board.agents.shared.hook_payloads import Delivery, SessionLookup
from board.engine.session import Session
from board.model.event import RawEvent
from board.model.revision import Rank

_LABELS = ("agent", "name", "model", "task")


def claim(lookup: SessionLookup, session_id: str, stem: str, key: str) -> RawEvent:
    """The id, and the mark to store with it, for something that may happen again in the same words.

    A transcript numbers the occurrences. A hook takes the first that no other hook has taken. If hooks were
    connected late that is too early a one, and the transcript then supplies the rest.
    """
    for number in itertools.count(1):
        stored = lookup.event(session_id, f"{stem}-{number}")
        if stored is None or (stored.get("facts", {}).get("hook") in (None, key) and not stored.get("removed")):
            break
    return {"id": f"{stem}-{number}", "facts": {"hook": key}} | ({"ts": stored["ts"]} if stored else {})


def labels(delivery: Delivery) -> RawEvent:
    """What the BOARD_* variables said of the run."""
    return {name: delivery.context[name] for name in _LABELS if name in delivery.context}


def whereabouts(delivery: Delivery, session: Session | None) -> RawEvent:
    """The facts about the agent's process and terminal that the session does not hold yet."""
    context = delivery.context
    facts: RawEvent = {name: context[name] for name in ("tty", "pane", "host") if name in context}
    if facts.get("host") == socket.gethostname():
        del facts["host"]
    pid = context.get("pid", "")
    held = session.state.process if session else None
    if pid.isascii() and pid.isdigit() and len(pid) < 10 and (held is None or held["pid"] != int(pid)):
        return facts | {"process": {"pid": int(pid), "seen": delivery.at, "namespace": context.get("pidns")}}
    return {name: value for name, value in facts.items() if session is None or getattr(session.state, name) != value}


def calls_left_open(sessions: Iterable[Session], outcome: str, before: float) -> Iterator[RawEvent]:
    """Closes the calls that will never get a result. One that turns up after all outranks the guess."""
    for session in sessions:
        for call_id, call in session.state.open_calls.items():
            if call.ts <= before:
                facts = {"outcome": outcome, "rank": int(Rank.GUESSED_RESULT)}
                yield {"session": session.id, "id": call_id, "facts": facts} | (
                    {"ok": False} if outcome == "denied" else {}
                )


def left_unfinished(family: Sequence[Session], at: float) -> Iterator[RawEvent]:
    """What ends with a session's process: its open calls, and its subagents with theirs."""
    yield from calls_left_open(family, "unfinished", at)
    for child in family[1:]:
        activity = child.state.activity
        if activity and activity.value != "end" and activity.ts <= at:
            yield {"session": child.id, "id": "end", "ts": at, "kind": "end", "summary": "Ended with its parent"}
