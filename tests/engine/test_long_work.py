"""Long work lets posts in between its steps, and its result is right although they change the sessions."""

import asyncio
import json
import threading
from itertools import pairwise

import pytest

from board.engine.ingest import NotStored
from board.model.cleaning import BadEvent, clean_batch, events_in
from board.queries.interface import Filters
from board.system.config import Retention
from tests.inprocess import at_once
from tests.receivers.test_forwarded import forgetter_of

DAY = 86400


@pytest.fixture(autouse=True)
def pause_at_every_step(monkeypatch):
    monkeypatch.setattr("board.system.time_slice._SLICE_SECONDS", 0)
    monkeypatch.setattr("board.system.time_slice._LONG_STEP_SECONDS", 60)


def interleaved(engine, work, between):
    """Calls `between` at each turn of the event loop until the work is done, and returns the work's result."""

    async def both():
        task = asyncio.ensure_future(work)
        while not task.done():
            between()
            await asyncio.sleep(0)
        return task.result()

    return engine.run(both())


def largest_step(counts):
    return max(abs(after - before) for before, after in pairwise(counts))


def request(tokens, **fields):
    return {"kind": "message", "usage": {"input": tokens, "model": "claude-sonnet-4-5", **fields}}


def store(engine, events):
    return engine.parts.batches.store(clean_batch(events, engine.registry.masker), engine.ingest.post)


def test_a_large_batch_is_stored_in_parts_and_as_if_whole(engine, other_engine):
    events = [{"session": f"s{n % 3}", "id": f"e{n % 700}", "ts": 1000 + n, "summary": f"v{n}"} for n in range(2400)]
    counts = []
    receipt = interleaved(engine, store(engine, events), lambda: counts.append(engine.registry.changes))
    assert len(set(counts)) > 10
    assert receipt == other_engine.send(*events)
    assert [engine.log(f"s{n}").read_text() for n in range(3)] == [
        other_engine.log(f"s{n}").read_text() for n in range(3)
    ]


@pytest.mark.parametrize("has_other_sender", [False, True])
def test_a_large_batch_that_the_disk_refuses_is_taken_back(engine, has_other_sender):
    engine.post("old", summary="first", agent="a", name="Nell")
    engine.sidecar("blocked").mkdir()
    events = [{"session": name, "name": "Ann", **request(1)} for name in ("new", "old") for _ in range(400)]
    posted = ["first"]

    def between():
        if has_other_sender and len(posted) == 1 and engine.row("old")["count"] > 1:
            engine.post("old", summary="acknowledged")
            posted.append("acknowledged")

    with pytest.raises(NotStored) as refusal:
        interleaved(engine, store(engine, [*events, {"session": "blocked"}]), between)
    assert engine.row("new") is None
    assert [summary for summary in engine.summaries("old") if summary != "message"] == posted
    assert ("in 1 session that others used meanwhile, such as old" in str(refusal.value)) == has_other_sender
    if not has_other_sender:
        assert (engine.row("old")["count"], engine.row("old")["label"]) == (1, "Nell")
        assert engine.usage("model")["rows"] == []


def test_an_event_that_was_acknowledged_as_a_duplicate_is_not_taken_back(engine):
    engine.sidecar("blocked").mkdir()
    events, receipts = [{"session": "s", "id": f"e{n}", "summary": f"v{n}"} for n in range(400)], []

    def between():
        if engine.row("s") and not receipts:
            receipts.append(engine.send(events[0]))

    with pytest.raises(NotStored, match="such as s:"):
        interleaved(engine, store(engine, [*events, {"session": "blocked"}]), between)
    assert (receipts, engine.summaries()[0]) == ([(0, 1)], "v0")


def test_a_large_batch_that_a_stop_cuts_off_is_taken_back(engine):
    engine.post("old", summary="first")

    async def cut_off():
        events = [{"session": name, **request(1)} for name in ("new", "old") for _ in range(400)]
        task = asyncio.ensure_future(store(engine, events))
        while engine.row("old")["count"] == 1:
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    engine.run(cut_off())
    restarted = engine.restart()
    assert (list(restarted.rows()), restarted.summaries("old")) == (["old"], ["first"])
    assert restarted.usage("model")["rows"] == []


def test_pruning_waits_for_the_disk_only_in_threads(engine, monkeypatch):
    engine.send(*({"session": f"s{n}", "ts": engine.now - 10 * DAY} for n in range(300)))
    engine.registry.marks.titles.update({"s1": "A private title"})
    threads = set()
    monkeypatch.setattr("os.fsync", lambda _: threads.add(threading.current_thread()))
    engine.run(forgetter_of(engine).prune(Retention(max_age_days=1)))
    assert threads and threading.main_thread() not in threads
    assert (engine.home.state / "titles.jsonl").read_text() == ""


