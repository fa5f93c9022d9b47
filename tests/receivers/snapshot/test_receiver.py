"""The snapshot receiver, following the two made-up agents in `agents.py`."""

import asyncio
import json
import logging
import sqlite3
import time
from contextlib import closing

import pytest

from board.agents.shared.snapshots import DatabaseStore, Snapshot
from board.receivers.snapshot.receiver import SnapshotReceiver
from tests.receivers.snapshot.agents import DOCS, ROWS, list_sessions, read_rows
from tests.receivers.snapshot.following import Following
from tests.support import eventually


@pytest.fixture
def database(user_home):
    (user_home / ".rows").mkdir()
    with closing(sqlite3.connect(user_home / ".rows/rows.db", isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("CREATE TABLE message (id PRIMARY KEY, session, created, updated, kind, text)")
        yield connection


@pytest.fixture
def following(database, engine):
    with closing(Following(ROWS, engine)) as following:
        yield following


def put(database, row, text, session="s", kind="message"):
    database.execute("REPLACE INTO message VALUES (?, ?, ?, ?, ?, ?)", (row, session, row, time.time(), kind, text))


def with_files(spec, **changes):
    return spec._replace(files=spec.files._replace(**changes))


def summaries(engine, session="s"):
    return engine.summaries(session) if engine.row(session) else []


def problems(following):
    following.catch_up()
    return [finding.text for finding in following.receiver.findings() if finding.level == "problem"]


def logs(engine):
    return {path.name: path.read_bytes() for path in engine.home.sessions.iterdir()}


def skip_ahead(monkeypatch, seconds):
    monotonic = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + seconds)


def test_a_database_is_followed_through_new_changed_and_deleted_rows(database, following):
    put(database, 1, "go", kind="prompt")
    put(database, 2, "wor")
    assert summaries(following.catch_up()) == ["go", "wor"]
    put(database, 2, "working")
    put(database, 3, "done")
    eventually(lambda: summaries(following.catch_up()), ["go", "working", "done"])
    database.execute("DELETE FROM message WHERE id = 2")
    eventually(lambda: summaries(following.catch_up()), ["go", "done"])

    before = logs(following.engine)
    assert logs(following.restart("killed").catch_up()) == before
    database.execute("DELETE FROM message")
    assert logs(following.restart().catch_up()) == before


def test_rewritten_files_in_new_subfolders_are_followed_by_the_running_jobs(user_home, engine):
    def save(session, *texts):
        messages = [{"id": number, "ts": number + 1, "text": text} for number, text in enumerate(texts)]
        (user_home / ".docs" / session).mkdir(parents=True, exist_ok=True)
        (user_home / ".docs" / session / "messages.json").write_text(json.dumps({"messages": messages}))

    async def shows(session, *texts):
        async with asyncio.timeout(30):
            while summaries(engine, session) != list(texts):
                await asyncio.sleep(0.02)

    async def follow():
        receiver = SnapshotReceiver(DOCS, engine.parts, None)
        jobs = [asyncio.create_task(job()) for job in receiver.jobs()]
        try:
            save("s", "one", "tw")
            await shows("s", "one", "tw")
            save("s", "one", "two", "three")
            await shows("s", "one", "two", "three")
            save("later", "hello")
            await shows("later", "hello")
            return [finding.text for finding in receiver.findings()]
        finally:
            receiver.stop()
            for job in jobs:
                job.cancel()
            await asyncio.gather(*jobs, return_exceptions=True)

    assert engine.run(follow()) == [f"Following Docs in {user_home}/.docs: 2 sessions."]


def read_rows_better(request, reader):
    """Corrects one event, finds a new one, and drops one that was noise."""
    events = [event for event in read_rows(request, reader).events if event["detail"] != "noise"]
    events = [event | {"detail": event["detail"].replace("teh", "the")} for event in events]
    return Snapshot([*events, {"id": "rows-end", "ts": 50, "kind": "end", "summary": "Ended"}])


def test_a_higher_parser_version_appends_only_the_differences(database, following, caplog):
    for row, text in enumerate(["same", "teh reply", "noise"], 1):
        put(database, row, text)
    put(database, 4, "teh secret", "forgotten")
    put(database, 5, "teh last copy", "deleted")
    engine = following.catch_up()
    seqs = [event["seq"] for event in engine.events()]
    engine.registry.marks.titles.update({"s": "Mine"})
    engine.registry.marks.forgotten.update({"forgotten": {"until": 100, "who": "person", "parent": None}})
    engine.registry.delete("forgotten")
    database.execute("DELETE FROM message WHERE session = 'deleted'")
    database.execute("UPDATE message SET updated = 6")
    before = logs(following.restart().catch_up())

    following.spec = with_files(ROWS, read_session=read_rows_better)
    assert logs(following.restart().catch_up()) == before

    following.spec, following.max_age_days = following.spec._replace(parser_version=2), 1
    with caplog.at_level(logging.INFO):
        following.restart().catch_up()
    assert [message for message in caplog.messages if not message.startswith(" ")] == [
        "Reading 2 sessions of Rows again, because this release reads them better.",
        "The copy of Rows is done.",
    ]
    assert summaries(engine) == ["same", "the reply", "Ended"]
    assert [event["seq"] for event in engine.events()[:2]] == seqs[:2]
    assert (engine.row()["title"], engine.row("forgotten")) == ("Mine", None)
    after = logs(engine)
    assert after["s.jsonl"].startswith(before["s.jsonl"])
    assert after["s.jsonl"].count(b"\n") == before["s.jsonl"].count(b"\n") + 3
    assert after["deleted.jsonl"] == before["deleted.jsonl"]

    following.spec = ROWS._replace(parser_version=2)
    assert logs(following.restart().catch_up()) == after


def test_an_offset_with_no_parser_version_counts_as_version_1(database, following):
    put(database, 1, "hi")
    (listed,) = list_sessions(database)
    offset = {"v": 1, "key": "s", "value": [listed.fingerprint, ""]}
    (following.engine.home.state / "rows.jsonl").write_text(json.dumps(offset) + "\n")
    assert following.restart().catch_up().rows() == {}
    following.spec = ROWS._replace(parser_version=2)
    assert summaries(following.restart().catch_up()) == ["hi"]


@pytest.mark.parametrize("neighbours", [1, 20], ids=["in a thread", "in a worker"])
def test_a_session_that_breaks_the_parser_is_reported_and_costs_no_other(database, following, neighbours):
    put(database, 1, "fine")
    put(database, 2, None)
    for number in range(neighbours):
        put(database, 10 + number, "hi", f"n{number}")
    (problem,) = problems(following)
    assert "reading session 's' failed unexpectedly (AttributeError at agents.py:" in problem
    assert set(following.engine.rows()) == {f"n{number}" for number in range(neighbours)}
    assert problems(following.restart()) == [problem]
    put(database, 2, "mended")
    eventually(lambda: problems(following), [])
    assert summaries(following.engine) == ["fine", "mended"]


@pytest.mark.parametrize("step", ["stores", "list", "read", "store"])
def test_an_unexpected_exception_is_reported_and_retried_though_no_file_changes(database, following, monkeypatch, step):
    broken = {step}

    def failing(name, function):
        return lambda *arguments: 1 / 0 if name in broken else function(*arguments)

    def stores(folder):
        return [DatabaseStore(str(folder / "rows.db"), failing("list", list_sessions))]

    put(database, 1, "hi")
    following.spec = with_files(ROWS, stores=failing("stores", stores), read_session=failing("read", read_rows))
    engine = following.restart().engine
    monkeypatch.setattr(engine.ingest, "restate", failing("store", engine.ingest.restate))
    (problem,) = problems(following)
    assert "failed unexpectedly (ZeroDivisionError at test_receiver.py:" in problem
    skip_ahead(monkeypatch, 1)
    assert (problems(following), engine.rows()) == ([problem], {})
    broken.clear()
    skip_ahead(monkeypatch, 121)
    assert (problems(following), summaries(engine)) == ([], ["hi"])


def test_a_listing_with_a_bad_time_is_reported(database, following):
    database.execute("INSERT INTO message VALUES (1, 's', 1, 'soon', 'message', 'hi')")
    (problem,) = problems(following)
    assert "listing its sessions failed unexpectedly (ValueError" in problem


def test_an_event_id_without_the_agent_s_name_is_reported(database, following):
    put(database, 1, "hi")
    following.spec = with_files(ROWS, read_session=lambda *_: Snapshot([{"id": "1", "ts": 1}]))
    (problem,) = problems(following.restart())
    assert "the id '1' must start with 'rows-'" in problem


def test_events_from_other_senders_stay(database, following):
    following.engine.post(id="note", ts=9, summary="posted")
    put(database, 1, "hi")
    assert summaries(following.catch_up()) == ["hi", "posted"]
