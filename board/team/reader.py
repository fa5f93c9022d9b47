"""Reads the team's sessions for the code in `queries/family/`."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from board.model.commits import GitResult
from board.model.event import Event
from board.model.identity import Identity
from board.model.state import SessionState
from board.model.status import StatusInfo
from board.model.suites import Moment
from board.model.tickets import ticket_in
from board.queries.family.reader import SessionInfo, SessionReader
from board.queries.interface import NoSuchSession, Unreadable
from board.queries.results.timelines import StoredLine
from board.store.jsonl import LogChanged
from board.store.ledger import Tally
from board.store.stats import SessionStats
from board.store.timeline import Timeline
from board.team.connecting import Connection
from board.team.database import Database
from board.team.logs import FoldedLogs, Holding, TeamLog
from board.team.roll_up import SUMS
from board.team.sessions import Stored, by_id, read_family

TALLY_SUMS = ", ".join(f"sum({name})" for name in SUMS[: len(Tally._fields)])
"""For a query of `session_usage`."""

_HOLDINGS = "SELECT id, key, generation, lines FROM holdings WHERE id = ANY(%s)"
_USAGE = f"""
SELECT session, model, {TALLY_SUMS} FROM session_usage WHERE session = ANY(%s) AND requests > 0 GROUP BY 1, 2 ORDER BY 2
"""


class TeamReaders:
    """Opens sessions as the database has them now."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._logs = FoldedLogs(database)

    async def of(self, choose: Callable[[Connection], list[Stored]]) -> list["TeamReader"]:
        """Readers that are not loaded yet."""
        return [TeamReader(found, self._logs) for found in await self._database.run(_read, choose)]

    async def find(self, session_id: str) -> "TeamReader | None":
        for reader in await self.of(lambda connection: [*by_id(connection, [session_id]).values()]):
            await reader.load()
            return reader
        return None

    async def open(self, session_id: str) -> "TeamReader":
        if (reader := await self.find(session_id)) is None:
            raise NoSuchSession(session_id)
        return reader

    async def open_family(self, session_id: str) -> list["TeamReader"]:
        family = await self.of(lambda connection: read_family(connection, session_id))
        for member in family:
            await member.load()
        return family


class _Found(NamedTuple):
    stored: Stored
    holding: Holding
    usage: dict[str, Tally]


def _read(connection: Connection, choose: Callable[[Connection], list[Stored]]) -> list[_Found]:
    """One snapshot keeps a summary from being paired with the lines of another generation."""
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        sessions = choose(connection)
        holdings = {row[0]: Holding(*row) for row in connection.execute(_HOLDINGS, [[one.id for one in sessions]])}
        usage: defaultdict[int, dict[str, Tally]] = defaultdict(dict)
        for key, model, *sums in connection.execute(_USAGE, [[one.key for one in sessions]]):
            usage[key][model] = Tally(*map(int, sums))
    return [_Found(one, holdings[one.id], usage[one.key]) for one in sessions]


class TeamReader(SessionReader):
    """A forwarded session. Its status, cost and names are its home's, and only the rest is folded from its lines."""

    _log: TeamLog

    def __init__(self, found: _Found, logs: FoldedLogs) -> None:
        self.stored, self.holding, self._usage = found
        self._summary = found.stored.summary
        self._logs = logs
        self._state = SessionState()

    @property
    def id(self) -> str:
        return self.stored.id

    @property
    def info(self) -> SessionInfo:
        told = self._summary
        identity = Identity(told.agent_id, told.agent_name, told.agent_model, told.task) if told.is_identified else None
        # A summary has no task for an unknown sender, but a ticket that the branch does not explain came from one.
        ticket_of_task = None if told.ticket == ticket_in(None, told.branch) else told.ticket
        return SessionInfo(
            id=self.id,
            label=told.label,
            title=told.title,
            project=told.project,
            owner=self.stored.owner,
            identity=identity,
            source=told.source,
            model=told.agent_model,
            task=told.task if identity else self._state.task or ticket_of_task,
            branch=told.branch,
            tags=told.tags,
            started=told.started,
            last=told.last,
            forwarded=told,
        )

    def status(self) -> StatusInfo:
        told = self._summary
        return StatusInfo(told.status, told.status_since, told.running or told.waiting_for)

    def usage(self) -> Mapping[str, Tally]:
        return self._usage

    def has_made(self, at: Moment, result: GitResult) -> bool:
        return (at.seq, at.step) not in self._summary.copied_git

    async def load(self, *, with_timeline: bool = True) -> None:
        self._log = await self._logs.log_of(self.holding)
        self._state = self._log.summary.state

    def given_title(self) -> str | None:
        title = self._summary.title
        return None if title == (self._state.title or self._state.first_prompt_summary) else title

    @property
    def state(self) -> SessionState:
        return self._state

    @property
    def stats(self) -> SessionStats:
        return self._log.stats

    def timeline(self) -> Timeline:
        return self._log.timeline()

    def cursor(self) -> str:
        return self._log.cursor()

    async def read(self, seqs: Sequence[int]) -> list[Event]:
        with _as_unreadable():
            return await self._log.events(seqs)

    async def read_available(self, seqs: Sequence[int]) -> dict[int, Event]:
        try:
            events = await self._log.events([seq for seq in seqs if self.timeline().has(seq)])
        except LogChanged:
            return {}
        return {event["seq"]: event for event in events}

    async def stored_after(self, cursor: str, limit: int) -> list[StoredLine] | None:
        with _as_unreadable():
            lines = await self._log.lines_after(cursor, limit)
        return None if lines is None else [StoredLine(*line) for line in lines]


@contextlib.contextmanager
def _as_unreadable() -> Iterator[None]:
    try:
        yield
    except LogChanged:
        raise Unreadable("the session's home has just replaced or deleted its log") from None