@pytest.mark.parametrize("chars", [100_000, 3_000_000])
def test_a_large_body_is_cleaned_off_the_event_loop(engine, chars):
    def read(*events):
        work = engine.parts.batches.read(events_in, json.dumps(events).encode(), warnings)
        return interleaved(engine, work, lambda: turns.append(None))

    turns, warnings = [], []
    event = {"session": "s", "detail": "some words\n" * (chars // 11) + "password=hunter2", "usage": {"tokens": 1}}
    assert read(event) == clean_batch([event], engine.registry.masker)
    assert len(turns) > 1
    assert "no known token count" in warnings[0]
    with pytest.raises(BadEvent, match="event 2 of 2: 'session' is required"):
        read(event, {})


def test_a_filtered_listing_takes_in_what_changes_meanwhile(engine):
    for number in range(20):
        engine.post(f"s{number:02}", ts=1000 + number, branch="main")
    changes = iter(
        [
            *[lambda: None] * 5,
            lambda: engine.post("s19", branch="other"),
            lambda: engine.post("s00", ts=2000),
            lambda: engine.registry.delete("s18"),
            lambda: engine.post("new", ts=1016.5, branch="main"),
        ]
    )
    work = engine.queries.list_sessions(Filters(branch=frozenset({"main"})), 4)
    listing = interleaved(engine, work, lambda: next(changes, list)())
    assert ([row["id"] for row in listing.rows], listing.total) == (["s00", "s17", "new", "s16"], 19)


def test_usage_counts_a_request_once_although_it_moves_to_another_session_meanwhile(engine, monkeypatch):
    monkeypatch.setattr("board.queries.local.usage._SESSIONS_AT_ONCE", 2)
    for number in range(8):
        engine.post(f"s{number}", ts=1000 + number, **request(100, request=f"msg_{number}"))
    work = engine.queries.usage("session", Filters())
    for _ in range(3):  # by now the newest session has been copied, and the oldest has not
        work.send(None)
    engine.post("s0", ts=1007, **request(101, request="msg_7"))
    assert at_once(work)["total"] == engine.usage("session")["total"]
    assert engine.usage("session")["total"]["input"] == 801


def test_pruning_goes_in_steps_and_spares_a_session_that_resumes(engine):
    engine.send(*({"session": f"s{n}", "ts": engine.now - 10 * DAY + n, **request(1)} for n in range(200)))
    counts = []

    def between():
        counts.append(engine.registry.total())
        if counts[-1] < 200 and engine.row("s199")["count"] == 1:
            engine.post("s199", summary="resumed")

    pruned = interleaved(engine, forgetter_of(engine).prune(Retention(max_age_days=1)), between)
    assert (len(pruned), list(engine.rows()), engine.summaries("s199")[-1]) == (199, ["s199"], "resumed")
    assert largest_step(counts) <= 25


def test_forgetting_a_large_family_goes_in_steps(engine):
    engine.send(*({"session": "root", **request(1)} for _ in range(2000)))
    engine.send(*({"session": f"child{n}", "parent": "root"} for n in range(100)))
    sessions, requests = [], []

    def between():
        sessions.append(engine.registry.total())
        requests.append(sum(tally.requests for tally in engine.registry.ledger.by_model("root").values()))

    forgotten = interleaved(engine, forgetter_of(engine).forget(["root"]), between)
    assert (forgotten[0], len(set(forgotten)), sessions[-1], requests[-1]) == ("root", 101, 0, 0)
    assert largest_step(sessions) <= 25
    assert largest_step(requests) <= 256


def test_the_first_question_after_a_start_catches_up_in_steps(engine):
    engine.send(*({"session": f"s{n}", "ts": 1000 + n, "cwd": f"/srv/p{n}"} for n in range(700)))
    projects = engine.restart().registry.projects
    counts = []
    work = engine.queries.list_sessions(Filters(), 1)
    listing = interleaved(engine, work, lambda: counts.append(len(projects._projects)))
    assert listing.rows[0]["project"] == "p699"
    assert largest_step([*counts, 700]) <= 200


@pytest.mark.parametrize("longest_in_a_thread", [1000, 10**6])
def test_a_large_event_is_read_off_the_event_loop(engine, monkeypatch, longest_in_a_thread):
    monkeypatch.setattr("board.queries.local.reader._LONGEST_LINE_IN_A_THREAD", longest_in_a_thread)
    engine.post(id="a", **{f"k{number}": "some words " * 5000 for number in range(5)})
    engine.post(id="a", summary="revised")
    turns = []
    event = interleaved(engine, engine.queries.event("s", 1), lambda: turns.append(None))
    assert event == engine.events()[0]
    assert len(turns) > 2
