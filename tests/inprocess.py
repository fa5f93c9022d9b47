"""The daemon's write path and loader on real files, with no server and a clock that the test moves."""

import asyncio
import shutil

from board.agents.catalog import worktree_folders
from board.engine import engine
from board.model.cleaning import clean_batch
from board.model.identity import Identity
from board.queries.interface import Filters, Search
from board.queries.local.queries import LocalQueries
from board.queries.search_syntax import parse_query
from board.system.config import Config
from board.system.home import Home


def at_once(query):
    """The answer to a query that must not wait for anything. It needs no event loop."""
    try:
        while query.send(None) is None:
            pass  # a pause between time slices
    except StopIteration as finished:
        return finished.value
    query.close()
    raise AssertionError("the query waited")


class Engine:
    def __init__(self, root, config=None):
        self.home = Home(root)
        self.home.create()
        self.config = config or Config()
        self.now = 1_800_000_000.0
        self._start()

    def _start(self):
        self.use(engine.Engine(self.home, self.config, lambda: self.now, worktree_folders()))
        self.loader.start(None)

    def use(self, parts):
        self.parts = parts
        self.registry, self.ingest, self.loader, self.index = parts.registry, parts.ingest, parts.loader, parts.index
        self.queries = LocalQueries(parts)

    def checkpoint(self):
        asyncio.run(self.loader.checkpoint())

    def close(self):
        self.parts.close()

    def restart(self, how="cleanly"):
        """`killed` skips the last checkpoint, and `without cache` deletes the cache."""
        if how == "cleanly":
            self.checkpoint()
        self.close()
        if how == "without cache":
            shutil.rmtree(self.home.cache)
        self._start()
        return self

    def send(self, *events):
        return self.ingest.post(clean_batch(list(events), self.registry.masker))

    def post(self, session="s", **fields):
        return self.send({"session": session, **fields})

    def launch(self, agent_id, **values):
        return at_once(self.parts.batches.launch(agent_id, Identity(**values)))

    def row(self, session="s"):
        found = self.registry.opened(session)
        return found and at_once(self.queries.row(session))

    def rows(self):
        return {row["id"]: row for row in at_once(self.queries.list_sessions(Filters(), 10**6)).rows}

    def usage(self, by, **filters):
        return at_once(self.queries.usage(by, Filters(**filters)))

    def events(self, session="s"):
        return self.registry.opened(session).log.page(10**6).events

    def run(self, work):
        async def to_the_end():
            try:
                return await work
            finally:
                self.parts.workers.close()

        return asyncio.run(to_the_end())

    def search(self, typed, limit=1000, cursor=None, **filters):
        return self.run(self.queries.search(Search(parse_query(typed), Filters(**filters), limit, cursor)))

    def found(self, typed, **options):
        return [(hit.session.id, hit.seq) for hit in self.search(typed, **options).hits]

    def summaries(self, session="s"):
        return [event["summary"] for event in self.events(session)]

    def log(self, session="s"):
        return self.home.sessions / f"{session}.jsonl"

    def sidecar(self, session="s"):
        return self.home.sessions / f"{session}.who.json"


RESTARTS = ("cleanly", "killed", "without cache")
