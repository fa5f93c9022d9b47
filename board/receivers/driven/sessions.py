"""All driven sessions: which token owns each, how many agents run at once, and when an unused session closes."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import uuid
from collections.abc import Collection, Coroutine, Sequence, Set
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from board.agents.shared.json_values import as_object
from board.agents.shared.project import project_facts
from board.engine.engine import Engine
from board.engine.ingest import NotStored
from board.model import fields
from board.model.event import JSONObject
from board.receivers.driven.config import START_SECONDS, SessionContext, drivable_agents
from board.receivers.driven.errors import CLOSED, Closed, NotFound, Refused, Unavailable
from board.receivers.driven.folders import Folders
from board.receivers.driven.records import SOURCE_NAME, Record, Records
from board.receivers.driven.uploads import Uploads
from board.store.tokens import Tokens

if TYPE_CHECKING:
    from board.receivers.driven.session import DrivenSession, TurnResult

T = TypeVar("T")

_STOP_SECONDS = 3


class App(NamedTuple):
    """A program that drives agents, known by its token."""

    name: str
    token_hash: str


class SessionRequest(NamedTuple):
    """What a program asks for when it creates a session."""

    agent: str
    model: str | None
    meta: object


class TurnRequest(NamedTuple):
    """The prompt of a turn, with its uploaded files and its time limit."""

    texts: Sequence[str]
    files: Sequence[str]
    seconds: float


class DrivenSessions:
    """Creates, finds and closes driven sessions, and holds the open ones."""

    def __init__(self, engine: Engine, tokens: Tokens) -> None:
        home, config = engine.home, engine.config
        self.uploads = Uploads(home, engine.registry.clock)
        self._limits = config.driven
        self._engine = engine
        self._clock = engine.registry.clock
        self._tokens = tokens
        self._records = Records(home.state, engine.ingest)
        self._folders = Folders(config.driven.folders, home.work)
        agents = functools.partial(drivable_agents, config)
        self._context = SessionContext(agents, self._folders, self._records, engine.approvals, self._check_capacity)
        self._open = {record.id: self._session(record) for record in self._records if record.closed_at is None}
        self._work: set[asyncio.Task[Any]] = set()

    def owned_by(self, app: App) -> list[Record]:
        return [record for record in self._records if record.owner == app.token_hash and not record.is_throwaway]

    def find(self, app: App, session_id: str) -> Record:
        record = self._records.get(session_id)
        if record is None or record.owner != app.token_hash:
            raise NotFound("session not found")
        return record

    def open_session(self, session_id: str) -> DrivenSession | None:
        return self._open.get(session_id)

    def open_ids(self) -> Set[str]:
        return self._open.keys()

    async def create(self, app: App, request: SessionRequest) -> Record:
        return (await self._run_to_completion(self._create(app, request, START_SECONDS))).record

    async def take_turn(self, app: App, session_id: str, turn: TurnRequest) -> TurnResult:
        session = self._open.get(self.find(app, session_id).id)
        if session is None:
            raise Closed(CLOSED)
        return await self._run_to_completion(self._take_turn(session, turn))

    async def run(self, app: App, request: SessionRequest, turn: TurnRequest) -> TurnResult:
        self.uploads.check(app.token_hash, turn.files)
        return await self._run_to_completion(self._run(app, request, turn))

    async def close(self, session_id: str, summary: str) -> bool:
        """Returns False if the session was closed already."""
        session = self._open.get(session_id)
        return session is not None and await self._run_to_completion(self._close(session, summary))

    def fail_unfinished_turns(self) -> None:
        """Called at a start. A session whose log is still being loaded is dealt with by `tidy`, or its next turn."""
        for session in self._open.values():
            session.may_have_unfinished_turn = True
            session.fail_unfinished_turn()

    async def tidy(self) -> None:
        self.uploads.expire()
        for session in list(self._open.values()):
            session.fail_unfinished_turn()
            if reason := self._reason_to_close(session):
                await self.close(session.record.id, reason)
            else:
                await self._run_to_completion(session.report_exit())

    async def stop(self) -> None:
        """Ends every agent. An agent that is still starting when the time is up is left to its watchdog."""
        ending = [*self._work, *(asyncio.create_task(session.suspend()) for session in self._open.values())]
        if ending:
            await asyncio.wait(ending, timeout=_STOP_SECONDS)
        for task in ending:
            task.cancel()

    async def close_among(self, session_ids: Collection[str]) -> None:
        """Closes sessions before they are forgotten. That must work on a full disk, so write errors are ignored."""
        for session_id in session_ids:
            with contextlib.suppress(NotStored):
                await self.close(session_id, "Closed to be forgotten")

    def drop(self, session_ids: Collection[str]) -> None:
        """Deletes these sessions' records, and the uploads that they were given. May raise OSError."""
        self.uploads.delete_for_sessions(session_ids)
        self._records.erase(session_ids)
        for session_id in session_ids:
            self._open.pop(session_id, None)

    async def delete_folders(self, session_ids: Collection[str]) -> None:
        await asyncio.to_thread(self._folders.delete, session_ids)

    def _session(self, record: Record) -> DrivenSession:
        # Most boards drive no agent, and so never import this code.
        from board.receivers.driven.session import DrivenSession
        from board.receivers.driven.writer import SessionWriter

        return DrivenSession(record, SessionWriter(record, self._engine), self._context)

    def _check_capacity(self) -> None:
        if sum(session.has_agent for session in self._open.values()) >= self._limits.max_agents:
            raise Unavailable(
                f"too many agents are running ({self._limits.max_agents}): "
                "close a session, or raise driven.max_agents in config.toml"
            )

    def _reason_to_close(self, session: DrivenSession) -> str | None:
        if self._tokens.find(session.record.owner) is None:
            return "Closed, since its token was revoked"
        if session.is_busy:
            return None
        if session.record.is_throwaway:
            return "Closed"
        is_idle = self._clock() - session.used_at >= self._limits.idle_minutes * 60
        return f"Closed after {self._limits.idle_minutes:g} minutes with no turn" if is_idle else None

    async def _run_to_completion(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs the work in its own task, so that a cancelled request leaves no start or turn half done."""
        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(self._on_done)
        await asyncio.wait([task])
        return task.result()

    def _on_done(self, task: asyncio.Task[Any]) -> None:
        self._work.discard(task)
        if not task.cancelled():
            task.exception()  # marks the error as handled: it is in the session's log even if no request waits for it

    async def _create(
        self, app: App, request: SessionRequest, seconds: float, is_throwaway: bool = False
    ) -> DrivenSession:
        if request.agent not in self._context.agents():
            known = ", ".join(sorted(self._context.agents()))
            raise Refused(f"unknown agent {request.agent[:64]!r}: config.toml names {known}")
        name, task, cwd = (_text_in(request.meta, key) for key in ("name", "task", "cwd"))
        cwd = cwd and self._folders.allowed(cwd)
        self._check_capacity()
        now = int(self._clock())
        record = Record(
            str(uuid.uuid4()), request.agent, app.name, app.token_hash, now, cwd, request.model, is_throwaway
        )
        session = self._session(record)
        session.writer.launch(name, task)
        session.writer.write(self._opening_event(record, request.meta))
        self._records.save(record)
        self._open[record.id] = session
        try:
            await session.start(seconds)
        except Exception:
            self._open.pop(record.id, None)
            self._folders.remove_if_empty(record.id)
            with contextlib.suppress(OSError, NotStored):
                self._records.erase([record.id])
                session.writer.end_join()
            raise
        return session

    def _opening_event(self, record: Record, meta: object) -> JSONObject:
        """Plain JSON, because a RawEvent has no `extra`."""
        return {
            "kind": "session",
            "summary": f"{record.app_name} started {record.agent}",
            "source": SOURCE_NAME,
            "cwd": record.cwd or self._folders.own(record.id),
            "facts": project_facts(record.cwd) if record.cwd else {"project": record.app_name},
            "extra": {"meta": meta},
        }

    async def _take_turn(self, session: DrivenSession, turn: TurnRequest) -> TurnResult:
        files = self.uploads.attach(session.record.id, session.record.owner, turn.files)
        return await session.take_turn([*({"type": "text", "text": text} for text in turn.texts), *files], turn.seconds)

    async def _run(self, app: App, request: SessionRequest, turn: TurnRequest) -> TurnResult:
        session = await self._create(app, request, min(START_SECONDS, turn.seconds), is_throwaway=True)
        try:
            return await self._take_turn(session, turn)
        finally:
            await self._close(session, "Closed")

    async def _close(self, session: DrivenSession, summary: str) -> bool:
        was_open = await session.close(summary)
        self._open.pop(session.record.id, None)
        return was_open


def _text_in(meta: object, key: str) -> str | None:
    value = as_object(meta).get(key)
    try:
        return None if value is None else fields.word(value)
    except ValueError as error:
        raise Refused(f"'meta.{key}' {error}") from None
