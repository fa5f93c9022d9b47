"""The schema, the pool and the listener, on a real PostgreSQL."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from board.team import database as link
from board.team import schema
from board.team.announcing import announce_sessions
from board.team.connecting import DatabaseDown, SetupError, checked_address, connected
from board.team.database import ANYTHING, Database


def prepare(url):
    with connected(checked_address(url)) as connection:
        schema.prepare(connection)


def test_servers_that_start_together_make_the_schema_once(postgres):
    url, together = postgres.create_database("empty"), threading.Barrier(4)

    def start(_):
        with connected(checked_address(url)) as connection:
            together.wait()
            schema.prepare(connection)
            return connection.execute("SELECT version, (SELECT count(*) FROM settings) FROM migrations").fetchall()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(start, range(4))) == [[(1, 1)]] * 4
    prepare(f"{url}&options=-cdefault_transaction_read_only%3Don")


def test_a_database_that_will_not_do_is_refused_with_the_cause(postgres, database_url, sql, monkeypatch):
    postgres.as_superuser("CREATE DATABASE latin OWNER board ENCODING LATIN1 TEMPLATE template0")
    with pytest.raises(SetupError, match="encoding is LATIN1"):
        prepare(postgres.url("latin"))
    with pytest.raises(SetupError, match="make it the owner"):
        prepare(postgres.url("postgres"))
    sql.execute("INSERT INTO migrations VALUES (99, now())")

    async def serve():
        async with Database(database_url).opened():
            pass

    with pytest.raises(SetupError, match="version 99 of the schema"):
        asyncio.run(serve())
    monkeypatch.setattr(schema, "OLDEST_POSTGRESQL", 99)
    with pytest.raises(SetupError, match=r"needs PostgreSQL 99 or later, and this is \d\d"):
        prepare(database_url)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "mysql://ana:hunter2@127.0.0.1/board",
        "postgresql://ana:x@hunter2@127.0.0.1/board",
        "postgresql://ana:hunter2/x@127.0.0.1/board",
        "postgresql://ana:12/hunter2@127.0.0.1/board",
        "postgresql://ana:hunter2%zz@127.0.0.1/board",
        "postgresql://ana:hunter2@127.0.0.1/board?colour=red",
    ],
)
def test_a_bad_address_is_refused_without_its_password(url):
    with pytest.raises(SetupError, match="not of the form") as refusal:
        checked_address(url)
    assert "hunter2" not in str(refusal.value)


def test_a_server_fails_while_the_database_is_down_and_recovers_by_itself(postgres, database_url):
    async def scenario():
        async with Database(database_url).opened() as database, asyncio.timeout(60):
            with database.subscribe() as everything, database.subscribe("fwd-1") as one:
                many = {f"fwd-{number:024}" for number in range(600)}
                await database.run(announce_sessions, many)
                while many:
                    many -= await everything.changes()

                await asyncio.to_thread(postgres.kill)
                try:
                    for _ in range(3):
                        with pytest.raises(DatabaseDown):
                            await database.fetch("SELECT 1")
                    assert (await everything.changes(), await one.changes()) == ({ANYTHING}, {"fwd-1"})
                finally:
                    await asyncio.to_thread(postgres.start)
                assert (await everything.changes(), await one.changes()) == ({ANYTHING}, {"fwd-1"})
                assert await asyncio.gather(*(database.fetch("SELECT 1") for _ in range(20))) == [[(1,)]] * 20
                await database.run(announce_sessions, ["fwd-2"])
                assert await everything.changes() == {"fwd-2"}

    asyncio.run(scenario())


def test_a_server_gives_up_on_a_database_that_hangs_or_has_changed_its_schema(postgres, database_url, sql, monkeypatch):
    monkeypatch.setattr(link, "_PING_SECONDS", 0.05)
    monkeypatch.setattr(link, "_PATIENCE_SECONDS", 0.5)

    async def scenario():
        async with Database(database_url).opened() as database, asyncio.timeout(60):

            async def until(is_so):
                while not is_so(database.failure):
                    await asyncio.sleep(0.02)

            await database.fetch("SELECT 1")
            main = postgres.processes()[0]
            main.suspend()
            hung = postgres.processes()[1:]
            try:
                for process in hung:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.suspend()
                with pytest.raises(DatabaseDown):
                    await database.fetch("SELECT 1")
            finally:
                for process in (*hung, main):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.resume()
            await until(lambda failure: failure is None)
            sql.execute("INSERT INTO migrations VALUES (99, now())")
            await until(lambda failure: "version 99" in str(failure))
            sql.execute("DROP SCHEMA board CASCADE")
            await until(lambda failure: "restore a backup" in failure)
            schema.prepare(sql)
            await until(lambda failure: failure is None)

    asyncio.run(scenario())
