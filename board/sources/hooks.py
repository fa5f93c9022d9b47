"""Takes a hook payload, live or spooled, through its CLI's translator into ingest."""

import itertools
import socket
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import parse_qsl

from board.core import fields
from board.core.event import BadEvent, Event, clean
from board.core.jsontext import decode
from board.ingest import Ingest
from board.registry import Registry
from board.session import Session
from board.sources.source import Delivery, Known, NotUnderstood, Rank, Source

_LABELS = ("agent", "name", "model", "task")
_MOST_KINDS_COUNTED = 50


class Hooks:
    def __init__(self, sources: Sequence[Source], registry: Registry, ingest: Ingest) -> None:
        self._registry = registry
        self._ingest = ingest
        self.clis = {source.name: source.hook_translator(self) for source in sources}
        self.not_understood: Counter[str] = Counter()
        self.last_heard: dict[str, float] = {}

    def receive(self, cli: str, body: bytes, context_query: str) -> tuple[Delivery, list[Event]]:
        """Gives the delivery as it was read, and the events that were made of it."""
        payload = decode(body)
        if type(payload) is not dict:
            raise BadEvent("a hook payload must be a JSON object")
        context = dict(parse_qsl(context_query))
        now = self._registry.clock()
        try:
            at = min(fields.timestamp(context["at"]), now + 60) if "at" in context else now
        except ValueError as error:
            raise BadEvent(f"'at' in the Board-Hook header {error}") from None
        self.last_heard[cli] = now
        delivery = Delivery(payload, at, context)
        try:
            events = [self.cleaned(event) for event in self.clis[cli](delivery)]
        except NotUnderstood as unknown:
            if len(self.not_understood) < _MOST_KINDS_COUNTED or f"{cli} {unknown}" in self.not_understood:
                self.not_understood[f"{cli} {unknown}"] += 1
            return delivery, []
        self._ingest.merge(events)
        return delivery, events

    def session(self, session_id: str) -> Session | None:
        return self._registry.opened(self._registry.marks.joins.row_of(session_id))

    def event(self, session_id: str, event_id: str) -> Event | None:
        session = self.session(session_id)
        return session.log.find(event_id) if session else None

    def family(self, session_id: str) -> list[Session]:
        session = self.session(session_id)
        return [session, *self._registry.descendants(session)] if session else []

    def cleaned(self, event: Event) -> Event:
        return clean(event, self._registry.masker)


def claim(known: Known, session_id: str, stem: str, key: str) -> Event:
    """The id, and the mark to store with it, for something that may happen again in the same words.

    A transcript numbers the occurrences. A hook takes the first that no other hook has taken. If hooks were
    connected late that is too early a one, and the transcript then supplies the rest.
    """
    for number in itertools.count(1):
        stored = known.event(session_id, f"{stem}-{number}")
        if stored is None or (stored.get("facts", {}).get("hook") in (None, key) and not stored.get("removed")):
            break
    return {"id": f"{stem}-{number}", "facts": {"hook": key}} | ({"ts": stored["ts"]} if stored else {})


def labels(delivery: Delivery) -> Event:
    """What the BOARD_* variables said of the run."""
    return {name: delivery.context[name] for name in _LABELS if name in delivery.context}


def whereabouts(delivery: Delivery, session: Session | None) -> Event:
    """The facts about the agent's process and terminal that the session does not hold yet."""
    context = delivery.context
    facts: Event = {name: context[name] for name in ("tty", "pane", "host") if name in context}
    if facts.get("host") == socket.gethostname():
        del facts["host"]
    pid = context.get("pid", "")
    held = session.digest.value("process") if session else None
    if pid.isascii() and pid.isdigit() and len(pid) < 10 and (held is None or held["pid"] != int(pid)):
        return facts | {"process": {"pid": int(pid), "seen": delivery.at, "namespace": context.get("pidns")}}
    return {name: value for name, value in facts.items() if session is None or session.digest.value(name) != value}


def calls_left_open(sessions: Iterable[Session], outcome: str, before: float) -> Iterator[Event]:
    """Closes the calls that will never get a result. One that turns up after all outranks the guess."""
    for session in sessions:
        for call_id, call in session.digest.open_calls.items():
            if call.ts <= before:
                facts = {"outcome": outcome, "rank": int(Rank.GUESSED_RESULT)}
                yield {"session": session.id, "id": call_id, "facts": facts} | (
                    {"ok": False} if outcome == "denied" else {}
                )


def left_unfinished(family: Sequence[Session], at: float) -> Iterator[Event]:
    """What ends with a session's process: its open calls, and its subagents with theirs."""
    yield from calls_left_open(family, "unfinished", at)
    for child in family[1:]:
        activity = child.digest.marks.get("activity")
        if activity and activity.value != "end" and activity.ts <= at:
            yield {"session": child.id, "id": "end", "ts": at, "kind": "end", "summary": "Ended with its parent"}
