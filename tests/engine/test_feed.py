import asyncio
import json

import pytest

from board.store.state_table import StateTable
from tests.inprocess import RESTARTS


def drain(reader, **limits):
    """Each entry as its session, its events' summaries, and `replaced` or `gone` where it is."""

    async def run():
        seen = []
        while entries := await reader.entries(**limits):
            for entry in entries:
                summaries = [event["summary"] for event in await reader.events(entry)]
                seen.append(
                    (entry.session_id, summaries, *["replaced"] * entry.is_replaced, *["gone"] * (not entry.position))
                )
            reader.acknowledge(entries)
        return seen

    return asyncio.run(run())


@pytest.mark.parametrize("how", RESTARTS)
def test_a_reader_gets_each_line_once_across_sessions_and_restarts(engine, how):
    engine.post("a", summary="one", ts=1)
    engine.post("b", summary="two", ts=2, id="x")
    assert drain(engine.parts.feed_reader("one")) == [("b", ["two"]), ("a", ["one"])]
    engine.post("b", summary="two, revised", id="x")
    engine.post("c", summary="three", ts=3)
    engine.post("a", summary="never stored", running=True)
    assert drain(engine.restart(how).parts.feed_reader("one")) == [("c", ["three"]), ("b", ["two, revised"])]
    assert drain(engine.restart(how).parts.feed_reader("one")) == []
    assert sorted(drain(engine.parts.feed_reader("other"))) == [
        ("a", ["one"]),
        ("b", ["two, revised"]),
        ("c", ["three"]),
    ]


def test_an_entry_comes_again_until_it_is_acknowledged(engine):
    engine.post(summary="one")
    reader = engine.parts.feed_reader("r")
    [first] = asyncio.run(reader.entries())
    engine.post(summary="two")
    assert [entry.lines for entry in asyncio.run(reader.entries())] == [range(1, 3)]
    reader.acknowledge([first])
    assert drain(reader) == [("s", ["two"])]


def test_a_long_log_comes_in_parts_that_take_turns_with_other_sessions(engine):
    engine.post("short", summary="x", ts=1)
    engine.send(*({"session": "long", "summary": str(number)} for number in range(5)))
    reader = engine.parts.feed_reader("r")
    reader.acknowledge(asyncio.run(reader.entries(most=1, most_lines=1)))
    parts = drain(engine.restart().parts.feed_reader("r"), most=1, most_lines=2)
    assert parts == [("long", ["1", "2"]), ("short", ["x"]), ("long", ["3", "4"])]


def test_relabelling_replacing_and_deleting_each_give_an_entry(engine):
    engine.post(summary="one", agent="a")
    reader = engine.parts.feed_reader("r")
    drain(reader)
    engine.launch("a", name="Nell")
    assert drain(reader) == [("s", [])]
    engine.post(summary="two")
    [outdated] = asyncio.run(reader.entries())
    engine.log().write_text(json.dumps({"ts": 1, "summary": "other"}) + "\n")
    with pytest.raises(OSError):
        asyncio.run(reader.events(outdated))
    assert drain(reader) == [("s", ["other"], "replaced")]
    engine.registry.delete("s")
    assert drain(engine.restart().parts.feed_reader("r")) == [("s", [], "gone")]
    assert drain(engine.restart().parts.feed_reader("r")) == []


def test_a_status_that_changes_with_no_new_line_gives_an_entry_also_across_a_restart(engine):
    engine.post("parent", kind="idle")
    reader = engine.parts.feed_reader("r")
    drain(reader)
    engine.post("child", summary="x", parent="parent")
    assert sorted(drain(reader)) == [("child", ["x"]), ("parent", [])]
    engine.now += 6 * 60  # the child is warned of as silent
    engine.registry.tick()
    assert drain(reader) == [("child", [])]
    engine.now += 15 * 60
    assert sorted(drain(engine.restart().parts.feed_reader("r"))) == [("child", []), ("parent", [])]
    assert drain(engine.restart().parts.feed_reader("r")) == []


def test_a_reader_with_a_max_age_neither_opens_nor_remembers_older_sessions(engine):
    engine.post("old", ts=engine.now - 7200)
    engine.post("waits", kind="wait", summary="a", ts=engine.now - 7200)
    engine.post("new", summary="b")
    reader = engine.restart().parts.feed_reader("r", max_age=3600)
    assert drain(reader) == [("new", ["b"]), ("waits", ["a"])]
    assert not engine.registry.get("old").log.is_loaded
    engine.now += 7200
    reader.drop_old_positions()
    assert list(StateTable(engine.home.state, "feed-r")) == ["waits"]
