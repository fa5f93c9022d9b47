"""Every driven session: who may see it, how many run at once, and what becomes of it when nobody asks."""

import asyncio
import contextlib
import uuid
from collections.abc import Collection, Coroutine, Sequence, Set
from typing import Any, NamedTuple, TypeVar

from board.agents.shared.json_values import as_object
from board.agents.shared.project import project_of
from board.engine.approvals import Approvals
from board.engine.ingest import Ingest, NotStored
from board.engine.registry import Registry
from board.model import fields
from board.model.event import Event
from board.receivers.driven.errors import CLOSED, Closed, NotFound, Refused, Unavailable
from board.receivers.driven.folders import Folders
from board.receivers.driven.records import Record, Records
from board.receivers.driven.row import SOURCE_NAME, Row
from board.receivers.driven.session import START_SECONDS, DrivenSession, Result, Setting
from board.receivers.driven.uploads import Uploads
from board.store.tokens import Tokens
from board.system.config import Config
from board.system.home import Home

T = TypeVar("T")

_STOP_SECONDS = 3


class App(NamedTuple):
    """The token that calls."""

    name: str
    token_hash: str


class Order(NamedTuple):
    """What a new session is to be."""

    agent: str
    model: str | None
    meta: Any


class Ask(NamedTuple):
    """What a turn is to be."""

    texts: Sequence[str]
    files: Sequence[str]
    seconds: float


class DrivenSessions:
    def __init__(
        self, home: Home, config: Config, registry: Registry, ingest: Ingest, approvals: Approvals, tokens: Tokens
    ) -> None:
        self.uploads = Uploads(home, registry.clock)
        self._limits = config.driven
        self._registry = registry
        self._ingest = ingest
        self._tokens = tokens
        self._records = Records(home.state, ingest)
        self._folders = Folders(config.driven.folders, home.work)
        self._setting = Setting(config.drivable(), self._folders, self._records, approvals, self._check_room)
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

    async def create(self, app: App, order: Order) -> Record:
        return (await self._seen_through(self._create(app, order, START_SECONDS))).record

    async def take_turn(self, app: App, session_id: str, ask: Ask) -> Result:
        session = self._open.get(self.find(app, session_id).id)
        if session is None:
            raise Closed(CLOSED)
        return await self._seen_through(self._take_turn(session, ask))

    async def run(self, app: App, order: Order, ask: Ask) -> Result:
        self.uploads.check(app.token_hash, ask.files)
        return await self._seen_through(self._run(app, order, ask))

    async def close(self, session_id: str, summary: str) -> bool:
        """False if it was closed already."""
        session = self._open.get(session_id)
        return session is not None and await self._seen_through(self._close(session, summary))

    def take_up(self) -> None:
        """At a start: the turns that the last daemon never finished."""
        for session in self._open.values():
            if session.row.is_mid_turn():
                session.row.fail("The board stopped during this turn")

    async def tidy(self) -> None:
        self.uploads.expire()
        for session in list(self._open.values()):
            if reason := self._reason_to_close(session):
                await self.close(session.record.id, reason)
            else:
                await self._seen_through(session.notice_loss())

    async def stop(self) -> None:
        """Ends every agent. One that is still starting when the time is up is left to its warden."""
        ending = [*self._work, *(asyncio.create_task(session.suspend()) for session in self._open.values())]
        if ending:
            await asyncio.wait(ending, timeout=_STOP_SECONDS)
        for task in ending:
            task.cancel()

    async def close_among(self, session_ids: Collection[str]) -> None:
        """Before they are forgotten, which must also work on a full disk."""
        for session_id in session_ids:
            with contextlib.suppress(NotStored):
                await self.close(session_id, "Closed to be forgotten")

    def drop(self, session_ids: Collection[str]) -> None:
        """Their records and the files that they were given. May raise OSError."""
        self.uploads.drop_those_of(session_ids)
        self._records.erase(session_ids)
        for session_id in session_ids:
            self._open.pop(session_id, None)

    async def delete_folders(self, session_ids: Collection[str]) -> None:
        await asyncio.to_thread(self._folders.delete, session_ids)

    def _session(self, record: Record) -> DrivenSession:
        return DrivenSession(record, Row(record, self._registry, self._ingest), self._setting)

    def _check_room(self) -> None:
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
        is_idle = self._registry.clock() - session.used_at >= self._limits.idle_minutes * 60
        return f"Closed after {self._limits.idle_minutes:g} minutes with no turn" if is_idle else None

    async def _seen_through(self, work: Coroutine[Any, Any, T]) -> T:
        """A request that is cut off must not leave an agent half started, or a turn half told."""
        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(self._note_done)
        await asyncio.wait([task])
        return task.result()

    def _note_done(self, task: asyncio.Task[Any]) -> None:
        self._work.discard(task)
        if not task.cancelled():
            task.exception()  # it is on the row, even where nobody waits for it any more

    async def _create(self, app: App, order: Order, seconds: float, is_throwaway: bool = False) -> DrivenSession:
        if order.agent not in self._setting.agents:
            known = ", ".join(sorted(self._setting.agents))
            raise Refused(f"unknown agent {order.agent[:64]!r}: config.toml names {known}")
        name, task, cwd = (_text_in(order.meta, key) for key in ("name", "task", "cwd"))
        cwd = cwd and self._folders.allowed(cwd)
        self._check_room()
        now = int(self._registry.clock())
        record = Record(str(uuid.uuid4()), order.agent, app.name, app.token_hash, now, cwd, order.model, is_throwaway)
        session = self._session(record)
        session.row.launch(name, task)
        session.row.write(self._opening(record, order.meta))
        self._records.save(record)
        self._open[record.id] = session
        try:
            await session.start(seconds)
        except Exception:
            self._open.pop(record.id, None)
            self._folders.remove_if_empty(record.id)
            with contextlib.suppress(OSError, NotStored):
                self._records.erase([record.id])
                session.row.part()
            raise
        return session

    def _opening(self, record: Record, meta: Any) -> Event:
        return {
            "kind": "session",
            "summary": f"{record.app_name} started {record.agent}",
            "source": SOURCE_NAME,
            "cwd": record.cwd or self._folders.own(record.id),
            "facts": {"project": project_of(record.cwd) if record.cwd else record.app_name},
            "extra": {"meta": meta},
        }

    async def _take_turn(self, session: DrivenSession, ask: Ask) -> Result:
        files = self.uploads.hand_to(session.record.id, session.record.owner, ask.files)
        return await session.take_turn([*({"type": "text", "text": text} for text in ask.texts), *files], ask.seconds)

    async def _run(self, app: App, order: Order, ask: Ask) -> Result:
        session = await self._create(app, order, min(START_SECONDS, ask.seconds), is_throwaway=True)
        try:
            return await self._take_turn(session, ask)
        finally:
            await self._close(session, "Closed")

    async def _close(self, session: DrivenSession, summary: str) -> bool:
        was_open = await session.close(summary)
        self._open.pop(session.record.id, None)
        return was_open


def _text_in(meta: Any, key: str) -> str | None:
    value = as_object(meta).get(key)
    try:
        return None if value is None else fields.word(value)
    except ValueError as error:
        raise Refused(f"'meta.{key}' {error}") from None
