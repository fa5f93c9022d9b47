"""What a worker builds or folds equals what the daemon would have, whatever comes between."""

import asyncio
import os
import random
import shutil

import pytest

from board.engine import engine as parts
from board.engine.building import SessionBuilder
from board.engine.change import MERGED
from board.model.cleaning import clean_batch
from board.model.identity import Identity
from board.store import log_lines
from board.store.forgotten import entry
from tests.inprocess import RESTARTS
from tests.receivers.notes_agent import catch_up, note, receiver_for, write_notes
from tests.support import json_lines


def varied_events(count, seed=1):
    """With late events, revisions, removals, and requests that repeat."""
    chance = random.Random(seed)
    for number in range(count):
        event = {"session": "s", "id": f"e{chance.randrange(count)}", "ts": 1000 + number - chance.randrange(50)}
        usage = {"input": chance.randrange(999), "model": "claude-opus-4-8", "request": f"r{chance.randrange(count)}"}
        event |= {"kind": chance.choice(["prompt", "edit", "test"]), "file": "a.py", "detail": "word " * 30}
        yield event | chance.choice([{}, {"usage": usage}, {"usage": usage}, {"ok": False}, {"removed": True}])


def everything(engine):
    return engine.rows(), engine.events(), engine.registry.get("s").log.stats


def build(engine, events):
    settings = engine.ingest.build_settings()
    return SessionBuilder("s", settings).build(clean_batch(events, engine.registry.masker), MERGED)


@pytest.mark.parametrize("stored", [0, 300])
def test_a_built_session_equals_one_that_the_daemon_stored(engine, other_engine, stored):
    events = [{"session": "s", "ts": 1, "agent": "a"}, *varied_events(1500)]
    for each in (engine, other_engine):
        each.launch("a", name="Nell")
        each.ingest.merge(clean_batch(events[:stored], each.registry.masker))
    other_engine.ingest.merge(clean_batch(events[stored:], engine.registry.masker))
    assert asyncio.run(engine.ingest.adopt(build(engine, events[stored:])))
    assert engine.log().read_bytes() == other_engine.log().read_bytes()
    assert engine.row()["label"] == "Nell" and engine.row()["cost"] > 0
    assert everything(engine) == everything(other_engine)
    for how in RESTARTS:
        assert everything(engine.restart(how)) == everything(other_engine)


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda engine: engine.post(),
        lambda engine: engine.post(running=True, name="Nell"),
        lambda engine: engine.post("S"),
        lambda engine: engine.launch("a", name="Nell"),
        lambda engine: engine.sidecar().write_text('{"agentId":"b","name":null,"model":null,"task":null}'),
        lambda engine: engine.registry.marks.forgotten.update({"s": entry(5, Identity(), None)}),
        lambda engine: engine.registry.marks.forgotten.update({"p": entry(5, Identity(), None)}),
        lambda engine: engine.registry.marks.joins.add("s", "row", "a"),
    ],
)
def test_a_build_is_refused_when_something_came_between(engine, meanwhile):
    built = build(engine, [{"session": "s", "ts": 1, "agent": "a", "parent": "p", "summary": "built"}])
    meanwhile(engine)
    rows = engine.rows()
    assert not asyncio.run(engine.ingest.adopt(built))
    assert engine.rows() == rows
    assert not any(b"built" in path.read_bytes() for path in engine.home.sessions.iterdir())


@pytest.mark.parametrize("posts", [1, 2], ids=["built again", "stored by the daemon"])
def test_a_post_between_building_and_adopting_loses_and_doubles_nothing(engine, monkeypatch, posts):
    write_notes(note("one", 10), note("two", 20))
    adopt, tries = engine.ingest.adopt, []

    async def post_and_adopt(built):
        if len(tries) < posts:
            engine.post(ts=15, summary="posted")
        tries.append(await adopt(built))
        return tries[-1]

    monkeypatch.setattr(engine.ingest, "adopt", post_and_adopt)
    engine.run(catch_up(receiver_for(engine)))
    assert engine.summaries() == ["one", *["posted"] * posts, "two"]
    assert tries == [False, posts == 1]


def test_a_revision_during_the_adoption_of_the_claims_stands(engine):
    events = [{"session": "s", "id": f"e{n}", "ts": n, "usage": {"input": 1, "model": "m"}} for n in range(3000)]

    async def run():
        adopting = asyncio.create_task(engine.ingest.adopt(build(engine, events)))
        await asyncio.sleep(0)
        assert engine.registry.ledger.adopting
        engine.post(id="e2999", usage={"input": 1000, "model": "m"})
        engine.post(id="e2998", removed=True)
        await engine.loader.checkpoint()
        assert engine.registry.saved_logs.summaries(bytes) == {}
        await adopting

    asyncio.run(run())
    assert engine.row()["usage"]["input"] == 2998 + 1000


@pytest.mark.parametrize("change", ["lost cache", "appended", "replaced"])
def test_a_long_log_is_folded_by_a_worker_and_not_on_the_event_loop(engine, other_engine, monkeypatch, change):
    lines = json_lines(*varied_events(3000)).splitlines(keepends=True)
    other_engine.log().write_text("".join(lines))
    engine.log().write_text(json_lines(*varied_events(3500, 2)) if change == "replaced" else "".join(lines[:500]))
    engine.restart().checkpoint()
    engine.log().write_text("".join(lines))
    if change == "lost cache":
        engine.close()
        shutil.rmtree(engine.home.cache)
        engine.use(parts.Engine(engine.home, engine.config, lambda: engine.now))
    else:
        engine.loader.notice(engine.registry.get("s"))
    with monkeypatch.context() as watching:
        watching.setattr(log_lines, "decode", lambda _: pytest.fail("a line was parsed on the event loop"))
        engine.run(engine.loader.load(["s"]))
    assert engine.loader.caught_up
    assert everything(engine) == everything(other_engine.restart())
    assert everything(engine.restart()) == everything(other_engine)


def test_posts_and_hooks_to_logs_that_are_being_rebuilt_meet_their_events(daemon):
    for session in "ab":
        lines = ({"ts": n, "id": f"e{n}", "kind": "edit", "detail": "word " * 30} for n in range(15_000))
        (daemon.sessions / f"{session}.jsonl").write_text(json_lines(*lines))
    daemon.start(caught_up=False)
    assert daemon.send({"session": "a", "id": "e7", "ts": 7, "kind": "edit", "detail": "word " * 30})["duplicates"] == 1
    hook = {"session_id": "b", "hook_event_name": "UserPromptSubmit", "prompt": "hi"}
    assert daemon.http.post("/hooks/claude", json=hook).status_code == 204
    assert [daemon.row(session)["count"] for session in "ab"] == [15_000, 15_001]


def test_an_old_transcript_whose_parser_was_not_kept_is_followed_when_it_grows(engine):
    os.utime(path := write_notes(note("one", 10)), (1000, 1000))
    engine.run((receiver := receiver_for(engine)).catch_up())
    assert receiver._parser_states.offset(str(path)) == 0
    with path.open("a") as file:
        file.write(json_lines(note("two", 20)))
    engine.run(receiver.catch_up())
    assert engine.summaries() == ["one", "two"]
    assert receiver._parser_states.offset(str(path)) == path.stat().st_size
