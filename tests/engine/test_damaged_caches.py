"""However a file under `cache/` is damaged, the very first answer afterwards is right."""

import asyncio
import contextlib
import os
import sqlite3

import pytest

from board.queries.interface import Filters
from board.store import seals
from board.store.cache import Cache

TOKENS = 0x0A0B0C


def overwrite(path, change):
    with path.open("r+b") as file:
        changed = change(file.read())
        file.seek(0)
        file.write(changed)


def flip(data):
    """Changes only values that SQLite cannot know to be wrong: a count of tokens, and a word."""
    return data.replace(TOKENS.to_bytes(3), (TOKENS ^ 0x10).to_bytes(3)).replace(b"alrus", b"alrvs")


HARMS = {
    "emptied": lambda path: os.truncate(path, 0),
    "halved": lambda path: os.truncate(path, path.stat().st_size // 2),
    "zeroed": lambda path: overwrite(path, lambda data: data[:4096] + bytes(len(data[4096:]))),
    "flipped": lambda path: overwrite(path, flip),
    "deleted": lambda path: path.unlink(),
}


def questions(engine):
    period = Filters(since=engine.now - 3599, until=engine.now + 1)
    return {
        "usage": lambda: engine.run(engine.queries.usage("day", period)),
        "report": lambda: engine.run(engine.queries.report("project", period)),
        "rows": lambda: engine.run(engine.queries.list_sessions(Filters(), 10)),
        "search": lambda: engine.found("walrus"),
        "events": lambda: engine.run(engine.queries.events("s0", 10)),
    }


@pytest.mark.parametrize("when", ["running", "stopped"])
@pytest.mark.parametrize("harm", HARMS)
def test_the_first_answer_is_right(engine, harm, when):
    for number in range(3):
        usage = {"input": TOKENS, "cost": 1}
        engine.post(f"s{number}", kind="prompt", detail="a walrus", ts=engine.now - 1000 * number, usage=usage)
    right = {name: ask() for name, ask in questions(engine).items()}
    assert (right["usage"]["total"]["input"], len(right["search"])) == (3 * TOKENS, 3)
    for name in right:
        engine.found("walrus")
        engine.restart()
        if when == "stopped":
            engine.close()
        for path in [path for path in engine.home.cache.rglob("*") if path.is_file()]:
            HARMS[harm](path)
        if when == "stopped":
            engine.restart("killed")
        assert questions(engine)[name]() == right[name]


def test_a_request_that_comes_after_the_damage_is_in_the_first_row(engine):
    engine.post(usage={"input": 3})
    engine.checkpoint()
    HARMS["zeroed"](engine.home.cache / "rows.db-wal")
    engine.post(usage={"input": 4})
    assert engine.run(engine.queries.row("s"))["usage"]["input"] == 7


def test_during_a_long_rebuild_rows_keep_their_cost_and_the_board_is_not_caught_up(engine, monkeypatch):
    engine.post(usage={"input": 3, "cost": 2})
    engine.checkpoint()
    monkeypatch.setattr("board.queries.local.queries._LISTING_WAITS_SECONDS", 0)
    read_all, may_read = engine.loader.read_all, asyncio.Event()

    async def read_when_allowed():
        await may_read.wait()
        await read_all()

    async def ask():
        usage = asyncio.create_task(engine.queries.usage("day", Filters()))
        while not engine.loader.rebuilds:
            await asyncio.sleep(0)
        meanwhile = (await engine.queries.row("s"))["cost"], engine.loader.caught_up, usage.done()
        may_read.set()
        return meanwhile, (await usage)["total"]["cost"]

    monkeypatch.setattr(engine.loader, "read_all", read_when_allowed)
    (engine.home.cache / "rows.db").unlink()
    assert engine.run(ask()) == ((2, False, False), 2)


def test_a_cache_that_only_the_board_wrote_is_kept(engine):
    for _ in range(3):
        engine.post(detail="walrus", usage={"input": 3})
        engine.found("walrus")
        engine.checkpoint()
        asyncio.run(engine.registry.cache.write_back())
        asyncio.run(engine.registry.cache.wipe_free_space())
    [shard] = engine.index.shards
    assert (engine.loader.rebuilds, len(engine.restart().registry.saved_logs.summaries(bytes))) == (0, 1)
    assert (len(engine.found("walrus")), [one.path for one in engine.index.shards]) == (3, [shard.path])


def test_a_cache_that_the_disk_refuses_moves_to_memory_and_is_saved_at_exit(tmp_path):
    def fill(db):
        db.execute("INSERT INTO windows VALUES (?, 1)", ("x" * 100_000,))
        return True

    cache = Cache(tmp_path, "a test")
    cache.select("INSERT INTO windows VALUES ('before', 1)")
    cache.select("PRAGMA max_page_count = 1")
    assert (cache.attempt(fill), cache.is_in_memory, list(tmp_path.glob("rows.db*"))) == (True, True, [])
    cache.close()
    with contextlib.closing(Cache(tmp_path, "a test")) as cache:
        assert cache.select("SELECT count(*) FROM windows") == [(2,)]


def test_a_file_system_that_cannot_seal_has_its_files_trusted(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    (path := tmp_path / "a.db").touch()
    os.utime(path, ns=(1, 1))
    with pytest.raises(sqlite3.DatabaseError):
        seals.check(path)
    monkeypatch.setattr(os, "utime", refuse)
    seals.check(path)
