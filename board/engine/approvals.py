"""Holds the permission requests that wait for the owner, and gives each at most one answer.

The requests are kept in memory only, so a restart neither allows nor denies any. A hook that still waits asks again.
"""

import asyncio
import secrets
from collections.abc import Callable
from typing import NamedTuple

from board.engine.ingest import Ingest
from board.engine.registry import Registry
from board.model.cleaning import clean
from board.model.event import RawEvent
from board.model.permission import Proposal, Question, as_shown

_CHECK_EVERY_SECONDS = 0.1


class NoLongerOpen(Exception):
    """The request was already answered, withdrawn or timed out."""


class NotShownWhole(Exception):
    """The owner was not shown all of the request, and so cannot allow it."""


class Answer(NamedTuple):
    """The owner's decision, the reason, and the name of the token that gave it."""

    is_allowed: bool
    reason: str
    by: str


class _OpenQuestion(NamedTuple):
    question: Question
    answer: asyncio.Future[Answer]
    is_open: Callable[[], bool]


class Approvals:
    """The open permission requests of all sessions."""

    def __init__(self, registry: Registry, ingest: Ingest) -> None:
        self._registry = registry
        self._ingest = ingest
        self._open_questions: dict[str, _OpenQuestion] = {}

    def questions(self) -> list[Question]:
        """Oldest first."""
        return [entry.question for entry in self._open_questions.values() if entry.is_open()]

    async def ask(
        self, session_id: str, wait_id: str, proposal: Proposal, is_moot: Callable[[], bool] = lambda: False
    ) -> Answer | None:
        """Asks the owner about a stored `wait` event, and waits for the answer.

        Returns None if `is_moot` becomes true or the session is deleted first. Cancelling withdraws the question.
        """
        session = self._registry.opened(session_id)
        wait = session and session.log.find(wait_id)
        if not session or not wait or session.forwarded:
            return None
        shown, withheld = as_shown(proposal, self._registry.masker)
        question = Question(secrets.token_hex(12), session_id, wait_id, wait["ts"], wait["summary"], shown, withheld)
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()

        def is_open() -> bool:
            return not answer.done() and self._registry.get(session_id) is session and not is_moot()

        self._open_questions[question.id] = _OpenQuestion(question, answer, is_open)
        session.questions += (question,)
        self._registry.changed(session)
        try:
            while is_open():
                await asyncio.wait([answer], timeout=_CHECK_EVERY_SECONDS)
            return answer.result() if answer.done() else None
        finally:
            del self._open_questions[question.id]
            session.questions = tuple(other for other in session.questions if other is not question)
            self._registry.changed(session)

    def answer(self, question_id: str, answer: Answer) -> None:
        """The answer is logged first. If that raises NotStored, the question stays open."""
        entry = self._open_questions.get(question_id)
        if entry is None or not entry.is_open():
            raise NoLongerOpen("this request is no longer open: it was answered, withdrawn or timed out")
        if answer.is_allowed and entry.question.withheld:
            raise NotShownWhole(f"this request cannot be allowed from the board: {entry.question.withheld}")
        self._ingest.merge([clean(event, self._registry.masker) for event in self._record(entry.question, answer)])
        entry.answer.set_result(answer)

    def _record(self, question: Question, answer: Answer) -> list[RawEvent]:
        session, now = self._registry.open(question.session), self._registry.clock()
        call = (session.log.find(question.wait) or {}).get("facts", {}).get("call")
        verb = "Allowed" if answer.is_allowed else "Denied"
        events: list[RawEvent] = [
            {"id": question.wait, "duration": round(max(0, now - question.since), 3)},
            {
                "id": f"answer-{question.id}",
                "kind": "other",
                "summary": f"{verb} from the board: {question.summary.removeprefix('wants to ')}",
                "detail": answer.reason or None,
                "facts": {"answer": {"decision": "allow" if answer.is_allowed else "deny", "by": answer.by}},
            },
        ]
        if answer.is_allowed and call in session.state.open_calls:
            events.append({"id": call, "facts": {"started": now}})
        return [event | {"session": session.id} for event in events]
