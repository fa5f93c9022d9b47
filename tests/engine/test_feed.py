import asyncio
import json

import pytest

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


def test_a_reader_waits_for_the_next_change(engine):
    async def run():
        waiting = asyncio.create_task(engine.parts.feed_reader("r").next_entries())
        await asyncio.sleep(0)
        assert not waiting.done()
        engine.post()
        return await asyncio.wait_for(waiting, 30)

    assert [entry.session_id for entry in asyncio.run(run())] == ["s"]
