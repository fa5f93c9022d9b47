"""A fault of the board's own in one file or delivery costs no other, loses nothing, and shows in `board doctor`."""

import asyncio
import json

import pytest

from board.daemon import Daemon, Options
from board.receivers.hooks import Hooks
from board.receivers.spool import Spool
from board.system.config import Config
from board.system.home import Home
from tests.receivers.notes_agent import Deadly, catch_up, follow, note, receiver_for, write_notes


def problems(findings):
    return [finding.text for finding in findings if finding.level == "problem"]


def test_a_transcript_that_trips_the_board(engine, monkeypatch):
    bad = write_notes(note("one", 10, session="bad"), name="bad")
    write_notes(note("two", 10, session="good"), name="good")
    adopt = engine.ingest.adopt
    monkeypatch.setattr(engine.ingest, "adopt", lambda built: {"good": adopt}[built.session_id](built))
    receiver = receiver_for(engine)
    engine.run(catch_up(receiver))
    asyncio.run(engine.parts.syncer.sync())
    assert list(engine.rows()) == ["good"]
    [problem] = problems(receiver.findings())
    assert str(bad) in problem and "KeyError" in problem
    assert problems(follow(engine).findings()) == []
    assert engine.summaries("bad") == ["one"]


@pytest.mark.parametrize(("kills", "killed", "sessions"), [(3, 3, {"bad", "good"}), (100, 4, {"good"})])
def test_a_transcript_whose_workers_are_killed(engine, tmp_path, monkeypatch, kills, killed, sessions):
    """It is read before the board says that it has caught up. If it kills every worker, it is reported and left."""
    monkeypatch.setattr("board.system.workers._PAUSES", (0, 0))
    monkeypatch.setattr("board.receivers.tail.receiver.PAUSES_AFTER_DEATHS", (0.01,))
    (tally := tmp_path / "tally").touch()
    bad = write_notes(note("one", 10, session="bad", kills=kills, tally=str(tally)), name="bad")
    write_notes(note("two", 10, session="good"), name="good")
    receiver = receiver_for(engine, Deadly)
    engine.run(catch_up(receiver))
    assert (set(engine.rows()), len(tally.read_text())) == (sessions, killed)
    reported = [str(bad) in text and "killed or crashed" in text for text in problems(receiver.findings())]
    assert reported == [True] * ("bad" not in sessions)


def test_a_spooled_delivery_that_trips_the_board(engine, monkeypatch):
    for number, session in enumerate(["bad", "good"]):
        (engine.home.spool / f"{number}.events").write_text("1 events\n" + json.dumps({"session": session}))
    post, spool = engine.ingest.post, Spool(engine.parts, Hooks([], engine.parts))
    monkeypatch.setattr(engine.ingest, "post", lambda events: {"good": post}[events[0]["session"]](events))
    asyncio.run(spool.drain())
    assert (list(engine.rows()), spool.caught_up) == (["good"], True)
    [problem] = problems(spool.findings())
    assert "0.events" in problem and "KeyError" in problem
    engine.restart()
    asyncio.run(Spool(engine.parts, Hooks([], engine.parts)).drain())
    assert (sorted(engine.rows()), list(engine.home.spool.glob("*.events"))) == (["bad", "good"], [])


def test_a_background_job_that_fails_is_reported_until_it_works_again(tmp_path, monkeypatch):
    (home := Home(tmp_path / "board")).create()
    daemon = Daemon(home, Config(), Options(follow=False))
    monkeypatch.setattr(daemon.registry, "tick", lambda: 1 / 0)

    async def until(has_problem):
        while bool(found := problems(await daemon.findings())) != has_problem:
            await asyncio.sleep(0.02)
        return found

    async def run():
        async with daemon.running(), asyncio.timeout(30):
            found = await until(has_problem=True)
            monkeypatch.setattr(daemon.registry, "tick", lambda: None)
            await until(has_problem=False)
        return found

    assert {"ZeroDivisionError" in problem for problem in asyncio.run(run())} == {True}
