"""The fixture `store`, with which one test of `Queries` runs against the local board and against a team's.

A test writes its history as it would to an `engine`. At a team's board, each question first forwards what is new, and
then asks PostgreSQL. Questions and answers name sessions by their ids at home, so the same assertions hold for both.
"""

import contextlib
import dataclasses
import inspect
import re

import pytest
from anyio.from_thread import start_blocking_portal

from board.model.forwarding import ID_PREFIX
from board.queries.interface import Filters, Search
from board.team.database import Database
from board.team.queries import TeamQueries
from tests.forwarding import Forwarding
from tests.inprocess import Engine
from tests.team.members import Member

OWNER = "ana"
_OPAQUE_ID = re.compile(ID_PREFIX + "[0-9a-f]{24}")


class Team:
    """`ask` waits for the answer of a `TeamQueries`, which runs on an event loop in another thread."""

    def __init__(self, portal, database):
        self.portal, self.database = portal, database
        self.now = 1_800_000_000.0
        self.queries = TeamQueries(database, lambda: self.now)

    def ask(self, question, *arguments, **options):
        return self.portal.call(lambda: getattr(self.queries, question)(*arguments, **options))


@contextlib.contextmanager
def opened_team(database_url):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Database(database_url).opened()) as opened,
    ):
        yield Team(portal, opened)


@pytest.fixture
def team(database_url):
    with opened_team(database_url) as team:
        yield team


@pytest.fixture(params=["local", "team"])
def store(request, tmp_path):
    if request.param == "local":
        store = Engine(tmp_path / "board")
    else:
        store = ForwardingEngine(tmp_path / "board", request.getfixturevalue("team"), request.getfixturevalue("sql"))
    store.is_team = request.param == "team"
    store.you = OWNER if store.is_team else "You"
    yield store
    store.close()


class ForwardingEngine(Engine):
    """Its `queries` are those of the team's board to which it forwards. `local` are its own."""

    def __init__(self, root, team, sql):
        self.team, self.member = team, None
        super().__init__(root)
        self.member = Member(sql, OWNER, self)

    def use(self, parts):
        super().use(parts)
        self.local, self.queries = self.queries, _QueriesAtTeam(self)
        if self.member:
            self.member.forwarding = Forwarding(self, held=self.member.forwarding.held)


class _QueriesAtTeam:
    def __init__(self, engine):
        self._engine = engine
        self._ids_at_home = {}

    def summaries(self):
        return self._engine.local.summaries()

    def now(self):
        return self._engine.now

    def __getattr__(self, question):
        async def answer(*arguments, **options):
            engine = self._engine
            engine.member.forward()
            engine.team.now = engine.now
            for session_id in engine.member.forwarding.held:
                self._id_at_team(session_id)
            given = inspect.signature(getattr(engine.team.queries, question)).bind(*arguments, **options).arguments
            found = engine.team.ask(question, **{name: self._at_team(name, value) for name, value in given.items()})
            return self._chunks(found) if inspect.isasyncgen(found) else self._at_home(found)

        return answer

    async def _chunks(self, chunks):
        async def joined():
            return b"".join([chunk async for chunk in chunks])

        yield self._at_home(self._engine.team.portal.call(joined).decode()).encode()

    def _id_at_team(self, session_id):
        opaque = self._engine.member.id_of(session_id)
        self._ids_at_home[opaque] = session_id
        return opaque

    def _at_team(self, name, value):
        if name == "session_id":
            return self._id_at_team(value)
        if name == "session_ids":
            return list(map(self._id_at_team, value))
        if name == "cursor" and isinstance(value, tuple):
            return tuple(self._id_at_team(part) if isinstance(part, str) else part for part in value)
        if isinstance(value, Filters):
            return dataclasses.replace(value, session=frozenset(map(self._id_at_team, value.session)))
        if isinstance(value, Search):
            return Search(*(self._at_team(*field) for field in value._asdict().items()))
        return value

    def _at_home(self, value):
        if isinstance(value, str):
            return _OPAQUE_ID.sub(lambda found: self._ids_at_home.get(found[0], found[0]), value)
        if isinstance(value, dict):
            return {self._at_home(key): self._at_home(item) for key, item in value.items()}
        if isinstance(value, list | tuple | set):
            return getattr(value, "_make", type(value))(map(self._at_home, value))
        return value
