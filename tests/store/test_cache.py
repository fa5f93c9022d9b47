import asyncio
import contextlib
import os
import shutil
import sqlite3
import threading

import pytest

from board.store import cache as module
from board.store.cache import Cache
from board.store.saved_logs import LogSnapshot, SavedLogs


def save(cache, name):
    SavedLogs(cache).save({name: LogSnapshot(b"summary", b"timeline")}, {})


def test_writing_back_moves_what_was_saved_into_the_file_itself(tmp_path):
    def in_the_file_alone(name):
        (tmp_path / name).mkdir()
        shutil.copy2(tmp_path / "cache/rows.db", tmp_path / name)
        copy = Cache(tmp_path / name, "a test")
        summaries = SavedLogs(copy).summaries(bytes)
        copy.close()
        return summaries

    cache = Cache(tmp_path / "cache", "a test")
    save(cache, "s.jsonl")
    assert in_the_file_alone("before") == {}
    asyncio.run(cache.write_back())
    assert in_the_file_alone("after") == {"s.jsonl": b"summary"}
    cache.close()


def test_starting_over_during_a_write_back_leaves_a_sound_cache(tmp_path, monkeypatch):
    connect, has_connected, may_go_on = module.connect_to_existing, threading.Event(), threading.Event()

    def connect_and_stall(path):
        connection = connect(path)
        has_connected.set()
        may_go_on.wait(30)
        return connection

    async def start_over_meanwhile():
        writing_back = asyncio.create_task(cache.write_back())
        await asyncio.to_thread(has_connected.wait, 30)
        asyncio.get_running_loop().call_soon(may_go_on.set)
        await cache.start_over()
        save(cache, "new.jsonl")
        await writing_back

    monkeypatch.setattr(module, "connect_to_existing", connect_and_stall)
    cache = Cache(tmp_path / "cache", "a test")
    save(cache, "old.jsonl")
    asyncio.run(start_over_meanwhile())
    cache.close()
    cache = Cache(tmp_path / "cache", "a test")
    assert SavedLogs(cache).summaries(bytes) == {"new.jsonl": b"summary"}
    cache.close()


@pytest.mark.parametrize("was_machine_restarted", [False, True])
def test_a_cache_that_was_left_open_is_dropped_only_after_a_power_cut(tmp_path, was_machine_restarted):
    with contextlib.closing(Cache(tmp_path / "cache", "a test")) as cache:
        save(cache, "s.jsonl")
        shutil.copytree(tmp_path / "cache", tmp_path / "left")
    if was_machine_restarted:
        os.utime(tmp_path / "left/rows.db-wal", (1, 1))
    with contextlib.closing(Cache(tmp_path / "left", "a test")) as cache:
        assert list(SavedLogs(cache).summaries(bytes)) == ([] if was_machine_restarted else ["s.jsonl"])


def test_a_scan_leaves_the_page_cache_at_its_usual_size_even_if_it_fails(tmp_path):
    cache = Cache(tmp_path, "test")
    usual = cache.select("PRAGMA cache_size")
    assert cache.scan("SELECT name FROM settings", list) == [("made by",)]
    with pytest.raises(ZeroDivisionError):
        cache.scan("SELECT name FROM settings", lambda _: 1 / 0)
    assert cache.select("PRAGMA cache_size") == usual
    cache.close()


@pytest.mark.parametrize("count", [0, 1, 31, 32, 33, 100])
def test_rows_that_are_inserted_together_all_arrive_in_order_or_not_at_all(count):
    rows = [(number, f"row {number}") for number in range(count)]
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE rows (number UNIQUE, name)")
        with pytest.raises(sqlite3.IntegrityError), db:
            module.insert_rows(db, "rows", [*rows, (-1, "one"), (-1, "its twin")])
        module.insert_rows(db, "rows", rows)
        assert db.execute("SELECT * FROM rows ORDER BY rowid").fetchall() == rows
