"""An answer says that it is complete only if it was so when its query began."""

import asyncio

import httpx2
import pytest

from board.daemon import Daemon, Options
from board.system.config import Config
from board.system.home import Home
from board.web.app import create_app


@pytest.mark.parametrize(
    ("path", "query", "warning"),
    [
        ("/api/sessions", "list_sessions", '"caughtUp":false'),
        ("/api/search?q=walrus", "search", '"caughtUp":false'),
        ("/api/usage", "usage", '"caughtUp":false'),
        ("/api/report", "report", '"caughtUp":false'),
        ("/api/file-activity?path=/a", "file_activity", '"caughtUp":false'),
        ("/search?q=walrus", "search", 'id="incomplete"'),
    ],
)
def test_an_import_that_ends_during_a_query_leaves_its_answer_incomplete(tmp_path, monkeypatch, path, query, warning):
    (home := Home(tmp_path / "board")).create()
    daemon = Daemon(home, Config(), Options(follow=False))
    answer = getattr(daemon.queries, query)

    async def answer_while_the_import_ends(*arguments):
        result = await answer(*arguments)
        monkeypatch.setattr(Daemon, "has_all_history", True)
        return result

    async def ask_twice():
        transport = httpx2.ASGITransport(create_app(daemon))
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return [(await client.get(path)).raise_for_status().text for _ in range(2)]

    monkeypatch.setattr(Daemon, "has_all_history", False)
    monkeypatch.setattr(daemon.queries, query, answer_while_the_import_ends)
    replies = asyncio.run(ask_twice())
    daemon.engine.close()
    assert [warning in reply for reply in replies] == [True, False]
