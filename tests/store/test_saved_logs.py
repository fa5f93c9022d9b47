import asyncio

import pytest

from board.store import saved_logs
from tests.inprocess import Engine
from tests.support import json_lines


def edit(number, **fields):
    return {"session": "s", "id": f"e{number}", "kind": "edit", "file": f"{number}.py", "ok": True, **fields}


def fill(engine, events):
    engine.log().write_text(json_lines(*(edit(number, ts=1000 + number) for number in range(events))))
    engine.restart().checkpoint()


def differences(engine):
    return engine.registry.cache.select("SELECT length(summary) + length(timeline) FROM differences ORDER BY place")


def test_a_session_fifty_times_as_long_takes_under_twice_the_writes(tmp_path):
    def bytes_for_twenty_posts(events):
        engine = Engine(tmp_path / str(events))
        fill(engine, events)
        journal = engine.restart().home.cache / "rows.db-wal"
        before = journal.stat().st_size
        for number in range(20):
            # The posts revise old events, and add new ones at the start and at the end.
            engine.send([edit(number, ok=False), edit(-number, ts=number), edit(events + number)][number % 3])
            engine.checkpoint()
        written = journal.stat().st_size - before
        engine.close()
        return written

    assert 0 < bytes_for_twenty_posts(10_000) < 2 * bytes_for_twenty_posts(200)


def test_a_restart_reads_the_difference_in_place_of_the_log(engine):
    fill(engine, 500)
    engine.send(edit(3, ok=False), edit(-1, ts=5), edit(500, title="New"))
    engine.checkpoint()
    before = engine.rows(), engine.events()
    assert differences(engine)
    log = engine.restart("killed").registry.known("s").log
    assert (log.unsaved, log.unread_bytes()) == (False, 0)
    assert (engine.rows(), engine.events()) == before


def test_a_chain_stays_short_and_a_small_post_never_writes_its_large_part_again(engine, monkeypatch):
    monkeypatch.setattr(saved_logs, "_LONG_BYTES", 1000)
    fill(engine, 10_000)
    lengths = set()
    for start in range(10_000, 15_000, 200):
        engine.send(*map(edit, range(start, start + 200)))
        engine.checkpoint()
        after_many = differences(engine)
        engine.send(edit(-start))
        engine.checkpoint()
        chain = differences(engine)
        assert chain[:-1] == after_many and chain[-1][0] < 1000
        lengths.add(len(chain))
    assert {1, 2, 3} <= lengths <= {1, 2, 3, 4}  # the chain starts anew with each whole copy
    before = engine.events()
    log = engine.restart("killed").registry.known("s").log
    assert (log.unread_bytes(), engine.events(), log.unsaved) == (0, before, False)


@pytest.mark.parametrize("column", ["summary", "timeline"])
@pytest.mark.parametrize("value", ["x''", "x'00'", "'text'", "substr({0}, 1, length({0}) - 1)"])
def test_a_damaged_difference_has_the_log_read_again(engine, column, value):
    fill(engine, 300)
    engine.send(edit(300))
    engine.checkpoint()
    before = engine.rows(), engine.events()
    engine.registry.cache.select(f"UPDATE differences SET {column} = {value.format(column)}")
    assert (engine.restart("killed").rows(), engine.events()) == before


@pytest.mark.parametrize("happening", ["post", "delete"])
def test_what_happens_while_a_difference_is_computed_is_not_undone(engine, monkeypatch, happening):
    async def in_thread_after_it(function, *arguments):
        monkeypatch.undo()
        engine.send(edit(301)) if happening == "post" else engine.registry.delete("s")
        return await asyncio.to_thread(function, *arguments)

    fill(engine, 300)
    engine.send(edit(300))
    log = engine.registry.known("s").log
    monkeypatch.setattr(saved_logs.asyncio, "to_thread", in_thread_after_it)
    engine.checkpoint()
    if happening == "post":
        assert log.unsaved
        assert len(engine.restart("killed").events()) == 302
    else:
        assert (differences(engine), engine.registry.saved_logs.summaries(bytes)) == ([], {})
